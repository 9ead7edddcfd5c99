"""How the same kind of job fares away from an accused place."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dagwarden.model import Attempt, Outcome, Place
from dagwarden.policy.evidence import WINDOW, Evidence, Record

ENOUGH_PEERS = 24
RESULTS_WANTED = 240  # from all peers together
MIN_DEPTH = 10  # results from each


class Question(NamedTuple):
    accused: Place
    kind: str | None  # None: any kind
    horizon: float  # a job that has run this long is a good run
    clock: float
    onset: float  # when the accused began to fail


@dataclass(slots=True)
class Survey:
    """Failures and good runs are summed over the working peers alone."""

    failures: float = 0.0
    good: float = 0.0
    good_since_onset: int = 0
    undecided: int = 0  # jobs too young to tell
    working_pools: int = 0
    failing_pools: int = 0

    @property
    def failure_share(self) -> float:
        return (self.failures + 0.5) / (self.failures + self.good + 1.5)

    @property
    def is_trouble_widespread(self) -> bool:
        return 2 * self.failing_pools > self.working_pools


def survey(evidence: Evidence, restricted: Container[Place], question: Question) -> Survey:
    found = Survey()
    depth = min(WINDOW, max(MIN_DEPTH, RESULTS_WANTED // max(1, len(evidence.pools))))
    for pool, record in _spread(evidence):
        if pool == question.accused.pool:
            if question.accused.host is not None:
                _add_peer(found, _without_host(record, question.accused.host), question, depth)
        elif (pool, None) in restricted:
            found.failing_pools += 1
        else:
            _add_peer(found, record, question, depth)
        if found.working_pools >= ENOUGH_PEERS:
            break
    return found


def _spread(evidence: Evidence) -> Iterator[tuple[str, Record]]:
    """Every pool, in an order whose first few are an even sample of all."""
    pools = list(evidence.pools.items())
    stride = max(1, len(pools) // ENOUGH_PEERS)
    for offset in range(stride):
        yield from pools[offset::stride]


def _without_host(record: Record, host: str) -> Record:
    rest = Record(running={key: run for key, run in record.running.items() if run.host != host})
    rest.keep(attempt for attempt in record.results if attempt.host != host)
    return rest


def _add_peer(found: Survey, record: Record, question: Question, depth: int) -> None:
    results = _comparable(record, question)
    is_cut_short = len(results) > depth or len(record.results) == WINDOW
    results = results[-depth:]
    # Survivors from before the results that we read would come without their failed siblings.
    cut = results[0].started if results and is_cut_short else 0.0
    survivors = _survivors(found, record, question, cut)
    successes = [result.started for result in results if result.outcome is Outcome.SUCCESS]
    if _is_failing(results, survivors):
        found.failing_pools += 1
    elif successes or survivors:
        found.working_pools += 1
        found.failures += len(results) - len(successes)
        # Not their sum: the failures beside one generation of jobs would be set against two.
        found.good += min(depth, max(len(successes), len(survivors)))
        found.good_since_onset += sum(start >= question.onset for start in successes + survivors)


def _comparable(record: Record, question: Question) -> list[Attempt]:
    # A failure that took far longer than those of the accused is another story.
    slowest = 3 * question.horizon + 3
    kind = question.kind
    return [
        result
        for result in record.results
        if (kind is None or result.kind == kind)
        and (result.outcome is Outcome.SUCCESS or result.ended - result.started <= slowest)
    ]


def _survivors(found: Survey, record: Record, question: Question, cut: float) -> list[float]:
    """The start times of running jobs that are past the horizon."""
    kind, latest = question.kind, question.clock - question.horizon
    starts = [
        attempt.started
        for attempt in record.running.values()
        if attempt.started >= cut and (kind is None or attempt.kind == kind)
    ]
    survivors = [start for start in starts if start <= latest]
    found.undecided += len(starts) - len(survivors)
    return survivors


def _is_failing(results: list[Attempt], survivors: list[float]) -> bool:
    """Whether a peer has nothing good to show, or nothing since several failures in a row."""
    streak = 0
    for result in reversed(results):
        if result.outcome is Outcome.SUCCESS:
            break
        streak += 1
    if streak == len(results) and not survivors:
        return streak > 0
    return streak >= 4 and max(survivors, default=0.0) < results[-streak].started
