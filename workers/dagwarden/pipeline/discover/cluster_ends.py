"""Finds out when a plain cluster has ended, and how.

Its log says when to ask, the schedd whether any job is left, and the log again how they ended.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import inf
from typing import NamedTuple

from dagwarden.clock import Every
from dagwarden.condor.dagman import COMPLETED, REMOVED
from dagwarden.condor.log import tail
from dagwarden.patience import patiently
from dagwarden.pipeline.push.session import ScheddSession
from dagwarden.state.registration import Registration

SOON_SECONDS, SELDOM_SECONDS = 2.0, 120.0
READER_SECONDS = 60.0  # for which we wait on a log that is read no further
LIVE = f"!(member(JobStatus, {{{REMOVED}, {COMPLETED}}}) && LeaveJobInQueue =?= true)"
HAS_MORE = "(JobMaterializeNextProcId < TotalSubmitProcs) =!= false"


class Ending(NamedTuple):
    time: float | None
    exit_code: int | None
    removed: bool


class ClusterEnd:
    def __init__(
        self, registration: Registration, session: ScheddSession, on_running: Callable[[], None]
    ) -> None:
        self._registration, self._session = registration, session
        self._clock = session.clock
        self._due = Every(self._clock, SOON_SECONDS)
        self._read_to, self._read_at = "", self._clock.monotonic()
        self._on_running = on_running
        self._log_size: float | None = None  # once no job was left

    def hurry(self) -> None:
        self._due.hurry()

    def look(self, info: Mapping[str, str]) -> Ending | None:
        """`info` is what the log's reader has noted."""
        if info.get("read_to", "") != self._read_to:
            self._read_to, self._read_at = info.get("read_to", ""), self._clock.monotonic()
            self._due.seconds = SOON_SECONDS if info.get("nodes_queued") == "0" else SELDOM_SECONDS
        if self._log_size is None and self._due():
            self._due.seconds = min(2 * self._due.seconds, SELDOM_SECONDS)
            if self._has_jobs():
                self._on_running()
            else:
                self._log_size, self._read_at = self._size_of_logs(), self._clock.monotonic()
        if self._log_size is None:
            return None
        is_read = int(self._read_to or 0) >= self._log_size
        has_waited = self._clock.monotonic() - self._read_at > READER_SECONDS
        return _ending(info) if is_read or has_waited else None

    def _size_of_logs(self) -> float:
        def stamps() -> list[tuple[int, int, int] | None]:
            return [tail.stamp(path) for _, path in self._registration.logs()]

        try:
            return sum(stamp[1] for stamp in patiently(self, stamps) if stamp)
        except OSError:
            return inf

    def _has_jobs(self) -> bool:
        """Factories first, or one could make its last jobs between the two questions."""
        schedd, ours = self._session.schedd, self._registration.jobs
        if schedd.factories(f"{ours} && {HAS_MORE}", ["ClusterId"]):
            return True
        ads = schedd.query(f"{ours} && {LIVE}", ["GlobalJobId"], 1)
        for ad in ads:
            self._session.take_name(ad)
        return bool(ads)


def _ending(info: Mapping[str, str]) -> Ending:
    total, done, failed, removed = (
        int(info.get(f"nodes_{name}", 0)) for name in ("total", "done", "failed", "removed")
    )
    by_condor_rm = info.get("by_condor_rm") == "1"
    is_whole = by_condor_rm or done + failed + removed >= total > 0  # the log told of each job
    exit_code = 1 if failed or removed else 0 if is_whole else None
    return Ending(float(info["last_end"]) if is_whole else None, exit_code, by_condor_rm)
