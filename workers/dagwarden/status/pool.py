"""One pool of a workflow: what its attempts add up to, and what keeps jobs away from it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from dagwarden.model import Place, Restriction, State
from dagwarden.status.units import span
from dagwarden.store.desired import DesiredState
from dagwarden.store.queue import JobGroup
from dagwarden.store.readings import Tally

RESTRICTED = (State.EXCLUDED, State.PROBATION, State.PAUSED)  # the worst first


class Step(Struct):
    """The attempts that ended within one step of a timeline."""

    start: int
    successes: int
    failures: int


class Counts(Struct):
    """These fields are the keys of a pool in the report's JSON."""

    name: str | None  # None: the attempts whose pool is not known
    attempts: int  # that have ended
    successes: int
    failures: int
    evictions: int
    refunds: int
    seconds_to_success: float | None  # these two are means
    seconds_to_failure: float | None
    wasted_slot_hours: float
    cause: str | None  # the commonest, in words
    timeline: list[Step]

    @property
    def failure_share(self) -> float | None:
        total = self.successes + self.failures
        return self.failures / total if total else None

    @property
    def only_fails(self) -> bool:
        return self.failures > 0 and not self.successes


class PoolStatus(Counts):
    name: str
    neutral: int  # evictions are among them
    seconds_to_eviction: float | None
    cause_label: str | None  # such as "exit 1" or "hold 12.2"
    cause_text: str | None  # HTCondor's last words for it
    run_times: Mapping[tuple[str, float], tuple[int, float]]  # see `Tally.run_times`
    running: int
    oldest_started: float | None  # of the running jobs
    avoided: Sequence[Restriction]  # itself and its hosts; pauses last
    trusted: bool
    trusted_hosts: Sequence[str]
    in_doubt: bool  # jobs that failed there wait for their second opinion

    @property
    def standing(self) -> Restriction | None:
        """What keeps jobs away from all of it."""
        return next((each for each in self.avoided if each.place.host is None), None)

    @property
    def restriction(self) -> Restriction | None:
        """To scripts, a pause is none."""
        return None if self.shown_state is State.PAUSED else self.standing

    @property
    def state(self) -> State:
        return self.restriction.state if self.restriction else State.HEALTHY

    @property
    def shown_state(self) -> State:
        return self.standing.state if self.standing else State.HEALTHY

    @property
    def paused(self) -> bool:
        return any(each.state is State.PAUSED and not each.place.host for each in self.avoided)

    @property
    def hosts(self) -> list[Restriction]:
        """The weightiest on each host, slot or GPU that has any."""
        found: dict[Place, Restriction] = {}
        for each in self.avoided:
            found.setdefault(each.place, each)
        return [each for each in found.values() if each.place.host is not None]


def pool_status(
    name: str, tally: Tally, running: JobGroup, avoided: list[Restriction], desired: DesiredState
) -> PoolStatus:
    numbers, steps = tally.numbers, sorted(tally.timeline.items())
    label = max(sorted(+tally.causes), key=tally.causes.__getitem__, default=None)
    text, to_eviction = (
        tally.reasons.get(label or ""),
        tally.mean_seconds("eviction_ms", "evictions"),
    )
    cause = ": ".join(filter(None, (label, text)))
    if not label and not numbers["success"] and to_eviction is not None:
        cause = f"evicted after {span(to_eviction)}"
    return PoolStatus(
        name=name,
        attempts=numbers["success"] + numbers["failure"] + numbers["neutral"],
        successes=numbers["success"],
        failures=numbers["failure"],
        neutral=numbers["neutral"],
        evictions=numbers["evictions"],
        refunds=numbers["refunds"],
        seconds_to_success=tally.mean_seconds("success_ms", "timed"),
        seconds_to_failure=tally.mean_seconds("failure_ms", "failure"),
        seconds_to_eviction=to_eviction,
        wasted_slot_hours=max(numbers["failure_ms"] + numbers["eviction_ms"], 0) / 3_600_000,
        cause=cause or None,
        cause_label=label,
        cause_text=text,
        run_times=tally.run_times(),
        timeline=[Step(start, ends["success"], ends["failure"]) for start, ends in steps],
        running=running.jobs,
        oldest_started=running.since if running.jobs else None,
        avoided=avoided,
        trusted=Place(name) in desired.trusted,
        trusted_hosts=[each.host for each in desired.trusted if each.pool == name and each.host],
        in_doubt=name in desired.in_doubt,
    )


def total(pools: Sequence[Counts]) -> Counts:
    return Counts(
        name=None,
        attempts=sum(each.attempts for each in pools),
        successes=sum(each.successes for each in pools),
        failures=sum(each.failures for each in pools),
        evictions=sum(each.evictions for each in pools),
        refunds=sum(each.refunds for each in pools),
        seconds_to_success=_mean((each.successes, each.seconds_to_success) for each in pools),
        seconds_to_failure=_mean((each.failures, each.seconds_to_failure) for each in pools),
        wasted_slot_hours=sum(each.wasted_slot_hours for each in pools),
        cause=None,
        timeline=[],
    )


def by_concern(pools: Iterable[PoolStatus]) -> list[PoolStatus]:
    def concern(pool: PoolStatus) -> tuple[int, bool, int, bool, str]:
        has_yet_to_work = not pool.successes and bool(pool.running or pool.evictions)
        rank = (*RESTRICTED, State.HEALTHY).index(pool.shown_state)
        return rank, not pool.hosts, -pool.failures, not has_yet_to_work, pool.name

    return sorted(pools, key=concern)


def _mean(means: Iterable[tuple[int, float | None]]) -> float | None:
    known = [(number, mean) for number, mean in means if number and mean is not None]
    return sum(n * mean for n, mean in known) / sum(n for n, _ in known) if known else None
