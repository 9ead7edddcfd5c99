"""What can be said of a scenario. Times are seconds since the DAG was submitted."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto
from math import inf

Span = tuple[float, float]  # drawn from evenly
COMMON_KIND, SECOND_KIND = "common", "second"


class Effect(Enum):
    """What a bad machine does to a job."""

    FAILS = auto()
    HOLDS_AND_RELEASES = auto()  # on_exit_hold with periodic_release
    HOLDS = auto()  # as for a missing output file
    HANGS = auto()
    EVICTS = auto()
    SILENT = auto()  # it exits with 0, and has done nothing


@dataclass(frozen=True, kw_only=True)
class Fault:
    """What is wrong with some pools, or with the first host or slot of each."""

    pools: int
    is_one_host: bool = False
    is_one_slot: bool = False
    is_old: bool = False  # the bad hosts have an older CPU than all others
    is_late: bool = False  # other users hold the bad slots at first, as in `busy_seconds`
    effect: Effect = Effect.FAILS
    share: float = 1.0  # of the jobs that it hits
    kind: str | None = None  # the only one that it hits
    opens: float = 0.0
    heals: float = inf
    flaps_every: float = inf
    is_punctual: bool = False  # else each pool keeps its own time

    def stretched(self, factor: float) -> Fault:
        factor = 1.0 if self.is_punctual else factor
        times = self.opens * factor, self.heals * factor, self.flaps_every * factor
        return replace(self, opens=times[0], heals=times[1], flaps_every=times[2])

    def is_active(self, now: float) -> bool:
        return self.opens <= now < self.heals and (now - self.opens) // self.flaps_every % 2 == 0

    @property
    def fails_every_job_for_good(self) -> bool:
        is_failure = self.effect not in (Effect.HANGS, Effect.EVICTS, Effect.SILENT)
        is_total = self.share == 1 and self.kind is None
        return is_failure and is_total and self.heals == self.flaps_every == inf


@dataclass(frozen=True, kw_only=True)
class Scenario:
    name: str
    # The machines
    pools: int
    hosts: int  # in each pool
    slots: int  # on each host
    faults: tuple[Fault, ...] = ()
    slowest_pool: float = 1.0  # each pool takes from 1 to this many times as long
    one_slow_pool: float = 1.0  # one good pool takes this many times as long
    busy_pools: int = 0  # whose sound slots other users hold at first; the good pools first
    busy_seconds: Span = (0.0, 0.0)  # for each such slot
    pilot_seconds: Span | None = None  # a host takes jobs for so long, and then a new one comes
    unnamed_pools: int = 0  # whose machines lack the pool attribute; the bad ones first
    holes_rank_first: bool = False  # in the negotiator's order
    # The DAG
    nodes: int
    level_width: int | None = None  # each node has two parents in the level before its own
    has_root: bool = False  # all other nodes are the children of the first
    retries: int = 3
    job_seconds: float
    job_spread: float = 0.0  # sigma of a log-normal factor
    failure_seconds: Span
    has_kind_for_each_node: bool = False
    second_kind_share: float = 0.0
    big_block: range = range(0)  # nodes that take `big_factor` times as long, anywhere
    big_factor: float = 1.0
    requeues: int = 0  # a job saves its work and asks to run again so many times
    # Failures and evictions that are no machine's fault
    poisoned_share: float = 0.0  # nodes that always fail
    poisoned_block: range = range(0)  # more of them, by their place in the DAG
    pinned_share: float = 0.0  # nodes of a broken kind that only the first pool can run
    even_failure_shares: tuple[float, ...] = (0.0,)  # the seeds take these in turn
    outage: Span = (inf, inf)  # every job that starts within it fails
    preemption_seconds: float = inf  # the mean time until a running job is evicted
    mass_eviction_seconds: float = inf  # one good pool evicts all its jobs about so often
    # The access point
    scan_seconds: float = 5.0
    negotiation_seconds: float
    offers: int | None = 20  # jobs in each cycle: MAX_CONCURRENT_UPLOADS_PER_USER
    first_offers: int | None = None  # the first cycle comes when only so many have been submitted
    submits_per_scan: int = 100
    jitter_seconds: float = 0.0  # the most by which load delays a start or an end
    # What dagwarden is told
    forewarned_pools: int = 0  # that another DAG has lately excluded, the bad ones first
    vacate_stuck: bool = False
