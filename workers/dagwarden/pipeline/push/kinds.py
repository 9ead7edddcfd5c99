"""Gives one DAG's jobs their kinds, while a restriction, or a result, is for only some kinds.

A kind is a digest that no ClassAd can work out, so it comes from the log reader. That serves
watched jobs too. Until a job has its kind, it avoids the place.
"""

from __future__ import annotations

from collections import defaultdict
from math import inf

import msgspec

from dagwarden.clock import Clock
from dagwarden.condor import history
from dagwarden.condor.history import JOBS_AT_ONCE
from dagwarden.condor.log.attempts import Job
from dagwarden.condor.schedd import Schedd
from dagwarden.job import expressions
from dagwarden.job.expressions import KIND
from dagwarden.store import open_jobs
from dagwarden.store.connection import Client
from dagwarden.store.desired import DesiredState

EDITS_AT_ONCE = 10
ROUND_SECONDS = 1.0


class Kinds:
    def __init__(self, key: str, client: Client, clock: Clock) -> None:
        self._key, self._client, self._clock = key, client, clock
        self._are_needed, self._may_lack = False, True
        self._given = -inf

    def want(self, desired: DesiredState) -> None:
        self._are_needed = bool(desired.own_results) or any(each.kinds for each in desired.avoided)

    def note_arrivals(self) -> None:
        self._may_lack = True

    @property
    def are_due(self) -> bool:
        has_rested = self._clock.monotonic() - self._given >= ROUND_SECONDS
        return self._are_needed and self._may_lack and has_rested

    def give(self, schedd: Schedd) -> None:
        self._given = self._clock.monotonic()
        lacking = f"{expressions.of_dag(self._key)} && {KIND} is undefined"
        rows = schedd.values(lacking, ["ClusterId", "ProcId"], JOBS_AT_ONCE)
        ids = [(cluster, proc) for cluster, proc in rows]
        alike: dict[str, list[history.JobId]] = defaultdict(list)
        for job, state in open_jobs.states(self._client, self._key, ids).items():
            alike[msgspec.json.decode(state, type=Job).kind].append(job)
        for kind in sorted(alike, key=lambda each: -len(alike[each]))[:EDITS_AT_ONCE]:
            schedd.edit(
                f"{lacking} && {history.these(alike[kind])}", {KIND: expressions.literal(kind)}
            )
        # A job that the log reader has yet to see will come as an arrival.
        self._may_lack = len(alike) > EDITS_AT_ONCE or (len(rows) == JOBS_AT_ONCE and bool(alike))
