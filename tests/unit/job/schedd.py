"""One job's ad, as a schedd and its shadows change it. HTCondor's own library evaluates it."""

import os
import re
import subprocess
from functools import cache

import classad2
import htcondor2  # noqa: F401 (it gives ClassAds further functions)

from dagwarden.job import expressions, queued, submit_lines
from dagwarden.job.second_opinion import MEMO, NEXT_MEMO, START, HeadStart
from dagwarden.job.states import HELD, IDLE, RUNNING
from dagwarden.job.terms import Terms

NOW = 1_800_000_000
ENDED, PARKED, ON_HOLD, REMOVED = "ended", "parked", "held", "removed"
NAMING = expressions.Naming("Site", "Machine")
BY_A_PERSON = 1  # HTCondor leaves such a hold alone
HOLD_FIELDS = ("HoldReasonCode", "HoldReasonSubCode", "HoldReason")
NODE_MACROS = {
    HeadStart.NONE: "RETRY = 0",
    HeadStart.SPARE_TRY: "RETRY = 0\nDagwardenHasSpare = 1",
    HeadStart.RETRIED: "RETRY = 1",
}


def machine(pool, host="h", slot="slot1"):
    host = f"{host}.{pool}"
    named = {"MyType": "Machine", "Machine": host, "Name": f"{slot}@{host}"}
    return classad2.ClassAd(named | ({"Site": pool} if pool else {}))


@cache
def dry_run(text):
    """The ad that the real condor_submit makes, by lower-case name."""
    command = ["condor_submit", "-dry-run", "-", "-"]
    env = os.environ | {"CONDOR_CONFIG": "/dev/null"}
    text = f"executable = /bin/true\n{text}\nqueue\n"
    output = subprocess.check_output(command, input=text, text=True, env=env)
    return {name.lower(): value for name, value in re.findall(r"(?m)^(\w+) ?= ?(.*)", output)}


def plain(text, *_):
    return dry_run(text)


def by_edits(text, terms, final_codes, head_start):
    job = dry_run(text)
    edits = queued.placing(job, terms) | queued.rerunning(job, terms, final_codes, head_start)
    return job | {name.lower(): value for name, value in edits.items()}


def by_submit_lines(text, terms, final_codes, head_start):
    codes = f"DagwardenFinalCodes = {','.join(map(str, (0, *final_codes)))}"
    ours = submit_lines.for_each_job("key", terms, observe=False)
    used = [f"if defined {name}\nendif" for name in ("RETRY", *submit_lines.MACROS)]
    return dry_run("\n".join([text, NODE_MACROS[head_start], codes, *ours, *used]))


