"""Tells one DAG's jobs what a first failure should mean to those that cannot afford a rerun.

A job that has run for long, or whose node has had its extra run, runs again only if its place is
in doubt. One whose node has a spare try leaves it to that try, if its pool is clean.
"""

from __future__ import annotations

from dagwarden.clock import Clock, Every
from dagwarden.condor.dagman import ACTIVE
from dagwarden.condor.schedd import Schedd
from dagwarden.job import advice, expressions
from dagwarden.job.expressions import any_of, list_of
from dagwarden.job.second_opinion import HEAD_START, IN_DOUBT, WORKS, HeadStart
from dagwarden.job.states import HELD, IDLE
from dagwarden.model import Place, State, WorkingPool
from dagwarden.state.registration import Registration
from dagwarden.store.desired import DesiredState

CLEAN_SECONDS = 5.0
PLACES_AT_ONCE = 50


class Doubts:
    def __init__(self, registration: Registration, clock: Clock) -> None:
        self._naming, self._clock = registration.naming, clock
        self._ours = expressions.of_dag(registration.key)
        self._is_on = registration.gives_second_opinions
        self._may_have_spares = self._is_on and registration.may_have_spare_tries
        self._places: set[tuple[Place, bool]] = set()  # each with whether it is blamed
        self._told: set[tuple[Place, bool]] = set()
        self._clean_due, self._clean_in_queue = Every(clock, CLEAN_SECONDS), "false"
        self._clean = "false"

    @property
    def template(self) -> dict[str, str]:
        return {WORKS: self._clean} if self._clean != "false" else {}

    def want(self, desired: DesiredState) -> None:
        if self._is_on:
            self._places = {(r.place, r.state is not State.PAUSED) for r in desired.avoided}
            self._told &= self._places
        if self._may_have_spares:
            pools = [WorkingPool(pool, (), 0.0) for pool in desired.clean_pools]
            self._clean = advice.works(pools, self._naming)

    def tell(self, schedd: Schedd) -> None:
        if new := sorted(self._places - self._told, key=str)[:PLACES_AT_ONCE]:
            # Its own hold may be all that has paused a place.
            there = [
                f"member(JobStatus, {list_of([*ACTIVE, *[HELD] * is_blamed])})"
                f" && {self._naming.at(place, 'MachineAttr', '0')}"
                for place, is_blamed in new
            ]
            now = {IN_DOUBT: str(int(self._clock.time()))}
            schedd.edit(
                f"JobStatus != {IDLE} && {self._ours} && {any_of(there)}", now, forward=True
            )
            self._told.update(new)
        if self._clean != self._clean_in_queue and self._clean_due():
            jobs = f"{HEAD_START} == {HeadStart.SPARE_TRY} && (NumShadowStarts ?: 0) == 0"
            schedd.edit(f"{self._ours} && {jobs}", {WORKS: self._clean})
            self._clean_in_queue = self._clean
