"""Whether a DAG's jobs fail wherever they run, which no exclusion can mend."""

from __future__ import annotations

from itertools import takewhile

from dagwarden.model import Attempt, Outcome
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.odds import horizon

MIN_NODES = 5
RECENT_SECONDS = 3600.0


def is_failing_everywhere(evidence: Evidence, now: float) -> bool:
    """Whether nearly all pools in use end in failures, with no good run since they began to."""
    active = [
        record
        for record in evidence.pools.values()
        if record.running or (record.results and now - record.results[-1].ended < RECENT_SECONDS)
    ]
    failing = [record for record in active if record.results and _is_failure(record.results[-1])]
    if len(failing) < 0.9 * len(active):
        return False
    streaks = [list(takewhile(_is_failure, reversed(record.results))) for record in failing]
    failures = [failure for streak in streaks for failure in streak]
    if len({failure.node for failure in failures}) < MIN_NODES:
        return False
    starts = sorted(streak[-1].started for streak in streaks)
    onset = starts[len(starts) // 2]
    latest = evidence.clock(now) - horizon(failures)
    for record in active:
        if any(onset <= attempt.started <= latest for attempt in record.running.values()):
            return False
        if any(result.started >= onset and not _is_failure(result) for result in record.results):
            return False
    return True


def _is_failure(attempt: Attempt) -> bool:
    return attempt.outcome is Outcome.FAILURE
