"""Reading the counts and decisions back."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec

from dagwarden.model import Decision, Outcome, State
from dagwarden.store import keys
from dagwarden.store.connection import Client, ResponseError
from dagwarden.store.counters import Increment
from dagwarden.store.desired import DesiredState
from dagwarden.store.records import UNKNOWN_POOL


@dataclass
class Tally:
    """One pool's counters."""

    numbers: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)
    reasons: dict[str, str] = field(default_factory=dict)  # the last text of each cause
    timeline: dict[int, Counter[str]] = field(default_factory=dict)  # by the start of each step

    def mean_seconds(self, milliseconds: str, attempts: str) -> float | None:
        number = self.numbers[attempts]
        return max(self.numbers[milliseconds], 0) / number / 1000 if number > 0 else None

    def run_times(self) -> dict[tuple[str, float], tuple[int, float]]:
        """The successes and their seconds, by a name that is equal for equal kinds of job."""
        found, numbers = {}, self.numbers
        for name, runs in numbers.items():
            family, _, group = name.partition(":")
            if family == "kind_runs" and runs > 0:
                kinds = group, numbers[f"kind_marks:{group}"] / runs
                found[kinds] = runs, numbers[f"kind_ms:{group}"] / 1000
        return found


class PoolCount(NamedTuple):
    state: State
    successes: int
    failures: int


class Summary(msgspec.Struct, omit_defaults=True, dict=True):
    """All that is known of a workflow at one moment, with each hash as keys.py has it."""

    info: dict[str, str] = {}
    counts: dict[str, str] = {}
    hooks: dict[str, str] = {}
    queue: dict[str, str] = {}
    timeline: dict[str, str] = {}
    desired: DesiredState = DesiredState()
    decisions: list[Decision] = []

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        found: dict[str, Tally] = defaultdict(Tally)
        for name, value in self.counts.items():
            counter, pool = name.split("\t", 1)
            family, _, cause = counter.partition(":")
            if family == "reason":
                found[pool].reasons[cause] = value
            elif family == "cause":
                found[pool].causes[cause] = int(value)
            else:
                found[pool].numbers[counter] = int(value)
        for name, value in self.timeline.items():
            start, outcome, pool = name.split("\t", 2)
            found[pool].timeline.setdefault(int(start), Counter())[outcome] = int(value)
        return dict(found)

    def add(self, each: Increment, step_start: int) -> None:
        """As count.lua does, for when there is only the log."""
        name = f"{each.counter}\t{each.pool}"
        if isinstance(each.amount, str):
            self.counts[name] = each.amount
            return
        self.counts[name] = str(int(self.counts.get(name, 0)) + each.amount)
        if each.counter in (Outcome.SUCCESS, Outcome.FAILURE):
            name = f"{step_start}\t{name}"
            self.timeline[name] = str(int(self.timeline.get(name, 0)) + each.amount)


@dataclass(frozen=True, kw_only=True)
class ServiceReading:
    write_error: str | None = None  # why Redis takes no writes: it is full, or a replica
    following: bool = False  # logs are being read and decided on
    backlog: int = 0
    longest_wait: float = 0.0  # in that backlog
    waiting_hook_calls: int = 0
    metrics: Mapping[str, float] = field(default_factory=dict)
    rejected: Mapping[str, int] = field(default_factory=dict)  # by reason
    last_rejection: str | None = None  # its reason


def tallies(client: Client, key: str) -> dict[str, Tally]:
    return Summary(counts=client.hgetall(keys.of_dag(key, "counts"))).tallies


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


def read_dag(client: Client, key: str, *, history: bool = True) -> Summary:
    """`history` adds the decisions and the timeline."""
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


def read_service(client: Client, home_id: str) -> ServiceReading:
    with client.pipeline() as batch:
        batch.exists(keys.of_access_point(home_id, "alive")).xlen(keys.INBOX)
        batch.llen(keys.of_access_point(home_id, "calls"))
        batch.hgetall(keys.of_access_point(home_id, "metrics")).hgetall(keys.TOTALS)
        batch.xrevrange(keys.REJECTS, count=1).xrange(keys.INBOX, count=1).time()
        alive, backlog, calls, metrics, totals, rejects, oldest, (now, _) = batch.execute()
    return ServiceReading(
        write_error=_write_error(client),
        following=bool(alive),
        backlog=backlog,
        # By Redis's own clock, which also stamps each entry's id.
        longest_wait=now - int(oldest[0][0].partition("-")[0]) / 1000 if oldest else 0.0,
        waiting_hook_calls=calls,
        metrics={name: float(value) for name, value in metrics.items()},
        rejected={
            name.removeprefix("rejected:"): int(count)
            for name, count in totals.items()
            if name.startswith("rejected:")
        },
        last_rejection=rejects[0][1]["reason"] if rejects else None,
    )


def _write_error(client: Client) -> str | None:
    """Redis refuses a script that may write, whenever it would refuse the write."""
    try:
        client.eval("#!lua\nreturn 1", 0)
    except ResponseError as error:
        return str(error)
    return None
