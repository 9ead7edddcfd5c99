"""Answers one DAG's parked jobs: each runs again, ends with its own result, or goes on waiting.

It compares the queue with the decisions in Redis, so a crash or a repeat does no harm.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf

from dagwarden import parking
from dagwarden.clock import Every
from dagwarden.condor import expressions, parked
from dagwarden.condor.parked import Job
from dagwarden.model import DecidedTry, RetryDecision
from dagwarden.pipeline.push.refunder import LAST_LOOK_SECONDS, SOON_SECONDS, Edit, Refunder
from dagwarden.pipeline.push.session import ScheddSession
from dagwarden.registry import Registration
from dagwarden.store.connection import Client
from dagwarden.store.desired import DesiredState

SCAN_SECONDS = 1.5  # that a charged job may wait for the schedd's scan, before we ask for one


class ParkedJobs:
    def __init__(self, registration: Registration, session: ScheddSession, client: Client) -> None:
        self._registration, self._settings = registration, registration.settings
        self._session, self._clock = session, session.clock
        self._refunder = Refunder(registration, client)
        self._due = Every(self._clock, inf)
        self._charged: dict[tuple[int, int], float] = {}  # since when
        self.count = 0  # at the last look, for `status`
        self.look_soon()

    def want(self, desired: DesiredState) -> None:
        if desired.requeued != self._refunder.desired.requeued:
            self.look_soon()
        self._refunder.desired = desired

    def look_soon(self) -> None:
        self._due.seconds = SOON_SECONDS

    def is_due(self) -> bool:
        return bool(self._settings.max_refunds) and self._due.seconds < inf and self._due()

    def answer(self) -> bool:
        """True if a job may have been given a detour."""
        schedd, registration = self._session.schedd, self._registration
        jobs = parked.unanswered(schedd, registration.key, registration.pool_attribute)
        self._refunder.now = int(self._clock.time())
        ours = expressions.of_dag(registration.key)
        if any(job.is_off for job in jobs):
            schedd.edit_with_factories(f"{ours} && {parked.IS_OFF}", {parking.SETTLED: "0"})
        edits = self._edits([job for job in jobs if not (job.is_off or job.is_charged)])
        self._refunder.send(schedd, edits)
        self.count = sum(job.is_parked and not job.is_charged for job in jobs)
        self._end_charged(jobs)
        self._plan_next_look(jobs, has_edited=bool(edits))
        return any(expressions.DETOUR in values for _, _, values in edits)

    def _edits(self, jobs: Sequence[Job]) -> list[Edit]:
        stored = self._refunder.stored
        decisions = stored.decisions([t for job in jobs if job.is_parked for t in job.tries()])
        if decisions and stored.is_ahead_of(self._refunder.desired):
            self._due.hurry()
            return []
        # A hold's refund is its release, and never a further run after a later failure.
        for hold in stored.holds(list(decisions)):
            del decisions[hold]
        edits: list[Edit] = []
        self._refunder.find_unread(jobs)
        for job in jobs:
            if not job.is_parked:
                values = self._pass_over(job)
            elif job in self._refunder.unread:
                values = self._refunder.wait_on(job)
            else:
                values = self._answer(job, decisions)
            if job.sites_cool_down >= 0:
                values |= {parking.COOL_DOWN: parking.cool_down(job.sites_cool_down)}
            # The job may have moved on since we asked. To charge it then could end a good run.
            still = f"{parking.PARKED} && " * job.is_parked + f"NumJobCompletions == {job.exits}"
            if values:
                edits.append((job, still, values))
        return edits

    def _pass_over(self, job: Job) -> dict[str, str]:
        """It was held, or has freed itself. Its next failure may park."""
        detour = {expressions.DETOUR: self._refunder.detour(job)} if job.was_held else {}
        return {parking.SETTLED: str(job.exits), **detour}

    def _answer(self, job: Job, decisions: Mapping[str, DecidedTry]) -> dict[str, str]:
        known = {each: decisions[each] for each in job.tries() if each in decisions}
        new = self._refunder.grant(job, known)
        if job.has_retry or new:
            values = parked.run_again(job, new, job.refunds + len(new), self._refunder.detour(job))
            return values if job.has_retry else values | parked.FORGET_RESULT
        latest = [each for each in job.tries(first=job.starts) if each in known][-1:]
        if not latest or latest[0] in job.refunded:
            return {}
        if known[latest[0]].decision in (RetryDecision.CHARGE, RetryDecision.REFUND):
            return parked.charge(self._refunder.now)
        return self._refunder.wait_on(job)

    def _end_charged(self, jobs: Sequence[Job]) -> None:
        now, before = self._clock.monotonic(), self._charged
        ids = [(job.cluster, job.proc) for job in jobs if job.is_charged]
        self._charged = {each: before.get(each, now) for each in ids}
        if any(now - since >= SCAN_SECONDS for since in self._charged.values()):
            self._session.ask_for_scan()

    def _plan_next_look(self, jobs: Sequence[Job], *, has_edited: bool) -> None:
        seconds = 3 * self._due.seconds
        if has_edited or self._refunder.unread or len(jobs) == parked.JOBS_AT_ONCE:
            seconds = SOON_SECONDS
        elif self._charged:
            seconds = min(self._due.seconds + 0.5, LAST_LOOK_SECONDS)
        elif any(job.is_parked for job in jobs):
            seconds = min(seconds, self._settings.park_seconds / 4)
        elif seconds > LAST_LOOK_SECONDS:
            seconds = inf
        self._due.seconds = seconds
