"""Whether a DAG's jobs fail wherever they run, which no exclusion can mend."""

from __future__ import annotations

from collections.abc import Container
from itertools import chain, islice, takewhile

from dagwarden.model import Attempt, Outcome, Place
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.odds import horizon
from dagwarden.policy.record import Record

MIN_NODES = 5
MIN_POOL_SHARE = 0.9
RECENT_SECONDS = 3600.0


def is_failing_everywhere(evidence: Evidence, now: float) -> bool:
    """Whether nearly all pools in use end in failures, with no good run since they began to."""
    active = [
        record
        for record in evidence.pools.values()
        if record.running or (record.results and now - record.results[-1].ended < RECENT_SECONDS)
    ]
    failing = [record for record in active if record.results and _is_failure(record.results[-1])]
    if len(failing) < MIN_POOL_SHARE * len(active):
        return False
    streaks = (takewhile(_is_failure, reversed(record.results)) for record in failing)
    sample = list(islice(chain.from_iterable(streaks), 64))
    if len({failure.node for failure in sample}) < MIN_NODES:
        return False
    starts = sorted(record.failing_since or record.results[-1].started for record in failing)
    onset, old_enough = starts[len(starts) // 2], evidence.clock(now) - horizon(sample)
    return not any(_has_good_run(record, onset, old_enough) for record in active)


def fails_on_open_pools(
    evidence: Evidence, restricted: Container[Place], kind: str | None, since: float, now: float
) -> bool:
    """Whether most open pools fail this kind, with no job left that is old or began by `since`."""
    open_pools = [
        record for pool, record in evidence.pools.items() if (pool, None) not in restricted
    ]
    failing = 0
    for record in open_pools:
        failures = [failure for failure in record.failures() if kind in (None, failure.kind)]
        begun_by = max(since, evidence.clock(now) - horizon(failures)) if failures else now
        running = record.running.values()
        if any(job.started <= begun_by and kind in (None, job.kind) for job in running):
            return False
        failing += bool(failures)
    return 2 * failing > len(open_pools)


def _has_good_run(record: Record, onset: float, old_enough: float) -> bool:
    latest = islice(reversed(record.results), 4)
    return any(result.started >= onset and not _is_failure(result) for result in latest) or any(
        onset <= attempt.started <= old_enough for attempt in record.running.values()
    )


def _is_failure(attempt: Attempt) -> bool:
    return attempt.outcome is Outcome.FAILURE
