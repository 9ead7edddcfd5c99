"""Finds out when a workflow has ended, and how."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from pathlib import Path
from typing import NamedTuple

from dagwarden.clock import Backoff
from dagwarden.condor import dagman, dagman_end, history
from dagwarden.condor.dagman import COMPLETED, REMOVED
from dagwarden.condor.log import tail
from dagwarden.condor.session import Session
from dagwarden.condor.tools import Ad
from dagwarden.dag.layout import TEMPLATE, running_mark
from dagwarden.errors import CondorError
from dagwarden.job.expressions import list_of
from dagwarden.patience import patiently
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration
from dagwarden.state.registry import UNCONFIRMED, Registry
from dagwarden.store import queue
from dagwarden.store.records import encode
from dagwarden.store.service_state import ServiceState, event

SOON_SECONDS, SELDOM_SECONDS = 2.0, 120.0
READER_SECONDS = 60.0  # for which we wait on a log that is read no further
GATHERING_SECONDS = 60.0  # for which we wait for a tool's next cluster
MOST_CALLS = 10  # in one round
LIVE = f"!(member(JobStatus, {{{REMOVED}, {COMPLETED}}}) && LeaveJobInQueue =?= true)"
HAS_MORE = "(JobMaterializeNextProcId < TotalSubmitProcs) =!= false"


class Ending(NamedTuple):
    time: float | None
    exit_code: int | None
    removed: bool


def find(session: Session, ends: Sequence[End]) -> Iterator[tuple[Registration, Ending]]:
    """One query for all the DAGs, and two for each plain cluster whose log says that it is due."""
    clusters = [each.registration.cluster or 0 for each in ends if isinstance(each, DagEnd)]
    dagmans = f"JobUniverse == {dagman.SCHEDULER} && member(ClusterId, {list_of(clusters)})"
    found = session.schedd.query(dagmans, dagman.ATTRIBUTES) if clusters else []
    ads, most_calls = {ad["ClusterId"]: ad for ad in found}, session.schedd.calls + MOST_CALLS
    for each in ends:
        may_look = isinstance(each, DagEnd) or session.schedd.calls < most_calls
        if may_look and (ending := each.look(ads.get(each.registration.cluster, {}))):
            yield each.registration, ending


def record(registration: Registration, ending: Ending, home: Home, service: ServiceState) -> None:
    ended, exit_code, removed = ending
    # Whoever submits the guarded copy again starts without this run's exclusions.
    registration.in_guard("template", lambda guard: (guard / TEMPLATE).unlink())
    with suppress(OSError):
        running_mark(home.spool, registration.key).unlink()
    ended = max(ended or time.time(), registration.created)  # HTCondor has whole seconds
    Registry(home).update(registration, ended=ended, exit_code=exit_code, removed=removed)
    how = "" if exit_code is None else f" with exit code {exit_code}"
    if registration.plain and exit_code is not None:
        how = f", and {'not ' * bool(exit_code)}every job succeeded"
    text = f"{registration.dag} {'was removed' if removed else f'has ended{how}'}."
    service.announce(
        event("ended", registration.cluster, text, exit_code=exit_code, removed=removed)
    )
    service.note(registration.key, push_error="", spared=0)


class End:
    """After a break in the service the monitor decides nothing, until we confirm that it runs."""

    def __init__(
        self, registration: Registration, folder: Path, session: Session, service: ServiceState
    ) -> None:
        self.registration, self._session, self._service = registration, session, service
        self._unconfirmed = folder / UNCONFIRMED
        self._due = Backoff(session.clock, SOON_SECONDS, SELDOM_SECONDS)

    def look_at_doubt(self, may_call: bool) -> bool:
        """True if the schedd should be asked at once."""
        if is_unconfirmed := os.path.exists(self._unconfirmed):
            self._due.hurry()
            dag, cluster = self.registration.dag, self.registration.cluster
            with suppress(OSError):
                has_ended = partial(
                    patiently, (self, "end"), lambda: bool(dagman_end.end_of(dag, cluster))
                )
                if not (may_call or self.registration.plain or has_ended()):
                    self._unconfirmed.unlink()
        return is_unconfirmed

    def look(self, dagman_ad: Ad) -> Ending | None:
        raise NotImplementedError

    def read_progress(self) -> None:
        """Of a plain cluster, the log's reader notes it."""

    def forget(self) -> None:
        """Redis may have lost the progress."""

    def _confirm(self, job: Ad) -> None:
        if job:
            self._session.take_name(job)
        with suppress(OSError):
            self._unconfirmed.unlink()


