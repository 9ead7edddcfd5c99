"""What a simulated run is made of. Times are seconds since the DAG was submitted."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import inf

from dagwarden.model import Place

Span = tuple[float, float]  # drawn from evenly


@dataclass(frozen=True, kw_only=True)
class Fault:
    """What is wrong with some pools, or with the first host of each."""

    pools: int
    is_one_host: bool = False
    share: float = 1.0  # of the jobs that it fails
    opens: float = 0.0
    heals: float = inf
    flaps_every: float = inf
    holds: bool = False  # the job is held and released, and its node's try goes on

    def stretched(self, factor: float) -> Fault:
        times = self.opens * factor, self.heals * factor, self.flaps_every * factor
        return replace(self, opens=times[0], heals=times[1], flaps_every=times[2])

    def is_active(self, now: float) -> bool:
        return self.opens <= now < self.heals and (now - self.opens) // self.flaps_every % 2 == 0


@dataclass(frozen=True, kw_only=True)
class Scenario:
    name: str
    # The machines
    pools: int
    hosts: int  # in each pool
    slots: int  # on each host
    faults: tuple[Fault, ...] = ()
    slowest_pool: float = 1.0  # each pool takes from 1 to this many times as long
    # The DAG, whose nodes are independent
    nodes: int
    retries: int = 3
    job_seconds: float
    job_spread: float = 0.0  # sigma of a log-normal factor
    failure_seconds: Span
    has_kind_for_each_node: bool = False
    # Failures that are no machine's fault
    poisoned_share: float = 0.0  # nodes that always fail
    pinned_share: float = 0.0  # nodes of a broken kind that only the first pool can run
    even_failure_shares: tuple[float, ...] = (0.0,)  # the seeds take these in turn
    outage: Span = (inf, inf)  # every job that starts within it fails
    # The access point
    scan_seconds: float = 5.0
    negotiation_seconds: float
    submits_per_scan: int = 100
    jitter_seconds: float = 0.0  # the most by which load delays a start or an end


@dataclass(slots=True, eq=False)
class Node:
    name: str
    kind: str
    seconds: float
    is_broken: bool
    pinned_to: str | None
    failed_tries: list[Job] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Job:
    """One try of a node."""

    cluster: int
    node: Node
    runs: int = 0
    avoids: tuple[Place, ...] = ()
    avoids_until: float = inf
    was_failed_by_fault: bool = False
    waiting_since: float = inf  # for a decision, on its node's last try

    def __lt__(self, other: Job) -> bool:
        return self.cluster < other.cluster


@dataclass(slots=True, eq=False)
class Slot:
    pool: Place
    host: Place
    fault: Fault | None
    slowness: float

    def is_bad(self, now: float) -> bool:
        return self.fault is not None and self.fault.is_active(now)


@dataclass(slots=True)
class Result:
    wasted_attempts: int = 0  # failed by a bad machine
    attempts: int = 0
    nodes_lost: int = 0  # failed for good, with a retry spent on a bad machine
    nodes_done: int = 0
    refunds: int = 0
    exclusions: int = 0
    deferrals: int = 0  # runs of the POST shim that only asked for a decision again
    longest_wait: float = 0.0  # of a node, for a decision
    healthy_seconds: float = 0.0  # of all slots
    blocked_seconds: float = 0.0  # of healthy slots, kept idle by the rule while jobs waited
    blocked_after_repair_seconds: float = 0.0  # the part of that on slots that had been bad
    makespan: float = 0.0
