"""Asks now and then whether the jobs that a log shows as idle are stuck in their input transfer."""

from __future__ import annotations

from concurrent.futures import Executor, Future

from dagwarden.clock import Clock
from dagwarden.condor.schedd import Schedd
from dagwarden.condor.transfers import LONG_SECONDS, Transfer, long_transfers
from dagwarden.errors import CondorError
from dagwarden.job.expressions import of_dag
from dagwarden.state.registration import Registration

# Each question scans the queue. So they thin out as the workflow ages, and on a slow schedd.
SHARE_OF_AGE, LONGEST_PAUSE, PAUSE_PER_SECOND_TAKEN = 0.1, 120.0, 50


class TransferWatch:
    def __init__(
        self, registration: Registration, schedd: Schedd, background: Executor, clock: Clock
    ) -> None:
        self._registration, self._schedd = registration, schedd
        self._background, self._clock = background, clock
        self._answer: Future[list[Transfer]] | None = None
        self._due = clock.monotonic() + LONG_SECONDS

    def poll(self, *, has_idle_jobs: bool) -> list[Transfer]:
        """It never waits: an answer comes from a later call."""
        now = self._clock.monotonic()
        if self._answer and self._answer.done():
            answer, self._answer = self._answer, None
            return answer.result()
        if not has_idle_jobs:
            self._due = max(self._due, now + LONG_SECONDS)
        elif now >= self._due and not self._answer:
            self._answer = self._background.submit(self._ask)
        return []

    def _ask(self) -> list[Transfer]:
        registration, before = self._registration, self._schedd.seconds
        jobs = f"{of_dag(registration.key)} || {registration.jobs}"
        try:
            return long_transfers(self._schedd, jobs, registration.naming)
        except CondorError:  # push tells the user of a schedd that does not answer
            return []
        finally:
            by_age = min(SHARE_OF_AGE * (self._clock.time() - registration.created), LONGEST_PAUSE)
            by_cost = PAUSE_PER_SECOND_TAKEN * (self._schedd.seconds - before)
            self._due = self._clock.monotonic() + max(LONG_SECONDS, by_age, by_cost)
