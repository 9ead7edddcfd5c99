"""Asks now and then what no log tells of idle jobs: which fetch input, and which fit nowhere."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import Generic, TypeVar

from dagwarden.clock import Clock, Every
from dagwarden.condor.history import JobId
from dagwarden.condor.log.attempts import Tracker
from dagwarden.condor.mismatch import Mismatch, mismatches
from dagwarden.condor.schedd import Schedd
from dagwarden.condor.transfers import LONG_SECONDS, long_transfers
from dagwarden.errors import CondorError
from dagwarden.job.expressions import of_dag
from dagwarden.state.registration import Registration
from dagwarden.store.queue import JobGroup

# Each question scans the queue. So they thin out as the workflow ages, and on a slow schedd.
SHARE_OF_AGE, LONGEST_PAUSE, PAUSE_PER_SECOND_TAKEN = 0.1, 120.0, 50

T = TypeVar("T")


class Desk:
    """Where all workflows queue with one question, so that they do not flood the schedd."""

    def __init__(self, clock: Clock) -> None:
        self.clock, self.has_turn = clock, Every(clock, 1.0)
        self.thread: Executor = ThreadPoolExecutor(1)


class Question(Generic[T]):
    def __init__(
        self, ask: Callable[[Schedd], list[T]], schedd: Schedd, created: float, desk: Desk
    ) -> None:
        self._ask, self._schedd, self._created, self._desk = ask, schedd, created, desk
        self._answer: Future[list[T] | None] | None = None
        self._quiet_since, self._seconds_taken = desk.clock.monotonic(), 0.0

    def poll(self, *, is_wanted: bool, is_urgent: bool = False) -> list[T] | None:
        """It never waits: an answer comes from a later call."""
        now, answer = self._desk.clock.monotonic(), self._answer
        if answer or not is_wanted:
            self._quiet_since = now
        elif now - self._quiet_since >= self._pause(is_urgent) and self._desk.has_turn():
            self._answer = self._desk.thread.submit(self._put)
        if not (answer and answer.done()):
            return None
        self._answer = None
        return answer.result()

    def _pause(self, is_urgent: bool) -> float:
        age = 0.0 if is_urgent else self._desk.clock.time() - self._created
        by_age = min(SHARE_OF_AGE * age, LONGEST_PAUSE)
        return max(LONG_SECONDS, by_age, PAUSE_PER_SECOND_TAKEN * self._seconds_taken)

    def _put(self) -> list[T] | None:
        before = self._schedd.seconds
        try:
            return self._ask(self._schedd)
        except CondorError:  # push tells the user of a schedd that does not answer
            return None
        finally:
            self._seconds_taken = self._schedd.seconds - before


class IdleWatch:
    def __init__(
        self, run: Registration, schedd: Callable[[], Schedd], transfers: Desk, matches: Desk
    ) -> None:
        jobs, clock = f"{of_dag(run.key)} || {run.jobs}", matches.clock
        of_transfers = partial(long_transfers, jobs=jobs, naming=run.naming)
        of_matches = partial(mismatches, jobs=jobs, pool_attribute=run.pool_attribute, clock=clock)
        self._transfers = Question(of_transfers, schedd(), run.created, transfers)
        self._matches = Question(of_matches, schedd(), run.created, matches)
        self._mismatches: list[Mismatch] = []
        self._oldest: JobId | None = None

    def advance(self, tracker: Tracker) -> list[JobGroup]:
        """Tells the tracker of transfers, and returns the jobs that fit nowhere."""
        oldest, before = tracker.counts.oldest("idle"), self._oldest
        is_idle = bool(oldest or tracker.counts.oldest("parked"))
        # A job that is to fetch again would otherwise pass for a quick run elsewhere.
        transfers = self._transfers.poll(is_wanted=is_idle, is_urgent=bool(tracker.refetching))
        for transfer in transfers or ():
            tracker.note_transfer(transfer)
        # While the oldest job keeps changing, the queue moves.
        self._oldest, is_stuck = oldest, bool(oldest) and oldest == before
        found = self._matches.poll(is_wanted=is_stuck or bool(self._mismatches))
        self._mismatches = self._mismatches if found is None else found
        return [group for each in self._mismatches if (group := _still_idle(each, tracker))]


def _still_idle(mismatch: Mismatch, tracker: Tracker) -> JobGroup | None:
    jobs = {each: job for each in mismatch.ids[:2] if (job := tracker.jobs.get(each))}
    if not jobs or any(job.member().state != "idle" for job in jobs.values()):
        return None
    examples = tuple((job.node, "{}.{}".format(*each)) for each, job in jobs.items())
    since = min(job.last_event for job in jobs.values())
    return JobGroup(mismatch.jobs, since, mismatch.clause, examples)
