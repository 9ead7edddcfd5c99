"""Answers one DAG's parked jobs: each runs again, ends with its own result, or goes on waiting.

It compares the queue with the decisions in Redis, so a crash or a repeat does no harm.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import inf

from dagwarden import parking
from dagwarden.clock import Every
from dagwarden.condor import expressions, history, parked
from dagwarden.condor.parked import Job
from dagwarden.model import DecidedTry, Place, RetryDecision, try_id
from dagwarden.pipeline.push.session import ScheddSession
from dagwarden.registry import Registration
from dagwarden.store import records
from dagwarden.store.connection import Client
from dagwarden.store.desired import DesiredState, detour_end
from dagwarden.store.inbox import Inbox
from dagwarden.store.job_refunds import JobRefunds

# A job reaches the queue a moment after its event reaches the log, so we look a few times.
SOON_SECONDS, LAST_LOOK_SECONDS = 1.0, 27.0
RUNS_REMEMBERED = 64
SCAN_SECONDS = 1.5  # that a charged job may wait for the schedd's scan, before we ask for one

Edit = tuple[str, tuple[tuple[str, str], ...]]  # a condition, and what to set


class ParkedJobs:
    def __init__(self, registration: Registration, session: ScheddSession, client: Client) -> None:
        self._registration, self._settings = registration, registration.settings
        self._session, self._clock = session, session.clock
        self._refunds, self._inbox = JobRefunds(client, registration.key), Inbox(client)
        self._desired = DesiredState()
        self._now = 0  # one time for a whole round, so that its jobs share their edits
        self._due = Every(self._clock, inf)
        self._charged: dict[tuple[int, int], float] = {}  # since when
        self.look_soon()

    def want(self, desired: DesiredState) -> None:
        if desired.requeued != self._desired.requeued:
            self.look_soon()
        self._desired = desired

    def look_soon(self) -> None:
        self._due.seconds = SOON_SECONDS

    def is_due(self) -> bool:
        return bool(self._settings.max_refunds) and self._due.seconds < inf and self._due()

    def answer(self) -> bool:
        """True if a job may have been given a detour."""
        schedd, registration = self._session.schedd, self._registration
        jobs = parked.unanswered(schedd, registration.key, registration.pool_attribute)
        self._now = int(self._clock.time())
        ours = expressions.of_dag(registration.key)
        if any(job.is_off for job in jobs):
            schedd.edit_with_factories(f"{ours} && {parked.IS_OFF}", {parking.SETTLED: "0"})
        edits = self._edits([job for job in jobs if not (job.is_off or job.is_charged)])
        for (condition, values), ids in edits.items():
            schedd.edit(f"{ours} && {condition} && {history.these(ids)}", dict(values))
        self._end_charged(jobs)
        self._plan_next_look(jobs, has_edited=bool(edits))
        return any(expressions.DETOUR in dict(values) for _, values in edits)

    def _edits(self, jobs: Sequence[Job]) -> dict[Edit, list[history.JobId]]:
        decisions = self._refunds.decisions([each for job in jobs for each in _tries_of(job)])
        edits: dict[Edit, list[history.JobId]] = defaultdict(list)
        if decisions and self._refunds.is_ahead_of(self._desired):
            self._due.hurry()
            return edits
        for job in jobs:
            values = self._answer(job, decisions) if job.is_parked else self._pass_over(job)
            if job.sites_cool_down >= 0:
                values |= {parking.COOL_DOWN: parking.cool_down(job.sites_cool_down)}
            # The job may have moved on since we asked. To charge it then could end a good run.
            still = f"{parking.PARKED} && " * job.is_parked + f"NumJobCompletions == {job.exits}"
            if values:
                edits[still, tuple(values.items())].append((job.cluster, job.proc))
        return edits

    def _pass_over(self, job: Job) -> dict[str, str]:
        """It was held, or has freed itself. Its next failure may park."""
        detour = {expressions.DETOUR: self._detour(job)} if job.was_held else {}
        return {parking.SETTLED: str(job.exits), **detour}

    def _answer(self, job: Job, decisions: Mapping[str, DecidedTry]) -> dict[str, str]:
        known = {each: decisions[each] for each in _tries_of(job) if each in decisions}
        refunds = self._grant(job, known)
        latest = [each for each in _tries_of(job, first=job.starts) if each in known][-1:]
        if job.has_retry or len(refunds) > job.refunds or set(latest) & set(refunds):
            values = parked.run_again(job.exits, max(len(refunds), job.refunds), self._detour(job))
            return values if job.has_retry else values | parked.FORGET_RESULT
        now, lease = self._now, self._settings.park_seconds
        if not latest:
            return {}
        if known[latest[0]].decision in (RetryDecision.CHARGE, RetryDecision.REFUND):
            return parked.charge(now)
        is_due = job.deadline - now < lease * 3 // 4
        return {parking.PARKED_UNTIL: str(now + lease)} if is_due else {}

    def _grant(self, job: Job, known: Mapping[str, DecidedTry]) -> list[str]:
        """The job's refunded attempts. Each is counted once, however often it is sent."""
        wanted = [each for each in known if known[each].decision is RetryDecision.REFUND]
        if not wanted:
            return []
        name = f"{job.dagman} {job.proc} {job.node}"
        granted = self._refunds.grant(name, wanted, self._settings.max_refunds)
        key, now = self._registration.key, self._now
        for each in granted[job.refunds :]:
            pools = [known[each].pool or records.UNKNOWN_POOL]
            refund = records.Refund(1, key, f"r{each}", now, job.node, [job.cluster], pools)
            self._inbox.send(records.encode(refund))
        return granted

    def _detour(self, job: Job) -> str:
        if not job.pool or Place(job.pool) in self._desired.trusted:
            return "undefined"
        until = detour_end(self._now)
        return expressions.away_from(job.pool, self._registration.naming, until)

    def _end_charged(self, jobs: Sequence[Job]) -> None:
        now, before = self._clock.monotonic(), self._charged
        ids = [(job.cluster, job.proc) for job in jobs if job.is_charged]
        self._charged = {each: before.get(each, now) for each in ids}
        if any(now - since >= SCAN_SECONDS for since in self._charged.values()):
            self._session.ask_for_scan()

    def _plan_next_look(self, jobs: Sequence[Job], *, has_edited: bool) -> None:
        seconds = 3 * self._due.seconds
        if has_edited or len(jobs) == parked.JOBS_AT_ONCE:
            seconds = SOON_SECONDS
        elif self._charged:
            seconds = min(self._due.seconds + 0.5, LAST_LOOK_SECONDS)
        elif any(job.is_parked for job in jobs):
            seconds = min(seconds, self._settings.park_seconds / 4)
        elif seconds > LAST_LOOK_SECONDS:
            seconds = inf
        self._due.seconds = seconds


def _tries_of(job: Job, first: int = 1) -> list[str]:
    runs = range(max(first, job.most_runs - RUNS_REMEMBERED), job.most_runs + 1)
    return [try_id(job.cluster, job.proc, run) for run in runs] if job.is_parked else []
