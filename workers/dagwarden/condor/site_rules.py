"""What a site's configuration does to a job that starts again, found by trying it on made-up ads.

To read the rules would not do, since their text can hide a limit in any form. Most sites have no
such rule, and cost one look at the configuration.
"""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from getpass import getuser
from pathlib import Path

from dagwarden.condor import tools
from dagwarden.condor.tools import Texts
from dagwarden.errors import CondorError
from dagwarden.job.expressions import AVOID, CLAUSE, literal
from dagwarden.job.second_opinion import (
    FOLLOWS_USAGE,
    ON_EXIT_REMOVE,
    POLICIES,
    REQUESTS,
    RUN_COUNTERS,
    ruling_of,
)
from dagwarden.job.states import HELD, IDLE, RUNNING
from dagwarden.job.terms import Rank, SiteRules

MOST_STARTS_TRIED = 100
_LIMITS = ("SYSTEM_PERIODIC_HOLD", "SYSTEM_PERIODIC_REMOVE")
_ATTRIBUTE_LISTS = ("SUBMIT_ATTRS", "SUBMIT_EXPRS", "SYSTEM_SUBMIT_ATTRS")
_WANTED = "|".join(
    [*_LIMITS, *_ATTRIBUTE_LISTS, *POLICIES, "JOB_TRANSFORM_NAMES", "JOB_DEFAULT_REQUEST"]
)
_SETTING = re.compile(r"^([\w.]+) *(?:@=(\w+)\n((?s:.*?))\n *@\2$|= *(.*))", re.MULTILINE)


def read_site_rules(environment: tools.Environment) -> SiteRules:
    """With no limit where the configuration cannot be read: the job's own policy still holds."""
    with suppress(CondorError, OSError), tempfile.TemporaryDirectory() as folder:
        return _Site(environment, Path(folder)).rules()
    return SiteRules()


class _Site:
    def __init__(self, environment: tools.Environment, folder: Path) -> None:
        self._environment, self._folder = environment, folder
        options = "-subsystem", "SCHEDD", "-dump", "-expand", f"^(SCHEDD[.])?({_WANTED})"
        found = _SETTING.findall(tools.run(environment, "condor_config_val", *options))
        # One that is meant for the schedd alone comes last, and so holds.
        found.sort(key=lambda setting: "." in setting[0])
        self._settings = {
            name.upper().removeprefix("SCHEDD."): (block or line).strip()
            for name, _, block, line in found
        }

    def rules(self) -> SiteRules:
        defaults, ranks = self._submit_defaults()
        bare = _made_up_job() | {name.lower(): text for name, text in defaults.items()}
        ours = {name.lower(): ruling_of(name) for name in POLICIES}
        plain, guarded = self._transformed([bare, bare | ours])
        for name in POLICIES:
            # A transform that also rewrites ours applies itself, and so is no default.
            if (text := plain.get(name.lower())) and guarded.get(name.lower()) == ours[
                name.lower()
            ]:
                defaults.setdefault(name, text)
        return SiteRules(
            most_starts=self._most(plain, lambda n: [_after(n, IDLE), _after(n + 1, RUNNING)]),
            most_holds=self._most(plain, lambda n: [_after(n + 1, HELD)]),
            defaults=defaults,
            ranks=ranks,
            replaces_exit_policy=ruling_of(ON_EXIT_REMOVE) not in guarded.get("onexitremove", ""),
            replaces_requirements=AVOID.lower() not in _read_by("requirements", guarded),
        )

    def _listed(self, name: str) -> list[str]:
        return re.findall(r"[^\s,]+", self._settings.get(name, "").upper())

    def _submit_defaults(self) -> tuple[dict[str, str], dict[str, int]]:
        listed = {each for name in _ATTRIBUTE_LISTS for each in self._listed(name)}
        defaults, ranks = {}, dict[str, int]()
        for name in POLICIES:
            is_forced = not listed.isdisjoint(prefix + name.upper() for prefix in ("+", "MY."))
            if (is_forced or name.upper() in listed) and (text := self._settings.get(name.upper())):
                defaults[name], ranks[name] = text, Rank.COMMANDS if is_forced else Rank.RETRIES
        for name in REQUESTS:
            text = self._settings.get(f"JOB_DEFAULT_{name.upper()}", "")
            if re.search(FOLLOWS_USAGE, text, re.IGNORECASE):
                defaults[name] = text
        return {name: " ".join(text.split("\n")) for name, text in defaults.items()}, ranks

    def _transformed(self, jobs: list[Texts]) -> list[Texts]:
        if names := ",".join(self._listed("JOB_TRANSFORM_NAMES")):
            command = "condor_transform_ads", "-jobtransforms", names, "-in", self._write(jobs)
            with suppress(CondorError):
                # It fails whenever the last transform is not for these jobs.
                found = tools.texts(tools.run(self._environment, *command, check=False))
                return found if len(found) == len(jobs) else jobs
        return jobs

    def _most(self, job: Texts, states_after: Callable[[int], list[Texts]]) -> int | None:
        """The runs after which a rule would catch the job, and only for its having had so many."""
        tags = {
            name: ["", *(f"_{tag}" for tag in self._listed(f"{name}_NAMES"))] for name in _LIMITS
        }
        rules = [text for n in tags for tag in tags[n] if (text := self._settings.get(n + tag))]
        if not rules:
            return None
        states = [states_after(runs) for runs in range(MOST_STARTS_TRIED)]
        ads = self._write([job | state for some in states for state in some])
        columns = [f"(({' '.join(rule.splitlines())}) != 0) =?= true" for rule in rules]
        words = tools.run(self._environment, "condor_q", "-jobads", ads, "-af", *columns).split()
        width = len(rules) * len(states[0])
        for at, word in enumerate(words):
            if word == "true" != words[at % width]:
                return at // width
        return None

    def _write(self, jobs: Sequence[Mapping[str, str]]) -> str:
        numbered = ({**job, "procid": str(number)} for number, job in enumerate(jobs))
        ads = ("".join(f"{name} = {text}\n" for name, text in job.items()) for job in numbered)
        (path := self._folder / "ads").write_text("\n".join(ads))
        return str(path)


def _read_by(attribute: str, job: Texts) -> set[str]:
    """The names that it reads, by way of other attributes too."""
    names, new = set[str](), {attribute}
    while new:
        names |= new
        new = {
            word for name in new for word in re.findall(r"\w+", job.get(name, "").lower())
        } - names
    return names


def _made_up_job() -> Texts:
    now = str(int(time.time()))
    job = dict.fromkeys(("qdate", "enteredcurrentstatus", "jobcurrentstartdate"), now)
    job |= dict.fromkeys(("clusterid", "requestcpus", "imagesize", "diskusage"), "1")
    job |= dict.fromkeys(("requestmemory", "requestdisk"), "1024")
    job |= {"mytype": '"Job"', "owner": literal(getuser()), "cmd": '"/bin/true"'}
    return job | {"jobuniverse": "5", "requirements": CLAUSE} | _after(0, IDLE)


def _after(starts: int, status: int) -> Texts:
    ended = starts - (status == RUNNING)
    job = dict.fromkeys(RUN_COUNTERS.lower().split("|"), str(starts))
    job |= {"numjobcompletions": str(ended), "remotewallclocktime": str(ended)}
    job |= {"numholds": str(starts), "holdreasoncode": "12"} if status == HELD else {}
    return job | {"jobstatus": str(status)} | ({"exitcode": "1"} if ended else {})
