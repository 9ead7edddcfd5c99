"""Whether a DAG's jobs fail wherever they run, which no exclusion can mend."""

from __future__ import annotations

from collections.abc import Container
from itertools import chain, islice, takewhile

from dagwarden.model import Attempt, Outcome, Place
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.odds import horizon
from dagwarden.policy.window import Window

MIN_NODES = 5
MIN_POOL_SHARE = 0.9
RECENT_SECONDS = 3600.0


def is_failing_everywhere(evidence: Evidence, now: float) -> bool:
    """Whether nearly all pools in use end in failures, with no good run since they began to."""
    active = [
        window
        for window in evidence.pools.values()
        if window.running or (window.results and now - window.results[-1].ended < RECENT_SECONDS)
    ]
    failing = [window for window in active if window.results and _is_failure(window.results[-1])]
    if len(failing) < MIN_POOL_SHARE * len(active):
        return False
    streaks = (takewhile(_is_failure, reversed(window.results)) for window in failing)
    sample = list(islice(chain.from_iterable(streaks), 64))
    if len({failure.node for failure in sample}) < MIN_NODES:
        return False
    starts = sorted(window.failing_since or window.results[-1].started for window in failing)
    onset, old_enough = starts[len(starts) // 2], evidence.clock(now) - horizon(sample)
    return not any(_has_good_run(window, onset, old_enough) for window in active)


def fails_on_open_pools(
    evidence: Evidence, restricted: Container[Place], kind: str | None, since: float, now: float
) -> bool:
    """Whether most open pools fail this kind, with no job left that is old or began by `since`."""
    open_pools = [
        window for pool, window in evidence.pools.items() if (pool, None) not in restricted
    ]
    failing = 0
    for window in open_pools:
        failures = [failure for failure in window.failures() if kind in (None, failure.kind)]
        begun_by = max(since, evidence.clock(now) - horizon(failures)) if failures else now
        running = window.running.values()
        if any(job.started <= begun_by and kind in (None, job.kind) for job in running):
            return False
        failing += bool(failures)
    return 2 * failing > len(open_pools)


def _has_good_run(window: Window, onset: float, old_enough: float) -> bool:
    latest = islice(reversed(window.results), 4)
    return any(result.started >= onset and not _is_failure(result) for result in latest) or any(
        onset <= attempt.started <= old_enough for attempt in window.running.values()
    )


def _is_failure(attempt: Attempt) -> bool:
    return attempt.outcome is Outcome.FAILURE
