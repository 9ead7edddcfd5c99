"""Workflows made up by a test, and all that a user would be shown of them. No daemon runs."""

import json
import re
import time
import uuid
from dataclasses import replace
from itertools import count
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from dagwarden.config import Settings
from dagwarden.model import Attempt, Cause, Decision, Ending, Outcome, Place, Restriction, State
from dagwarden.report import places
from dagwarden.report.accounting import draw_up
from dagwarden.report.explanation import explanation
from dagwarden.report.logged import Logged
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.stderr_samples import StderrSample
from dagwarden.status.document import document
from dagwarden.status.overview import overview
from dagwarden.status.service import ServiceStatus
from dagwarden.status.snapshot import Snapshot
from dagwarden.status.workflow import WorkflowStatus
from dagwarden.store import counters, queue, records
from dagwarden.store.desired import DesiredState
from dagwarden.store.readings import Summary
from dagwarden.web import page
from dagwarden.web.metrics import Metrics

HOSTILE = (
    '<img src=x onerror="document.title=1">[bold red]:smile:\x1b[2J\x9b\u202e"},a="\\\n{{7*7}}'
)
SOUND = ServiceStatus(running=True, following=True, beat_age=0.0)


def registration(cluster, name="work.dag", plain=False, **fields):
    usual = {"settings": Settings(pool_attribute="Site"), "created": time.time() - 300}
    return Registration(
        key=uuid.uuid4().hex,
        dag=Path("/data") / name,
        kind=WorkflowKind.WATCHED_JOBS if plain else WorkflowKind.WATCHED_DAG,
        environment={},
        cluster=cluster,
        **usual | fields,
    )


class Story:
    """What befalls a workflow. A subclass keeps it: in Redis, or in a summary of its own."""

    def __init__(self, registration):
        self.registration, self.key = registration, registration.key
        self._clusters = count(100)
        self._restrictions = {}

    def attempt(self, pool, outcome, *, host="wn1", ago=0, seconds=2.0, **how):
        cluster, ended = next(self._clusters), time.time() - ago
        how = {"ending": Ending.EXIT, "code": int(outcome is Outcome.FAILURE)} | how
        identity = cluster, 0, 1, f"node{cluster}", "kind"
        return Attempt(*identity, pool, host, ended - seconds, ended, outcome, **how)

    def count(self, news):
        self._send(*(records.from_log(self.key, each) for each in news))
        return news

    def succeed(self, pool, times=1, **how):
        return self.count([self.attempt(pool, Outcome.SUCCESS, **how) for _ in range(times)])

    def fail(self, pool, times=1, **how):
        return self.count([self.attempt(pool, Outcome.FAILURE, **how) for _ in range(times)])

    def refund(self, pool):
        refund = records.Refund(1, self.key, uuid.uuid4().hex, time.time(), "n", [1], [pool])
        self._send(records.encode(refund))

    def decide(
        self,
        pool,
        state,
        *,
        host=None,
        ago=0,
        seconds=600,
        examples=(),
        reason="It fails.",
        kinds=(),
        numbers=None,
        cause=Cause.FAILURES,
    ):
        place = pool if isinstance(pool, Place) else Place(pool, host)
        state, at = State(state), time.time() - ago
        terms = {"until": at + seconds if state is State.EXCLUDED else None}
        terms |= {"place": place, "state": state, "reason": reason, "cause": cause}
        self._restrictions[place] = Restriction(since=at, kinds=kinds, **terms)
        numbers = numbers or {"failed_jobs": len(examples)}
        self._publish(
            self._desired(), Decision(time=at, numbers=numbers, examples=tuple(examples), **terms)
        )

    def stand(self, **fields):
        self._publish(self._desired(**fields))

    def pause(self, *places, reason="It waits for the other pools.", until=None, **fields):
        since = time.time()
        places = (each if isinstance(each, Place) else Place(each) for each in places)
        pauses = (Restriction(p, State.PAUSED, since, until, reason, **fields) for p in places)
        self.stand(pauses=tuple(pauses))

    def note_progress(self, **nodes):
        self.note(**{f"nodes_{name}": number for name, number in nodes.items()})

    def _desired(self, **fields):
        kept = (each for each in self._restrictions.values() if each.state is not State.HEALTHY)
        return DesiredState(tuple(kept), **fields)


