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
        self._quiet_since, self._seconds_taken = clock.monotonic(), 0.0

    def poll(self, *, has_idle_jobs: bool, is_urgent: bool) -> list[Transfer]:
        """It never waits: an answer comes from a later call.

        It is urgent if a job is to fetch again. Unseen, that would pass for a quick run elsewhere.
        """
        now, answer = self._clock.monotonic(), self._answer
        if answer or not has_idle_jobs:
            self._quiet_since = now
        elif now - self._quiet_since >= self._pause(is_urgent):
            self._answer = self._background.submit(self._ask)
        if not (answer and answer.done()):
            return []
        self._answer = None
        return answer.result()

    def _pause(self, is_urgent: bool) -> float:
        age = 0.0 if is_urgent else self._clock.time() - self._registration.created
        by_age = min(SHARE_OF_AGE * age, LONGEST_PAUSE)
        return max(LONG_SECONDS, by_age, PAUSE_PER_SECOND_TAKEN * self._seconds_taken)

    def _ask(self) -> list[Transfer]:
        registration, before = self._registration, self._schedd.seconds
        jobs = f"{of_dag(registration.key)} || {registration.jobs}"
        try:
            return long_transfers(self._schedd, jobs, registration.naming)
        except CondorError:  # push tells the user of a schedd that does not answer
            return []
        finally:
            self._seconds_taken = self._schedd.seconds - before
