"""Notices that a workflow has stalled: nothing runs, and some job needs more than its turn."""

from __future__ import annotations

from collections.abc import Sequence

from dagwarden.clock import Clock
from dagwarden.condor.log.job_counts import JobCounts, Summary
from dagwarden.pipeline.diagnose.cases import HOLDS_BY_THE_USER
from dagwarden.state.notices import Notice
from dagwarden.state.registration import Registration
from dagwarden.store.queue import JobGroup

DAY_SECONDS = 86400


class StallWatch:
    def __init__(self, clock: Clock) -> None:
        self._clock, self._last_well, self._has_told = clock, clock.monotonic(), False

    def check(
        self, run: Registration, counts: JobCounts, unmatched: Sequence[JobGroup]
    ) -> list[Notice]:
        held = counts.summaries("held")
        stuck: dict[str, Sequence[Summary]] = {
            "held": [each for code, each in held.items() if not _is_by_the_user(code)],
            "parked": list(counts.summaries("parked").values()),
            "with no machine that matches": unmatched,
        }
        since = min((group[1] for groups in stuck.values() for group in groups), default=None)
        if since is None or counts.in_state("running") or run.ended:
            self._last_well, self._has_told = self._clock.monotonic(), False
            return []
        seconds = self._clock.monotonic() - self._last_well
        if self._has_told or seconds < run.settings.stall_seconds:
            return []
        self._has_told = True
        jobs = (f"{sum(g[0] for g in groups):,} {why}" for why, groups in stuck.items() if groups)
        text = f"It has stalled: no job has run for {seconds:,.0f} s. Jobs: {', '.join(jobs)}."
        # By the oldest stuck job, so that neither a restart nor a new day tells of it again.
        day = int(max(since - run.created, 0) // DAY_SECONDS)
        return [Notice(f"stalled-{run.cluster}-{day}", "stalled", self._clock.time(), text)]


def _is_by_the_user(code: str) -> bool:
    return int(code.partition(".")[0]) in HOLDS_BY_THE_USER