class DagEnd(End):
    _output_stamp: object = None
    _output_tells = False
    _throttled_since = 0.0

    def look(self, dagman_ad: Ad) -> Ending | None:
        """A DAGMan job that has completed may have left the queue, or not."""
        is_running = dagman_ad.get("JobStatus", COMPLETED) != COMPLETED
        key, ad = self.registration.key, dagman_ad or self._from_history()
        if (progress := dagman.progress_in_ad(ad)) and not (is_running and self._output_tells):
            self._service.note_progress(key, progress)
        if is_running:
            self._confirm(ad)
            self._service.note(key, held=int(ad["JobStatus"] == dagman.HELD))
            return None
        ended = ad.get("EnteredCurrentStatus") or self._last_written()
        return Ending(ended, ad.get("ExitCode"), ad.get("JobStatus") == REMOVED)

    def read_progress(self) -> None:
        key, output = self.registration.key, patiently((self, "progress"), self._new_output)
        if progress := dagman.progress_in_output(output):
            self._output_tells, (nodes, limits) = True, dagman.throttled(output)
            self._throttled_since = nodes and (self._throttled_since or self._session.clock.time())
            group = queue.JobGroup(nodes, self._throttled_since, limits)
            self._service.note_progress(key, progress)
            self._service.note(key, **{queue.THROTTLED: encode([group])})

    def forget(self) -> None:
        self._output_stamp = None

    def _new_output(self) -> str:
        output, before = Path(f"{self.registration.dag}.dagman.out"), self._output_stamp
        stamp = self._output_stamp = tail.stamp(output)
        is_new = stamp and stamp != before and stamp[2] / 1e9 > self.registration.created
        return dagman.end_of_output(output) if is_new and output.is_file() else ""

    def _from_history(self) -> Ad:
        run, job = self.registration, (self.registration.cluster or 0, 0)
        with suppress(CondorError):
            return history.find(run.environment, [job], run.created, dagman.OUTCOME).get(job, {})
        return {}

    def _last_written(self) -> float | None:
        """DAGMan's last sign of life, for a site that keeps no history."""
        output = f"{self.registration.dag}.dagman.out"
        with suppress(OSError):
            if (
                written := patiently(output, partial(os.path.getmtime, output))
            ) > self.registration.created:
                return written
        return None


class ClusterEnd(End):
    """Its log says when to ask, the schedd whether any job is left, and the log how they ended."""

    _read_to: str | None = None
    _read_at = 0.0
    _log_size: float | None = None  # once no job was left

    def look(self, dagman_ad: Ad) -> Ending | None:
        info, now = self._service.notes(self.registration.key), self._session.clock.monotonic()
        if info.get("read_to", "") != self._read_to:
            self._read_to, self._read_at = info.get("read_to", ""), now
            self._due.seconds = SOON_SECONDS if info.get("nodes_queued") == "0" else SELDOM_SECONDS
        is_gathering = self.registration.program and now - self._read_at < GATHERING_SECONDS
        if is_gathering or self.registration.may_submit_more:
            self._confirm({})
            self._due.hurry()
        elif self._log_size is None and self._due() and not self._has_jobs():
            self._log_size, self._read_at = self._size_of_logs(), now
        if self._log_size is None:
            return None
        is_read = int(self._read_to or 0) >= self._log_size
        return _ending(info) if is_read or now - self._read_at > READER_SECONDS else None

    def _size_of_logs(self) -> float:
        def stamps() -> list[tuple[int, int, int] | None]:
            return [tail.stamp(path) for _, path in self.registration.logs()]

        try:
            return sum(stamp[1] for stamp in patiently(self, stamps) if stamp)
        except OSError:
            return inf

    def _has_jobs(self) -> bool:
        """Factories first, or one could make its last jobs between the two questions."""
        schedd, ours = self._session.schedd, self.registration.jobs
        has_factory = schedd.factories(f"{ours} && {HAS_MORE}", ["ClusterId"])
        for job in (
            jobs := [{}] if has_factory else schedd.query(f"{ours} && {LIVE}", ["GlobalJobId"], 1)
        ):
            self._confirm(job)
        return bool(jobs)


def _ending(info: Mapping[str, str]) -> Ending:
    total, done, failed, removed = (
        int(info.get(f"nodes_{name}", 0)) for name in ("total", "done", "failed", "removed")
    )
    by_condor_rm = info.get("by_condor_rm") == "1"
    is_whole = by_condor_rm or done + failed + removed >= total > 0  # the log told of each job
    exit_code = 1 if failed or removed else 0 if is_whole else None
    return Ending(float(info["last_end"]) if is_whole else None, exit_code, by_condor_rm)
