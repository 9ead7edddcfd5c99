"""Moves one DAG's running jobs off a place, where a restriction asks for that.

A job that has started since is never touched, so a repeat after a crash moves none twice.
"""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from dagwarden.clock import Every
from dagwarden.condor import history
from dagwarden.condor.capacity import Capacity
from dagwarden.condor.dagman import ACTIVE
from dagwarden.condor.history import JobId
from dagwarden.condor.log.attempts import Job
from dagwarden.job import expressions
from dagwarden.model import Place, Restriction, State
from dagwarden.pipeline.push.session import ScheddSession
from dagwarden.state.registration import Registration
from dagwarden.store import open_jobs
from dagwarden.store.connection import Client
from dagwarden.store.desired import DesiredState

JOBS_AT_ONCE = 100  # their whole ads are fetched
AGAIN_SECONDS = 30.0  # between looks at the jobs that had nowhere else to run
RUNNING = f"member(JobStatus, {expressions.list_of(ACTIVE)})"


class Vacating:
    def __init__(self, registration: Registration, session: ScheddSession, client: Client) -> None:
        self._key, self._naming, self._client = registration.key, registration.naming, client
        self._listed = self._naming.matching(registration.settings.exclude)
        self._schedd = session.schedd
        self._capacity = Capacity(
            session.collector, session.bindings, self._naming.pool, session.clock
        )
        self._desired = DesiredState()
        # By restriction: the jobs still to be moved, each with its kind. None: not yet asked.
        self._waiting: dict[tuple[Place, float], dict[JobId, str | None] | None] = {}
        self._stranded: dict[tuple[Place, float], dict[JobId, str | None]] = {}
        self._again_due = Every(session.clock, AGAIN_SECONDS)

    def want(self, desired: DesiredState) -> None:
        self._desired = desired
        names = [_name(each) for each in self._wanted()]
        self._waiting = {name: self._waiting.get(name) for name in names}
        self._stranded = {name: self._stranded.get(name, {}) for name in names}

    def work(self) -> tuple[Place, int] | None:
        """One batch, once the jobs avoid the place. Returns the place, and how many were moved."""
        if any(self._stranded.values()) and not any(self._waiting.values()) and self._again_due():
            for name, jobs in self._stranded.items():
                if jobs:
                    self._waiting[name], self._stranded[name] = jobs, {}
        for restriction in self._wanted():
            if (waiting := self._waiting[_name(restriction)]) is None:
                waiting = self._waiting[_name(restriction)] = self._running_on(restriction)
            if batch := dict(list(waiting.items())[:JOBS_AT_ONCE]):
                moved = self._move(restriction, batch)
                for job in batch:
                    del waiting[job]
                return (restriction.place, moved) if moved else None
        return None

    def _wanted(self) -> list[Restriction]:
        return [r for r in self._desired.avoided if r.vacate and r.state is not State.PROBATION]

    def _running_since(self, restriction: Restriction) -> str:
        started = f"JobCurrentStartDate <= {int(restriction.since)}"
        return f"{expressions.of_dag(self._key)} && {RUNNING} && {started}"

    def _running_on(self, restriction: Restriction) -> dict[JobId, str | None]:
        """A watched job's ad may not name its place, nor the log that of a job yet to start."""
        names = (self._naming.pool, self._naming.host)
        columns = ["ClusterId", "ProcId", *(f'string(MachineAttr{n}0 ?: "")' for n in names)]
        rows = self._schedd.values(self._running_since(restriction), columns, 0)
        states = open_jobs.states(self._client, self._key, [(row[0], row[1]) for row in rows])
        found: dict[JobId, str | None] = {}
        for cluster, proc, pool, host in rows:
            state = states.get((cluster, proc))
            logged = msgspec.json.decode(state, type=Job) if state else Job("", "")
            is_logged = logged.started is not None and logged.pool is not None
            where = Place(logged.pool or "", logged.host) if is_logged else Place(pool, host)
            if restriction.binds(logged.kind) and restriction.place in (where, Place(where.pool)):
                found[cluster, proc] = logged.kind or None
        return found

    def _move(self, restriction: Restriction, kinds: Mapping[JobId, str | None]) -> int:
        still = self._running_since(restriction)
        ads = self._schedd.query_texts(f"{still} && {history.these(kinds)}", [], len(kinds))
        movable: list[JobId] = []
        for ad in ads:
            job = int(ad["clusterid"]), int(ad["procid"])
            avoided = (r.place for r in self._desired.avoided if expressions.binds(r, kinds[job]))
            if self._capacity.exists(ad, f"!({self._naming.within(avoided)} || {self._listed})"):
                movable.append(job)
            else:
                self._stranded[_name(restriction)][job] = kinds[job]
        if movable:
            jobs = f"{still} && {history.these(movable)}"
            # Or a job that was spared would go straight back.
            self._schedd.edit(jobs, dict.fromkeys(expressions.FOR_ONE_RUN, "undefined"))
            self._schedd.vacate(jobs)
        return len(movable)


def _name(restriction: Restriction) -> tuple[Place, float]:
    return restriction.place, restriction.since
