"""What a parked job's refund and a held one's have in common."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from dagwarden.condor import expressions, history, parked
from dagwarden.condor.parked import Job
from dagwarden.condor.schedd import Schedd
from dagwarden.model import DecidedTry, Place, RetryDecision
from dagwarden.parking import PARKED_UNTIL
from dagwarden.registry import Registration
from dagwarden.store import records
from dagwarden.store.connection import Client
from dagwarden.store.desired import DesiredState, detour_end
from dagwarden.store.inbox import Inbox
from dagwarden.store.job_refunds import JobRefunds

# A job reaches the queue a moment after its event reaches the log, so we look a few times.
SOON_SECONDS, LAST_LOOK_SECONDS = 1.0, 27.0

Edit = tuple[Job, str, Mapping[str, str]]  # a condition on the job, and what to set


class Refunder:
    def __init__(self, registration: Registration, client: Client) -> None:
        self.stored = JobRefunds(client, registration.key)
        self.desired = DesiredState()
        self.now = 0  # one time for a whole round, so that its jobs share their edits
        self.unread: set[Job] = set()  # their stderr is being read, so their answer waits
        self._registration, self._settings = registration, registration.settings
        self._inbox = Inbox(client)

    def grant(self, job: Job, known: Mapping[str, DecidedTry]) -> list[str]:
        """The tries that the job gets back now. Each is counted once, however often it is sent."""
        had = job.refunded
        wanted = [t for t in known if known[t].decision is RetryDecision.REFUND and t not in had]
        if not wanted:
            return []
        name = f"{job.dagman} {job.proc} {job.node}"
        granted = self.stored.grant(name, had + wanted, self._settings.max_refunds)
        new, key = [each for each in wanted if each in granted], self._registration.key
        for each in new:
            pools = [known[each].pool or records.UNKNOWN_POOL]
            refund = records.Refund(1, key, f"r{each}", self.now, job.node, [job.cluster], pools)
            self._inbox.send(records.encode(refund))
        return new

    def find_unread(self, jobs: Sequence[Job]) -> None:
        tries = self.stored.unread(self.now) if jobs else set()
        self.unread = {job for job in jobs if tries and tries.intersection(job.tries(job.starts))}

    def detour(self, job: Job) -> str:
        if not job.pool or Place(job.pool) in self.desired.trusted:
            return "undefined"
        return expressions.away_from(job.pool, self._registration.naming, detour_end(self.now))

    def wait_on(self, job: Job) -> dict[str, str]:
        """Renews the job's wait, if that is due."""
        lease = self._settings.park_seconds
        is_due = job.deadline - self.now < lease * 3 // 4
        return {PARKED_UNTIL: str(self.now + lease)} if is_due else {}

    def send(self, schedd: Schedd, edits: Iterable[Edit]) -> None:
        """One call for all the jobs that get the same answer."""
        alike: dict[tuple[str, tuple[tuple[str, str], ...]], list[history.JobId]]
        alike, ours = defaultdict(list), expressions.of_dag(self._registration.key)
        for job, condition, values in edits:
            alike[condition, tuple(values.items())].append((job.cluster, job.proc))
        for (condition, pairs), ids in alike.items():
            for first in range(0, len(ids), parked.JOBS_AT_ONCE):
                these = history.these(ids[first : first + parked.JOBS_AT_ONCE])
                schedd.edit(f"{ours} && {condition} && {these}", dict(pairs))
