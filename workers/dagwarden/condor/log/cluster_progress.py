"""How far a plain cluster has come, by its log. No DAGMan counts for it."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from dagwarden.condor.log.completions import REMOVED, Try
from dagwarden.condor.log.events import Event, Kind
from dagwarden.condor.log.open_jobs import Job

STORED = "progress"


class Ends(msgspec.Struct):
    done: int = 0
    failed: int = 0
    removed: int = 0
    last: float = 0.0  # when a job last left
    by_condor_rm: bool = False  # that job did


class ClusterProgress:
    """`stored` is from `take_changes`."""

    def __init__(self, stored: Mapping[str, str]) -> None:
        self.ends = msgspec.json.decode(stored.get(STORED, "{}"), type=Ends)
        self._has_changed = False

    def end(self, event: Event, job: Job) -> Try:
        """Counts the job that leaves the queue by this event."""
        ends, is_removed = self.ends, event.kind == Kind.ABORTED
        result = REMOVED if is_removed else event.code
        ends.done += job.judged(result) == 0
        ends.failed += job.judged(result) != 0 and not is_removed
        ends.removed += is_removed
        ends.last, ends.by_condor_rm = event.time, is_removed and not event.is_by_policy
        self._has_changed = True
        node = f"{event.cluster}.{event.proc}"
        return Try(node, "job", proc=event.proc, job_result=result, result=result)

    def take_changes(self) -> dict[str, str]:
        has_changed, self._has_changed = self._has_changed, False
        return {STORED: msgspec.json.encode(self.ends).decode()} if has_changed else {}
