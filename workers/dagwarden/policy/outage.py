"""Whether a DAG's jobs fail wherever they run, which no exclusion can mend."""

from __future__ import annotations

from itertools import chain, islice, takewhile

from dagwarden.model import Attempt
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.tuning import CLEAN_SHARE, SEVERAL, WAVE, WINDOW
from dagwarden.policy.window import FAILURE, SUCCESS, Window, duration

RECENT_SECONDS = 3600.0  # a pool that has been quiet for longer is not in use


def failure_everywhere(evidence: Evidence, now: float) -> list[Attempt]:
    """The latest failures, if nearly all pools in use end in them with no good run since."""
    active = [
        window
        for window in evidence.pools.values()
        if window.running or (window.results and now - window.results[-1].ended < RECENT_SECONDS)
    ]
    failing = [each for each in active if each.results and _ends_badly(each)]
    if len(failing) < (1 - CLEAN_SHARE) * len(active):
        return []
    streaks = (takewhile(lambda a: a.outcome is FAILURE, reversed(w.results)) for w in failing)
    sample = list(islice(chain.from_iterable(streaks), 2 * WINDOW))
    if len({failure.node for failure in sample}) <= SEVERAL + 1:
        return []
    starts = sorted(window.failing_since or window.results[-1].started for window in failing)
    onset, old = starts[len(starts) // 2], now - 2 * max(map(duration, sample)) - WAVE
    is_any_well = any(
        any(each.started >= onset for each in window.latest(SUCCESS))
        or any(onset <= each.started <= old for each in window.running.values())
        for window in active
    )
    return [] if is_any_well else [window.results[-1] for window in failing]


def _ends_badly(window: Window) -> bool:
    """Not if its jobs all need several runs, and ended so before they last succeeded."""
    latest, successes = window.results[-1], window.latest(SUCCESS)
    if latest.outcome is not FAILURE or not successes or any(a.run == 1 for a in successes):
        return latest.outcome is FAILURE
    earlier = (each for each in window.latest(FAILURE) if each.ended < successes[0].ended)
    return all(each.code != latest.code for each in earlier)
