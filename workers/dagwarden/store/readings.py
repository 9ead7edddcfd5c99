"""Reading the counts and decisions back."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from dagwarden.model import Decision, State
from dagwarden.store import caps, keys
from dagwarden.store.connection import Client, ResponseError
from dagwarden.store.desired import DesiredState
from dagwarden.store.queue import Queue
from dagwarden.store.records import UNKNOWN_POOL


@dataclass
class Tally:
    """One pool's counters."""

    numbers: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)
    reasons: dict[str, str] = field(default_factory=dict)  # the last text of each cause

    def mean_seconds(self, milliseconds: str, attempts: str) -> float | None:
        number = self.numbers[attempts]
        return max(self.numbers[milliseconds], 0) / number / 1000 if number > 0 else None


class PoolCount(NamedTuple):
    state: State
    successes: int
    failures: int


@dataclass(frozen=True)
class DagReading:
    info: Mapping[str, str]
    tallies: Mapping[str, Tally]
    desired: DesiredState
    hooks: Mapping[str, Mapping[str, str]]
    decisions: Sequence[Decision]
    timeline: Mapping[str, Mapping[int, Counter[str]]]  # pool, start of the step, outcome
    queue: Queue = field(default_factory=Queue)


class Summary(msgspec.Struct, omit_defaults=True):
    """The same, with each hash as keys.py has it."""

    info: dict[str, str] = {}
    counts: dict[str, str] = {}
    hooks: dict[str, str] = {}
    queue: dict[str, str] = {}
    timeline: dict[str, str] = {}
    desired: DesiredState = DesiredState()
    decisions: list[Decision] = []

    def reading(self) -> DagReading:
        return DagReading(
            info=self.info,
            tallies=_tallies(self.counts),
            desired=self.desired,
            hooks=_hooks(self.hooks),
            decisions=self.decisions,
            timeline=_timeline(self.timeline),
            queue=Queue.of(self.queue),
        )


@dataclass(frozen=True)
class ServiceReading:
    alive: bool
    backlog: int
    waiting_calls: int
    metrics: Mapping[str, float]
    rejected: Mapping[str, int]
    last_rejects: Sequence[Mapping[str, str]]


def tallies(client: Client, key: str) -> dict[str, Tally]:
    return _tallies(client.hgetall(keys.of_dag(key, "counts")))


def infos(client: Client, dag_keys: Sequence[str]) -> dict[str, dict[str, str]]:
    """By key, what has been noted of each DAG."""
    with client.pipeline(transaction=False) as batch:
        for key in dag_keys:
            batch.hgetall(keys.of_dag(key, "info"))
        return dict(zip(dag_keys, batch.execute(), strict=True))


def pool_counts(tallies: Mapping[str, Tally], desired: DesiredState) -> dict[str, PoolCount]:
    """Each named pool that has had an attempt or a decision."""
    states = {r.place.pool: r.state for r in desired.restrictions if r.place.host is None}
    numbers = {name: tallies.get(name, Tally()).numbers for name in {*tallies, *states}}
    return {
        name: PoolCount(states.get(name, State.HEALTHY), counts["success"], counts["failure"])
        for name, counts in numbers.items()
        if name != UNKNOWN_POOL
    }


def read_dag(client: Client, key: str, *, history: bool) -> DagReading:
    return summary(client, key, history=history).reading()


def summary(client: Client, key: str, *, history: bool = True) -> Summary:
    """One moment's state. `history` adds the decisions and the timeline."""
    with client.pipeline() as batch:
        for part in ("info", "counts", "hooks", "queue"):
            batch.hgetall(keys.of_dag(key, part))
        batch.get(keys.of_dag(key, keys.DESIRED))
        if history:
            batch.lrange(keys.of_dag(key, "decisions"), 0, -1)
            batch.hgetall(keys.of_dag(key, "timeline"))
        info, counts, hooks, queue, desired, *past = batch.execute()
    texts, timeline = past or ([], {})
    decisions = [msgspec.json.decode(text, type=Decision) for text in texts]
    return Summary(info, counts, hooks, queue, timeline, DesiredState.from_json(desired), decisions)


def write_error(client: Client) -> str | None:
    """Redis refuses a script that may write, whenever it would refuse the write."""
    try:
        client.eval("#!lua\nreturn 1", 0)
    except ResponseError as error:
        return str(error)
    return None


def read_service(client: Client, home_id: str) -> ServiceReading:
    with client.pipeline() as batch:
        batch.exists(keys.of_access_point(home_id, "alive")).xlen(keys.INBOX)
        batch.llen(keys.of_access_point(home_id, "calls"))
        batch.hgetall(keys.of_access_point(home_id, "metrics")).hgetall(keys.TOTALS)
        batch.xrevrange(keys.REJECTS, count=5)
        alive, backlog, calls, metrics, totals, rejects = batch.execute()
    return ServiceReading(
        alive=bool(alive),
        backlog=backlog,
        waiting_calls=calls,
        metrics={name: float(value) for name, value in metrics.items()},
        rejected={
            name.removeprefix("rejected:"): int(count)
            for name, count in totals.items()
            if name.startswith("rejected:")
        },
        last_rejects=[fields for _, fields in rejects],
    )


def histogram(metrics: Mapping[str, float], name: str) -> tuple[list[int], float]:
    """The count in each of caps.LATENCY_BUCKETS and in one beyond, and the sum in seconds."""
    buckets = range(1, len(caps.LATENCY_BUCKETS) + 2)
    counts = [int(metrics.get(f"{name}_bucket:{bucket}", 0)) for bucket in buckets]
    return counts, metrics.get(f"{name}_milliseconds", 0) / 1000


def _tallies(fields: Mapping[str, str]) -> dict[str, Tally]:
    found: dict[str, Tally] = defaultdict(Tally)
    for name, value in fields.items():
        counter, pool = name.split("\t", 1)
        family, _, cause = counter.partition(":")
        if family == "reason":
            found[pool].reasons[cause] = value
        elif family == "cause":
            found[pool].causes[cause] = int(value)
        else:
            found[pool].numbers[counter] = int(value)
    return dict(found)


def _hooks(fields: Mapping[str, str]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for name, value in fields.items():
        what, hook = name.split("\t", 1)
        found[hook][what] = value
    return dict(found)


def _timeline(fields: Mapping[str, str]) -> dict[str, dict[int, Counter[str]]]:
    found: dict[str, dict[int, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for name, count in fields.items():
        start, outcome, pool = name.split("\t", 2)
        found[pool][int(start)][outcome] = int(count)
    return dict(found)
