"""The jobs that are in the queue, as their log leaves them. A restart finds the same."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from dagwarden.condor.history import JobId
from dagwarden.condor.log.events import parent_of
from dagwarden.condor.log.job_counts import JobCounts, Member
from dagwarden.condor.log.saved_table import SavedTable
from dagwarden.model import ACCESS_POINT, SERVICE_KIND, Attempt, Ending, Trait


class End(NamedTuple):
    ending: Ending
    code: int
    subcode: int
    reason: str
    time: float
    slot: str = ""  # if it has not started


class Job(msgspec.Struct, array_like=True):
    node: str
    kind: str
    runs: int = 0
    slot: str = ""
    pool: str | None = None  # empty: its machine has none
    host: str = ""
    started: float | None = None  # None while it is not running
    halted: End | None = None  # an end that a later event may yet explain
    submit_host: str = ""
    has_notes: bool = True
    requeued: Attempt | None = None  # its last attempt, if that exited
    held: End | None = None
    success_code: int = 0
    traits: tuple[Trait, ...] = ()
    is_fetching: bool = False  # its run has begun with a long input transfer, and nothing since
    last_event: float = 0.0
    has_failed: bool = False  # in its last run

    def judged(self, exit_code: int) -> int:
        """With 0 for success, whatever its success_exit_code."""
        return {0: self.success_code, self.success_code: 0}.get(exit_code, exit_code)

    def member(self) -> Member:
        if held := self.held:
            return Member("held", f"{held.code}.{held.subcode}", held.time, self.node, held.reason)
        if self.started is None or self.halted:
            return Member("parked" if self.has_failed else "idle", "", self.last_event, self.node)
        # A service outlasts all other jobs, and would make its pool look hung.
        if self.kind == SERVICE_KIND or self.host == ACCESS_POINT:
            return Member("aside", "", self.started, self.node)
        state = "transferring" if self.is_fetching else "running"
        return Member(state, self.pool or "", self.started, self.node)

    def attempt(self, job_id: JobId) -> Attempt:
        where, started = (self.pool or None, self.host), self.started or 0.0
        return Attempt(
            *(*job_id, self.runs, self.node, self.kind, *where, started),
            slot=parent_of(self.slot),
            traits=self.traits,
        )


class OpenJobs(SavedTable[JobId, Job]):
    def __init__(self, stored: Mapping[str, str]) -> None:
        super().__init__("{}.{}", Job, stored)
        self.idle: set[JobId] = set()  # never started, and not held
        self.halted: set[JobId] = set()
        self.counts = JobCounts()  # as of the last `take_changes`
        for job_id, job in self.items():
            self._sort(job_id)
            self.counts.update(job_id, job.member())

    def note_change(self, job_id: JobId) -> None:
        self.changed.add(job_id)
        self._sort(job_id)

    def take_changes(self) -> dict[str, str]:
        for job_id in self.changed:
            self.counts.update(job_id, self[job_id].member() if job_id in self else None)
        return super().take_changes()

    def _sort(self, job_id: JobId) -> None:
        self.idle.discard(job_id)
        self.halted.discard(job_id)
        if (job := self.get(job_id)) and job.halted:
            self.halted.add(job_id)
        elif job and not (job.runs or job.held):
            self.idle.add(job_id)
