"""For a ticket: how a pool has done, and what that is set against."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from dagwarden.model import Decision, Place, State
from dagwarden.status import words
from dagwarden.status.snapshot import DagReport, PoolReport
from dagwarden.status.units import counted, moment, percent, span

_AGAINST = {"failed_jobs": "failed job", "evicted_jobs": "evicted job", "stuck_jobs": "stuck job"}
_COMPARED = {"good_runs", "failures_elsewhere", "good_runs_elsewhere"}


def comparison(
    dag: DagReport, pool: PoolReport, place: Place, decisions: Sequence[Decision], now: float
) -> Iterator[str]:
    """Where the rule has made a comparison, no other stands beside it."""
    made = [each for each in decisions if _is_comparison(each.numbers)]
    if made:
        yield _of_the_rule(made[-1])
    where = "there" if place.host is None else "in its pool"
    peers = _peers(dag, pool)
    yield from _failures(pool, where, [] if made else peers)
    yield from _runs(pool, where, peers, now)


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


def _peers(dag: DagReport, pool: PoolReport) -> list[PoolReport]:
    """Counts are totals, so those of a pool that has recovered still hold its bad time."""
    decided = {each.place for each in dag.decisions if each.state is State.EXCLUDED}
    return [
        each
        for each in dag.pools
        if each is not pool and Place(each.name) not in decided
        if not (each.restriction or each.pause or each.is_in_doubt)
    ]


def _failures(pool: PoolReport, where: str, peers: Sequence[PoolReport]) -> Iterator[str]:
    if pool.failure_share is None:
        yield f"No attempt has succeeded or failed {where} yet."
        return
    attempts = counted(pool.successes + pool.failures, "attempt")
    own = f"{pool.failures:,} of {attempts} {where} failed ({percent(pool.failure_share)})"
    if peers := [each for each in peers if each.failure_share is not None]:
        failures = sum(each.failures for each in peers)
        total = failures + sum(each.successes for each in peers)
        own += f", against {failures:,} of {total:,} ({percent(failures / total)})"
        own += f" in {counted(len(peers), 'healthy pool')}"
    yield f"In all, {own}."
    if pool.failures:
        after, cause = words.time_to_failure(pool), words.cause(pool).rstrip(".")
        yield f"The failures came after {after} on average, most often with {cause}."
    if pool.refunds:
        yield f"Tries that failed {where} and were given back to their nodes: {pool.refunds:,}."


def _runs(pool: PoolReport, where: str, peers: Sequence[PoolReport], now: float) -> Iterator[str]:
    if pool.evictions:
        attempts, after = counted(pool.evictions, "attempt"), span(pool.seconds_to_eviction or 0)
        verb = "were" if pool.evictions > 1 else "was"
        yield f"{attempts} {where} {verb} evicted, after {after} on average."
    usual = _usual_run(peers)
    if pool.seconds_to_success is not None:
        against = f", against {usual} in the healthy pools" if usual else ""
        yield f"A success {where} took {words.run_time(pool)} on average{against}."
    if pool.running:
        are = f"{counted(pool.running, 'job')} {'are' if pool.running > 1 else 'is'}"
        yield f"{are} running {where}, the oldest for {words.oldest(pool, now)}."
        if usual and pool.seconds_to_success is None:
            yield f"A success in the healthy pools took {usual} on average."


def _usual_run(peers: Sequence[PoolReport]) -> str:
    timed = [(p.successes, p.seconds_to_success) for p in peers if p.seconds_to_success is not None]
    runs = sum(number for number, _ in timed)
    return span(sum(number * seconds for number, seconds in timed) / runs) if runs else ""
