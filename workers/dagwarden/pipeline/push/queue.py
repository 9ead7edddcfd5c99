"""Reads what a plan needs to know of one workflow's queued jobs, and no more."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from dagwarden.condor import history
from dagwarden.condor.dagman import ACTIVE
from dagwarden.condor.history import JOBS_AT_ONCE, JobId
from dagwarden.condor.log.events import parent_of
from dagwarden.condor.log.open_jobs import Job
from dagwarden.condor.schedd import Schedd
from dagwarden.condor.tools import Texts
from dagwarden.job import advice, avoided, expressions
from dagwarden.job.advice import Failure
from dagwarden.job.expressions import DAG, KIND, MOVED, PROBE, PROBE_FIRST, SPARED, any_of, list_of
from dagwarden.job.second_opinion import AGAIN, IN_DOUBT, PARKED, START
from dagwarden.job.states import HELD, IDLE
from dagwarden.model import SLOT, Place, Restriction, State, Trait
from dagwarden.state.registration import Registration
from dagwarden.store import open_jobs
from dagwarden.store.connection import Client
from dagwarden.store.desired import DesiredState

ADS_AT_ONCE = 100  # whole ones; the other jobs have their turn at a later look
MOVING_SECONDS = 600  # which HTCondor gives a vacated job to save its work
WAITING = f"({PARKED} || JobStatus == {HELD} && {AGAIN}) && {START} isnt undefined"
RUNNING = f"member(JobStatus, {list_of(ACTIVE)})"
GROUPED_BY = [DAG, "JobStatus", "AutoClusterId", SPARED, PROBE, PROBE_FIRST, KIND]


class Running(NamedTuple):
    id: JobId
    started: int
    places: Set[Place]
    kind: str | None
    was_moved: bool = False  # in an earlier run


class Group(NamedTuple):
    """Jobs that match alike, as the schedd groups them."""

    ids: Sequence[JobId]  # a few of them, the newest last
    size: int
    is_idle: bool = True
    autocluster: int | None = None  # a new or edited job has none until the next negotiation
    spared: int | None = None
    ticket: int | None = None
    first_until: int = 0
    kind: str | None = None


@dataclass
class Queue:
    parked: Sequence[Failure] = ()
    unread: Set[JobId] = frozenset()  # whose next run would overwrite stderr that we want
    undoubted: Sequence[JobId] = ()  # they run on an avoided place, and have not been told
    movable: Sequence[Running] = ()  # they may run on a place that is to be vacated
    kinds: Mapping[JobId, str] = field(default_factory=dict)  # of the jobs that lack theirs
    groups: Sequence[Group] | None = None  # None: not read
    ads: Mapping[JobId, Texts] = field(default_factory=dict)  # of some of all those


class QueueReader:
    def __init__(self, registration: Registration, schedd: Schedd, client: Client) -> None:
        self._key, self._naming = registration.key, registration.naming
        self._ours = expressions.of_dag(registration.key)
        self._gives_second_opinions = registration.gives_second_opinions
        self._schedd, self._client = schedd, client
        self._turn = 0

    def read(self, desired: DesiredState, now: float, *, kinds: bool, groups: bool) -> Queue:
        queue = Queue()
        self._read_troubled(queue, desired, now)
        if kinds:
            lacking = f"{self._ours} && {KIND} is undefined"
            rows = self._schedd.values(lacking, ["ClusterId", "ProcId"], JOBS_AT_ONCE)
            # One that the log reader has yet to see will come as an arrival.
            logged = self._logged([(cluster, proc) for cluster, proc in rows])
            queue.kinds = {job: each.kind for job, each in logged.items()}
        if groups:
            ads = self._schedd.groups(self._ours, GROUPED_BY, 0)
            queue.groups = list(map(_group, ads))
        if wanted := self._samples(queue, desired):
            texts = self._schedd.query_texts(history.these(wanted), [], len(wanted))
            queue.ads = {(int(ad["clusterid"]), int(ad["procid"])): ad for ad in texts}
        return queue

    def _read_troubled(self, queue: Queue, desired: DesiredState, now: float) -> None:
        """The jobs that have failed, and those that run where they should not: one query."""
        tests = [WAITING if desired.advice else "false"]
        tests += [self._undoubted(desired), self._movable(desired, now)]
        if set(tests) == {"false"}:
            return
        columns = [f"({test}) =?= true" for test in (*tests, f"{MOVED} < JobCurrentStartDate")]
        columns += advice.columns(self._naming)
        rows = self._schedd.values(f"{self._ours} && {any_of(tests)}", columns, 0)
        queue.parked, queue.undoubted, movable = [], [], []
        for is_parked, is_undoubted, is_movable, was_moved, *fields in rows:
            run = Failure(*fields)
            queue.parked += [run] * is_parked
            queue.undoubted += [run.id] * is_undoubted
            movable += [(run, was_moved)] * is_movable
        if queue.parked:
            queue.unread = open_jobs.with_unread_stderr(self._client, self._key, now)
        logged = self._logged([run.id for run, _ in movable])
        queue.movable = [
            _running(run, logged.get(run.id, Job("", "")), was) for run, was in movable
        ]

    def _undoubted(self, desired: DesiredState) -> str:
        kept = avoided.fit(desired.avoided).kept if self._gives_second_opinions else []
        kept = [each for each in kept if each.place.host or not each.place.trait]
        # Its own hold may be all that has paused a place.
        blamed = [_around(each) for each in kept if each.state is not State.PAUSED]
        there = [f"{RUNNING} && {self._naming.last.within(map(_around, kept))}"]
        there += [f"JobStatus == {HELD} && {self._naming.last.within(blamed)}"] * bool(blamed)
        return (
            f"{any_of(there)} && ({IN_DOUBT} >= JobCurrentStartDate) =!= true" if kept else "false"
        )

    def _movable(self, desired: DesiredState, now: float) -> str:
        if not (vacating := desired.vacating):
            return "false"
        last, since = self._naming.last, int(max(each.since for each in vacating))
        there = f"{last.within(map(_around, vacating))} || {last.pool} is undefined"
        is_moving = f"{MOVED} >= JobCurrentStartDate && {MOVED} > {int(now) - MOVING_SECONDS}"
        return f"{RUNNING} && JobCurrentStartDate <= {since} && ({there}) && ({is_moving}) =!= true"

    def _samples(self, queue: Queue, desired: DesiredState) -> set[JobId]:
        """A parked job of each kind, and in turn each job that may move or speaks for a group."""
        kinds = {job[:2]: each.kind for each in desired.advice for job in each.jobs}
        parked = {kinds.get(each.id): each.id for each in queue.parked}
        others = [job.id for job in queue.movable]
        others += [g.ids[-1] for g in queue.groups or () if g.is_idle and g.autocluster is not None]
        if len(others) > ADS_AT_ONCE:
            self._turn = (self._turn + ADS_AT_ONCE) % len(others)
            others = (2 * others)[self._turn : self._turn + ADS_AT_ONCE]
        return {*list(parked.values())[:ADS_AT_ONCE], *others}

    def _logged(self, ids: Sequence[JobId]) -> dict[JobId, Job]:
        states = open_jobs.states(self._client, self._key, ids)
        return {job: msgspec.json.decode(state, type=Job) for job, state in states.items()}


def _running(run: Failure, logged: Job, was_moved: bool) -> Running:
    """A watched job's ad may not name its place, nor the log that of a job yet to start."""
    is_logged = logged.started is not None and logged.pool is not None
    pool, host = (logged.pool or "", logged.host) if is_logged else (run.pool, run.host)
    traits = [Trait(SLOT, parent_of(logged.slot)), *logged.traits]
    places = {Place(pool), Place(pool, host), *(Place(pool, host, each) for each in traits)}
    places |= {Place("", None, each) for each in traits}
    return Running(run.id, run.started, places, logged.kind or None, was_moved)


def _around(restriction: Restriction) -> Place:
    """A job's ad names its pool and its host, and no trait."""
    return restriction.place._replace(trait=None)


def _group(ad: Mapping[str, object]) -> Group:
    def number(name: str) -> int | None:
        return value if isinstance(value := ad.get(name), int) else None

    return Group(
        ids=[(int(c), int(p)) for c, p in re.findall(r"(\d+)\.(\d+)", str(ad["JobIds"]))],
        size=number("JobCount") or 0,
        is_idle=number("JobStatus") == IDLE,
        autocluster=number("AutoClusterId"),
        spared=number(SPARED),
        ticket=number(PROBE),
        first_until=number(PROBE_FIRST) or 0,
        kind=kind if isinstance(kind := ad.get(KIND), str) else None,
    )