class Sketched(Story):
    def __init__(self, registration):
        super().__init__(registration)
        self.summary, self.stderr = Summary(info={"step": "5"}), []

    def jobs(self, state, group="", jobs=1, ago=0, reason=""):
        """Running ones go by their pool, and held ones by CODE.SUBCODE."""
        summary = queue.JobGroup(jobs, time.time() - ago, reason, (("fit1", "7.0"),))
        self.summary.queue |= queue.changes({(state, group): summary}, {})

    def note(self, **info):
        self.summary.info |= {name: str(value) for name, value in info.items()}

    def note_hook(self, hook, error):
        self.summary.hooks |= {f"calls\t{hook}": "1", f"failures\t{hook}": "1"}
        self.summary.hooks[f"error\t{hook}"] = error

    def keep_stderr(self, attempt, text, **fields):
        self.stderr.append(StderrSample(attempt, Place(attempt.pool or ""), text, **fields))

    def end(self, exit_code=0, **how):
        how |= {"ended": time.time(), "exit_code": exit_code}
        self.registration = replace(self.registration, **how)

    def status(self):
        return WorkflowStatus(self.registration, self.summary.__copy__(), time.time())

    def explanation(self, pool, host=None):
        place = places.meant(Place(pool, host), status := self.status())
        return explanation(status, place, Logged(self.registration, time).runs, self.stderr, "ap1")

    def explained(self, pool, host=None):
        return self.explanation(pool, host).text

    def account(self):
        return draw_up(self.status(), Logged(self.registration, time), self.stderr, {}, "ap1")

    def _send(self, *texts):
        for record in map(records.read, texts):
            ended = record.attempt.ended if isinstance(record, records.AttemptRecord) else 0
            for each in counters.increments(record):
                self.summary.add(each, int(ended - ended % 5))

    def _publish(self, desired, *decisions):
        self.summary.desired = desired
        self.summary.decisions += decisions


class Sketch:
    def __init__(self):
        self.dags, self.service, self._metrics = [], SOUND, Metrics()

    def add_dag(self, cluster=12, name="work.dag", **fields):
        self.dags.append(Sketched(registration(cluster, name, **fields)))
        return self.dags[-1]

    def snapshot(self):
        return Snapshot(time.time(), self.service, [each.status() for each in self.dags])

    def text(self, width=None):
        return "".join(f"{line.plain}\n" for line in overview(self.snapshot(), width=width))

    def table(self):
        """Each pool's cells, by their heads."""
        lines = [re.split(r"  +", each.strip()) for each in self.text().splitlines()]
        heads = next(each for each in lines if each[0] == "POOL")
        rows = lines[lines.index(heads) + 1 :]
        return {row[0]: dict(zip(heads, row, strict=False)) for row in rows}

    def json(self):
        return json.loads(json.dumps(document(self.snapshot())))

    def pools(self):
        (dag,) = self.json()["dags"]
        return {pool["name"]: pool for pool in dag["pools"]}

    def page(self):
        snapshot = self.snapshot()
        states = {each.run.key: each.state for each in snapshot.dags}
        return page.render(snapshot, page.Choice(), [each.run for each in snapshot.dags], states)

    def metrics(self):
        self._metrics.update(self.snapshot(), [each.registration for each in self.dags], 0)
        return Samples(generate_latest(self._metrics).decode())


class Samples:
    def __init__(self, text):
        self.text = text
        self.all = [s for family in text_string_to_metric_families(text) for s in family.samples]

    def named(self, name, **labels):
        wanted = f"dagwarden_{name}"
        return [s for s in self.all if s.name == wanted and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        (sample,) = self.named(name, **labels)
        return sample.value


def black_hole(stage, cluster=12, **fields):
    """A DAG with a sound pool, an excluded one, and one with a sick host."""
    dag = stage.add_dag(cluster, **fields)
    dag.succeed("Good", 9, ago=100)
    dag.fail("Good", ago=50)
    hold = {"ending": Ending.HOLD, "code": 12, "subcode": 2, "reason": "Transfer failed"}
    failed = dag.fail("Hole", 3, host="bad1", ago=200, seconds=0.5, **hold)
    dag.fail("Hole", ago=200, seconds=0.5)
    dag.decide("Hole", "excluded", ago=190, seconds=790, examples=failed, reason="All 4 failed.")
    dag.refund("Hole")
    dag.succeed("Mixed", 2)
    sick = dag.fail("Mixed", 2, host="sick7")
    dag.decide("Mixed", "excluded", host="sick7", examples=sick, reason="It alone fails.")
    dag.note_progress(total=40, done=11, queued=20, failed=1)
    return dag


def hostile(stage):
    """A DAG in which each text from outside tries to be something else."""
    settings = Settings(pool_attribute="Site", hooks=("mine:hook",))
    dag = stage.add_dag(13, HOSTILE + "\udcff.dag", settings=settings)
    failure = dag.attempt(HOSTILE, Outcome.FAILURE, host=HOSTILE, reason=HOSTILE)
    examples = dag.count([failure._replace(node=HOSTILE)])
    dag.decide(HOSTILE, "excluded", examples=examples, reason=HOSTILE)
    dag.decide(HOSTILE, "excluded", host=HOSTILE, examples=examples, reason=HOSTILE)
    dag.note(push_error=HOSTILE, read_error=HOSTILE)
    dag.note_hook("mine:hook", HOSTILE)
    return dag


def many_pools(dag, pools):
    attempts = [dag.attempt(f"site{n:05}", Outcome.SUCCESS, ago=n % 290) for n in range(pools)]
    dag.count(attempts)