class Job:
    """It has a clock of its own, in the attribute `Now`."""

    def __init__(self, way_in, text="", final_codes=(), head_start=HeadStart.NONE, **terms):
        usual = {"pool_attribute": "Site", "host_attribute": "Machine", "max_refunds": 10}
        self.ad = classad2.ClassAd({"Now": NOW})
        self.texts = way_in(text, Terms(**usual | terms), final_codes, head_start)
        self.edit(self.texts)

    def __getitem__(self, expression):
        return self.on(None, expression)

    def on(self, target, expression):
        value = classad2.ExprTree(expression).eval(self.ad, target)
        return None if value is classad2.Value.Undefined else value

    def edit(self, texts):
        lines = "".join(f"{name} = {text}\n" for name, text in texts.items())
        self.ad.update(classad2.parseOne(lines.replace("time()", "Now"), classad2.ParserType.Old))

    def wait(self, seconds):
        self.ad["Now"] += seconds

    def start(self, place, executes=True):
        assert self["JobStatus"] == IDLE
        self._machine = machine(place) if isinstance(place, str) else place
        self._count("NumShadowStarts", "JobRunCount", "NumJobMatches")
        self.ad.update({"JobStatus": RUNNING, "JobCurrentStartDate": self["Now"]})
        self._remember_machine()
        expanded = {}
        for name in list(self.ad):
            value = self.ad[name]
            if isinstance(value, str) and (found := re.fullmatch(r"\$\$\(\[(.*)\]\)", value)):
                expanded[f"MATCH_EXP_{name}"] = str(self.on(self._machine, found[1]))
        assert START not in self.ad or isinstance(self.on(self._machine, NEXT_MEMO), str)
        self.ad.update(expanded)
        if executes:
            self._count("NumJobStarts")

    def exit(self, result, seconds=5):
        self.wait(seconds)
        self._count("NumJobCompletions")
        self._drop("ExitCode", "ExitSignal")
        self.ad["ExitBySignal"] = result < 0
        self.ad["ExitSignal" if result < 0 else "ExitCode"] = abs(result)
        if self._in_shadow("PeriodicHold") or self._in_shadow("OnExitHold"):
            return self.hold(3, "The job attribute evaluated to TRUE", seconds=0)
        if self._in_shadow("PeriodicRemove"):
            return REMOVED
        if self._in_shadow("OnExitRemove") not in (False, 0):
            return ENDED
        self._leave_machine(IDLE)
        return self.look()

    def evict(self, seconds=5):
        self.wait(seconds)
        self._leave_machine(IDLE)
        return self.look()

    def hold(self, code, reason="It failed.", subcode=0, seconds=5):
        self.wait(seconds)
        self._count("NumHolds")
        self.ad.update(dict(zip(HOLD_FIELDS, (code, subcode, reason), strict=True)))
        self._leave_machine(HELD)
        return self.look()

    def release(self):
        self.ad.update({f"Last{name}": self[name] for name in HOLD_FIELDS} | {"JobStatus": IDLE})
        self._drop(*HOLD_FIELDS)

    def look(self):
        """The schedd's periodic look at a job that does not run."""
        may_release = self["JobStatus"] == HELD and self["HoldReasonCode"] != BY_A_PERSON
        if may_release and self["PeriodicRelease"] is True:
            self.release()
        if self["JobStatus"] == IDLE and self["PeriodicHold"] is True:
            return self.hold(3, "The job attribute evaluated to TRUE", seconds=0)
        if self["PeriodicRemove"] is True:
            return REMOVED
        return ON_HOLD if self["JobStatus"] == HELD else PARKED

    def run(self, place, result, seconds=5):
        self.start(place)
        return self.exit(result, seconds)

    def fail_to_start(self, place, code, reason="It failed.", subcode=0):
        self.start(place, executes=False)
        return self.hold(code, reason, subcode)

    def runs_until_it_stops(self, *results):
        """How many, each on a new pool. The last result repeats."""
        for number in range(50):
            if self.run(f"pool{number}", results[min(number, len(results) - 1)]) != PARKED:
                return number + 1
        raise AssertionError("It runs for ever.")

    def shuns(self, place):
        return self.on(machine(place) if isinstance(place, str) else place, expressions.SHUNS)

    def _in_shadow(self, policy):
        """Its copy of the ad has the memo expanded in place, and must come to the same."""
        in_queue = self[policy]
        if memo := self[f"MATCH_EXP_{START}"]:
            unexpanded, self.ad[START] = self.ad[START], memo
            assert self[f"{MEMO}.began"] == self["JobCurrentStartDate"]
            assert self[policy] == in_queue
            self.ad[START] = unexpanded
        assert in_queue is not classad2.Value.Error
        return in_queue

    def _leave_machine(self, status):
        if self["JobStatus"] == RUNNING:
            self.ad["LastRemoteWallClockTime"] = float(self["Now - JobCurrentStartDate"])
            self.ad["LastRemoteHost"] = self._machine["Name"]
            self._remember_machine()
        self.ad["JobStatus"] = status

    def _remember_machine(self):
        """At a start, and once more at its end."""
        for name in ("Site", "Machine"):
            values = [self._machine.get(name), *(self[f"MachineAttr{name}{n}"] for n in (0, 1))]
            for age, value in enumerate(values[: self["JobMachineAttrsHistoryLength ?: 1"]]):
                self.ad[f"MachineAttr{name}{age}"] = value or classad2.Value.Undefined

    def _count(self, *names):
        self.ad.update({name: self[f"({name} ?: 0) + 1"] for name in names})

    def _drop(self, *names):
        for name in names:
            if name in self.ad:
                del self.ad[name]
