"""Releases the jobs of one DAG that a bad place has put on hold. Every other hold stays.

A job is first marked in the edit that refunds it, and then released by its mark, so a crash between
the two neither loses a refund nor gives one twice.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf

from dagwarden import parking
from dagwarden.clock import Every
from dagwarden.condor import expressions, parked
from dagwarden.condor.parked import Job
from dagwarden.model import DecidedTry, RetryDecision
from dagwarden.parking import HOLD_REFUNDED, HOLD_STAYS
from dagwarden.pipeline.push.refunder import LAST_LOOK_SECONDS, SOON_SECONDS, Edit, Refunder
from dagwarden.pipeline.push.session import ScheddSession
from dagwarden.registry import Registration
from dagwarden.store.connection import Client
from dagwarden.store.desired import DesiredState

REASON = "dagwarden: the place that held it is bad"
SECOND_LOOK_SECONDS = 30.0  # between looks at the holds that stay, which may be many


class HeldJobs:
    def __init__(self, registration: Registration, session: ScheddSession, client: Client) -> None:
        self._registration, self._settings = registration, registration.settings
        self._schedd, self._clock = session.schedd, session.clock
        self._refunder = Refunder(registration, client)
        self._due = Every(self._clock, SOON_SECONDS)
        self._second_look_due = Every(self._clock, SECOND_LOOK_SECONDS)

    def want(self, desired: DesiredState) -> None:
        before, self._refunder.desired = self._refunder.desired, desired
        if DesiredState(desired.restrictions).avoids_more_than(DesiredState(before.restrictions)):
            self.look_at_all()  # a charge may have turned into a refund
        elif desired.requeued != before.requeued:
            self._due.seconds = SOON_SECONDS

    def look_at_all(self) -> None:
        self._due.seconds = SOON_SECONDS
        self._second_look_due.hurry()

    def is_due(self) -> bool:
        may_release = self._settings.max_refunds and self._refunder.desired.has_holds
        return bool(may_release) and self._due.seconds < inf and self._due()

    def answer(self) -> bool:
        """True if a job has been released."""
        key, attribute = self._registration.key, self._registration.pool_attribute
        jobs = parked.held(self._schedd, key, attribute, answered_too=self._second_look_due())
        self._refunder.now = int(self._clock.time())
        edits = self._edits(jobs)
        self._refunder.send(self._schedd, edits)
        has_refunds = any(HOLD_REFUNDED in values for _, _, values in edits)
        if has_refunds := has_refunds or any(job.is_hold_refunded for job in jobs):
            marked = f"{parking.HELD_IN_A_RUN} && {HOLD_REFUNDED} =?= NumShadowStarts"
            self._schedd.release(f"{expressions.of_dag(key)} && {marked}", REASON)
        self._plan_next_look(jobs, has_edited=bool(edits))
        return has_refunds

    def _edits(self, jobs: Sequence[Job]) -> list[Edit]:
        stored, tries = self._refunder.stored, [t for job in jobs for t in job.tries(job.starts)]
        decisions, holds = stored.decisions(tries), stored.holds(tries)
        if decisions and stored.is_ahead_of(self._refunder.desired):
            self._due.hurry()
            self._second_look_due.hurry()
            return []
        self._refunder.find_unread(jobs)
        unread = self._refunder.unread
        if any(job.is_hold_answered for job in unread):
            self._second_look_due.hurry()
        answers = ((job, self._answer(job, holds, decisions)) for job in jobs if job not in unread)
        return [(job, f"NumShadowStarts == {job.shadows}", edit) for job, edit in answers if edit]

    def _answer(
        self, job: Job, holds: Mapping[str, int | None], decisions: Mapping[str, DecidedTry]
    ) -> dict[str, str]:
        hold = next((each for each in reversed(job.tries(job.starts)) if each in holds), None)
        if hold is None or hold in job.refunded:  # we have yet to read of this one
            return {}
        if holds[hold] == job.hold_code and not self._is_never_refunded(job):
            if hold not in decisions:
                return {}
            if self._refunder.grant(job, {hold: decisions[hold]}):
                return self._refund(job, hold)
            if decisions[hold].decision in (RetryDecision.PENDING, RetryDecision.SUSPECT):
                return self._refunder.wait_on(job) if _waits(job) else {}
        stays = {HOLD_STAYS: str(job.shadows), parking.PARKED_UNTIL: "undefined"}
        return {} if job.is_hold_answered else stays

    def _is_never_refunded(self, job: Job) -> bool:
        """The log gives no exit code with a hold, so the policy cannot know of the first case."""
        if job.hold_code in self._settings.pool_fault_hold_codes:
            return False
        if job.hold_code == parking.BY_ITS_POLICY:
            return job.result in self._settings.job_fault_exit_codes
        return job.hold_code == parking.BY_THE_SITES_POLICY

    def _refund(self, job: Job, hold: str) -> dict[str, str]:
        # The job's expressions subtract its refunds from its exits, so only an exit may add one.
        has_exited = job.hold_code == parking.BY_ITS_POLICY and job.exits > job.refunds
        values = parked.run_again(job, [hold], job.refunds + has_exited, self._refunder.detour(job))
        marks = {HOLD_REFUNDED: str(job.shadows), HOLD_STAYS: "undefined"}
        return values | parked.FORGET_RESULT | marks

    def _plan_next_look(self, jobs: Sequence[Job], *, has_edited: bool) -> None:
        seconds = 3 * self._due.seconds
        if has_edited or self._refunder.unread:
            seconds = SOON_SECONDS
        elif any(map(_waits, jobs)):
            seconds = min(seconds, self._settings.park_seconds / 4)
        elif seconds > LAST_LOOK_SECONDS:
            seconds = inf
        self._due.seconds = seconds


def _waits(job: Job) -> bool:
    """Only its periodic_remove limits how long a held job can wait for its answer."""
    return job.is_removal_put_off and not job.is_hold_answered
