"""The default rule's findings, in words and numbers."""

from __future__ import annotations

from collections.abc import Sequence
from math import exp

from dagwarden.model import Attempt, Ending, Place
from dagwarden.policy.case import Case, Finding, Stretch
from dagwarden.policy.odds import duration
from dagwarden.policy.survey import Survey


def counted(number: float, noun: str) -> str:
    return f"{number:.0f} {noun}{'' if round(number) == 1 else 's'}"


def conviction(
    place: Place, case: Case, stretch: Stretch, peers: Survey, odds: float, bar: float
) -> Finding:
    failures, total = case.failures[: stretch.failures], stretch.failures + stretch.good
    reason = (
        f"{stretch.failures} of its last {total} jobs failed, against {peers.failures:.0f} of "
        f"{peers.failures + peers.good:.0f} {_like(case)} elsewhere."
    )
    numbers = _numbers(failures, stretch.good, case, peers)
    numbers |= {"odds_against_chance": round(exp(min(odds, 30))), "odds_needed": round(exp(bar))}
    shares = stretch.share, peers.failure_share
    return Finding(
        place, reason, numbers, failures, False, *shares, is_from_peers=True, kind=case.kind
    )


def tentative(place: Place, case: Case, failures: Sequence[Attempt], peers: Survey) -> Finding:
    reason = (
        f"It has failed {counted(len(failures), 'job')} and run none well since, while "
        f"{peers.good:.0f} {_like(case)} did well elsewhere."
    )
    numbers = _numbers(failures, 0, case, peers)
    return Finding(
        place, reason, numbers, failures, is_tentative=True, is_from_peers=True, kind=case.kind
    )


def named_fault(place: Place, failures: Sequence[Attempt]) -> Finding:
    latest = failures[0]
    sort = "exit" if latest.ending in (Ending.EXIT, Ending.REQUEUE) else "hold"
    reason = f"A job ended with {sort} code {latest.code}, which the settings blame on the pool."
    return Finding(place, reason, {"failed_jobs": len(failures)}, failures)


def _like(case: Case) -> str:
    return "jobs of any kind" if case.kind is None else "jobs of the same kind"


def _numbers(failures: Sequence[Attempt], good: int, case: Case, peers: Survey) -> dict[str, float]:
    return {
        "failed_jobs": len(failures),
        "good_runs": good,
        "failing_hosts": len({failure.host for failure in failures}),
        "slowest_failure_seconds": round(max(map(duration, failures)), 2),
        "seconds_to_count_as_good_run": round(case.horizon, 2),
        "failures_elsewhere": round(peers.failures),
        "good_runs_elsewhere": round(peers.good),
        "working_pools_compared": peers.working_pools,
        "other_failing_pools": peers.failing_pools,
    }
