"""For a ticket: how a pool has done, and what that is set against."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from dagwarden.model import Decision, Place, State
from dagwarden.status import words
from dagwarden.status.pool import PoolStatus, total
from dagwarden.status.units import counted, moment, percent, some, span
from dagwarden.status.workflow import WorkflowStatus

_AGAINST = {"failed_jobs": "failed job", "evicted_jobs": "evicted job", "stuck_jobs": "stuck job"}
_COMPARED = {"good_runs", "failures_elsewhere", "good_runs_elsewhere"}


def comparison(
    dag: WorkflowStatus, pool: PoolStatus, place: Place, decisions: Sequence[Decision]
) -> Iterator[str]:
    """Where the rule has made a comparison, no other stands beside it."""
    if made := [each for each in decisions if _is_comparison(each.numbers)]:
        yield _of_the_rule(made[-1])
    if not pool.name:  # the machines of no pool have nothing in common, so their totals say nothing
        return
    where, peers = "in its pool" if place.host else "there", _peers(dag, pool)
    yield from _failures(pool, where, [] if made else peers)
    if by_traits := dag.failures_by_traits(pool):
        names = some([" ".join(each.trait) for each in dag.traits if each.restriction])
        yield (
            f"{by_traits:,} of those failures ended as these jobs do on any host with {names},"
            " which is no fault of a site."
        )
    yield from _runs(pool, where, total(peers).seconds_to_success, dag.now)


def _is_comparison(numbers: Mapping[str, float]) -> bool:
    return numbers.keys() >= _COMPARED and not numbers.keys().isdisjoint(_AGAINST)


def _of_the_rule(decision: Decision) -> str:
    def count(name: str, noun: str) -> str:
        return counted(round(decision.numbers[name]), noun)

    bad = next(count(name, noun) for name, noun in _AGAINST.items() if name in decision.numbers)
    own = f"{bad} and {count('good_runs', 'good run')} there"
    failures = count("failures_elsewhere", words.setback(decision))
    peers = f"{failures} and {count('good_runs_elsewhere', 'good run')}"
    if "working_pools_compared" in decision.numbers:
        peers += f" in {count('working_pools_compared', 'working pool')}"
    else:
        peers += " in other pools"
    if decision.numbers.get("other_failing_pools"):
        peers += f", and left out {count('other_failing_pools', 'other failing pool')}"
    return f"The decision of {moment(decision.time)} compared {own} with {peers}."


def _peers(dag: WorkflowStatus, pool: PoolStatus) -> list[PoolStatus]:
    """Counts are totals, so those of a pool that has recovered still hold its bad time."""
    decided = {each.place for each in dag.decisions if each.state is State.EXCLUDED}
    decided |= {each.place for each in dag.desired.silences}
    return [
        each
        for each in dag.pools
        if each is not pool and each.failure_share is not None
        if not (each.standing or each.only_fails or each.in_doubt or Place(each.name) in decided)
    ]


def _failures(pool: PoolStatus, where: str, peers: Sequence[PoolStatus]) -> Iterator[str]:
    if pool.failure_share is None:
        yield f"No attempt has succeeded or failed {where} yet."
        return
    attempts = counted(pool.successes + pool.failures, "attempt")
    own = f"{pool.failures:,} of {attempts} {where} failed ({percent(pool.failure_share)})"
    if (theirs := total(peers)).failure_share is not None:
        own += f", against {theirs.failures:,} of {theirs.failures + theirs.successes:,}"
        own += f" ({percent(theirs.failure_share)}) in {counted(len(peers), 'healthy pool')}"
    yield f"In all, {own}."
    if pool.failures:
        after, cause = span(pool.seconds_to_failure), (pool.cause or "").rstrip(".")
        yield f"The failures came after {after} on average, most often with {cause}."
    if pool.refunds:
        yield f"Tries that failed {where} and were given back to their nodes: {pool.refunds:,}."


def _runs(pool: PoolStatus, where: str, usual: float | None, now: float) -> Iterator[str]:
    if pool.evictions:
        attempts, after = counted(pool.evictions, "attempt"), span(pool.seconds_to_eviction)
        verb = "were" if pool.evictions > 1 else "was"
        yield f"{attempts} {where} {verb} evicted, after {after} on average."
    if pool.seconds_to_success is not None:
        against = "" if usual is None else f", against {span(usual)} in the healthy pools"
        yield f"A success {where} took {span(pool.seconds_to_success)} on average{against}."
    if pool.oldest_started is not None:
        are = f"{counted(pool.running, 'job')} {'are' if pool.running > 1 else 'is'}"
        yield f"{are} running {where}, the oldest for {span(now - pool.oldest_started)}."
        if usual is not None and pool.seconds_to_success is None:
            yield f"A success in the healthy pools took {span(usual)} on average."
