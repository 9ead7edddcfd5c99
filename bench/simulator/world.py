"""What a simulated run is made of. Times are seconds since the DAG was submitted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf
from random import Random

from bench.simulator.clock import Clock
from bench.simulator.scenario import Fault, Scenario
from dagwarden.model import Attempt, Place, Trait
from dagwarden.policy.places import places_of


@dataclass(slots=True, eq=False)
class Node:
    name: str
    kind: str
    seconds: float
    is_broken: bool
    pinned_to: str | None
    children: list[Node] = field(default_factory=list)
    parents_left: int = 0
    failed_tries: int = 0
    has_lost_a_try: bool = False
    is_futile: bool = False


@dataclass(slots=True, eq=False)
class Job:
    """One try of a node."""

    cluster: int
    node: Node
    runs: int = 0
    failures: int = 0
    requeues: int = 0
    was_moved: bool = False
    idle_since: float = 0.0
    avoids: tuple[Place, ...] = ()
    avoids_until: float = inf
    shuns: Callable[[Slot], bool] | None = None  # while it is parked

    def __lt__(self, other: Job) -> bool:
        return self.cluster < other.cluster


@dataclass(slots=True, eq=False)
class Slot:
    pool: Place
    host: Place
    fault: Fault | None
    slowness: float
    rank: float  # the negotiator fills the lowest first
    mass_eviction_seconds: float = inf
    name: str = ""
    is_retired: bool = False
    has_pool_name: bool = True
    traits: tuple[Trait, ...] = ()
    places: tuple[Place, ...] = ()  # as dagwarden names them

    @property
    def site(self) -> Place:
        return self.pool if self.has_pool_name else self.host

    def attempt(self, cluster: int, run: int, node: str, kind: str, started: float) -> Attempt:
        pool, host = self.pool.pool, self.host.host or ""
        names = node, kind, pool if self.has_pool_name else None
        host = host if self.has_pool_name else f"{host}.{pool}"
        return Attempt(cluster, 0, run, *names, host, started, slot=self.name, traits=self.traits)

    def name_places(self) -> None:
        self.places = places_of(self.attempt(0, 0, "", "", 0.0))

    def is_bad(self, now: float, kind: str | None = None) -> bool:
        """For jobs of this kind; with none, for all jobs."""
        fault = self.fault
        return fault is not None and fault.kind in (None, kind) and fault.is_active(now)


class End(Enum):
    SUCCESS = auto()
    FAILURE = auto()
    HOLD = auto()
    EVICTION = auto()
    OWN_REQUEUE = auto()


@dataclass(slots=True, eq=False)
class Run:
    """One attempt, with the truth about it."""

    job: Job
    number: int
    slot: Slot
    started: float
    seconds: float  # infinite if it hangs
    end: End
    is_wasted: bool  # a bad machine, or an outage, is the cause of its end
    is_last: bool = False  # its job has left the queue

    @property
    def has_failed(self) -> bool:
        return self.end is End.FAILURE or self.end is End.HOLD


@dataclass(slots=True)
class Result:
    wasted_attempts: int = 0  # failed, held, hung, evicted or skipped by a bad machine
    wasted_probes: int = 0  # of those
    wasted_seconds: float = 0.0  # of those that ended
    bad_slots: int = 0  # that the DAG could have had
    moves: int = 0  # of running jobs
    attempts: int = 0
    nodes_lost: int = 0  # failed for good with a retry spent on a bad machine, or below such a node
    nodes_stranded: int = 0  # unfinished in a run that could never end
    nodes_done: int = 0
    nodes_broken: int = 0
    reruns: int = 0  # that a job gave itself, after a failure that no bad machine caused
    rerun_seconds: float = 0.0  # of those that failed too, and so gained nothing
    refunds: int = 0
    false_refunds: int = 0  # of failures that no bad machine caused
    exclusions: int = 0
    false_exclusions: int = 0  # of places in which no machine had been bad
    pauses: int = 0
    healthy_seconds: float = 0.0  # of all slots that the DAG could have had
    blocked_seconds: float = 0.0  # of healthy slots, kept idle by the rule while jobs waited
    outage_seconds: float = 0.0  # of those, while jobs waited for an outage to end
    repairs: int = 0
    return_seconds: float = 0.0  # from each repair until its pool was open again, in all
    makespan: float = 0.0  # until the last node that ended


@dataclass(frozen=True, slots=True)
class World:
    scenario: Scenario
    seed: int
    clock: Clock = field(default_factory=Clock)
    result: Result = field(default_factory=Result)

    def random(self, purpose: str) -> Random:
        """A stream for each purpose, so that all rules meet the same machines and nodes."""
        return Random(f"{purpose} {self.seed}")
