"""One place's sample: the failures that count, and the good runs beside them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dagwarden.model import Attempt, Outcome
from dagwarden.policy.odds import duration, horizon

SETTLING_SECONDS = 3.0  # longer than a loaded access point delays an event
SAME_WAVE_SECONDS = 0.5  # between the starts of jobs that were matched together


class Tail(NamedTuple):
    """A place's results from one failure up to now."""

    failures: int
    good: int
    onset: float

    @property
    def share(self) -> float:
        return self.failures / (self.failures + self.good)


@dataclass(slots=True)
class Sample:
    kind: str | None  # None: all kinds together
    failures: list[Attempt] = field(default_factory=list)  # newest first
    successes_since: list[int] = field(default_factory=list)  # for each failure
    survivors: list[float] = field(default_factory=list)  # start times, in order
    slowest: float = 0.0

    @property
    def horizon(self) -> float:
        return horizon(self.failures)

    @property
    def patient_horizon(self) -> float:
        """For a decision that has less else to go on."""
        return 1.5 * self.horizon + SETTLING_SECONDS

    def tails(self) -> Iterator[Tail]:
        """Each recent tail, shortest first, so that a long good past hides no new fault."""
        onset, slack = float("inf"), SAME_WAVE_SECONDS + 0.2 * self.slowest
        for index, failure in enumerate(self.failures):
            onset = min(onset, failure.started)
            survivors = len(self.survivors) - bisect_left(self.survivors, onset - slack)
            yield Tail(index + 1, self.successes_since[index] + survivors, onset)


def take_sample(
    results: Sequence[Attempt],
    running: Iterable[Attempt],
    kind: str | None,
    clock: float,
    counts: Callable[[Attempt], bool],
    most_procs: float,
) -> Sample:
    """Take the failures of one kind that were about as fast as the latest, or faster."""
    sample = Sample(kind)
    successes, limit = 0, float("inf")
    procs: dict[str, tuple[int, ...]] = {}
    for result in reversed(results):
        if kind is not None and result.kind != kind:
            continue
        if result.outcome is Outcome.SUCCESS:
            successes += 1
            continue
        seconds, seen = duration(result), procs.get(result.node, ())
        if seconds > limit or result.proc in seen or len(seen) >= most_procs or not counts(result):
            continue
        if not sample.failures:
            limit = 3 * seconds + 1
        procs[result.node] = (*seen, result.proc)
        sample.failures.append(result)
        sample.successes_since.append(successes)
        sample.slowest = max(sample.slowest, seconds)
    sample.survivors = _survivors(running, kind, clock, sample.slowest)
    return sample


def _survivors(
    running: Iterable[Attempt], kind: str | None, clock: float, slowest: float
) -> list[float]:
    # The first of a wave to fail leaves its siblings about as old as itself: they speak for it.
    latest = clock - slowest + min(0.2 * slowest, 30.0) - 0.2
    return sorted(
        attempt.started
        for attempt in running
        if attempt.started <= latest and (kind is None or attempt.kind == kind)
    )


def at_most(
    limit: int, key: Callable[[Attempt], str], counts: Callable[[Attempt], bool]
) -> Callable[[Attempt], bool]:
    """A filter like `counts` that lets through only so many failures with the same key."""
    seen: dict[str, int] = {}

    def is_within_limit(attempt: Attempt) -> bool:
        if not counts(attempt):
            return False
        name = key(attempt)
        seen[name] = seen.get(name, 0) + 1
        return seen[name] <= limit

    return is_within_limit
