"""The rules that ours is measured against, each with its documented defaults."""

from __future__ import annotations

from collections import Counter, defaultdict
from statistics import fmean, pstdev

from bench.simulator.guard import PUSH_SECONDS, Guard, JobControl
from bench.simulator.machines import Machines
from bench.simulator.world import End, Job, Run, Slot, World
from dagwarden.model import Place


class StockRecipe(Guard):
    """max_retries = 3, and a job avoids the last three pools that it ran on."""

    in_job_retries = 3

    def started(self, run: Run) -> None:
        if run.job.node.pinned_to is None:
            run.job.avoids = (*run.job.avoids[-2:], run.slot.pool)


class AllKnowing(Guard):
    """The limit: no job goes to a slot while it is bad."""

    def is_closed(self, slot: Slot, kind: str) -> bool:
        return slot.is_bad(self.clock.now, kind)


class Envoy(Guard):
    """Envoy's outlier detection, with a pool for an upstream host."""

    FAILURES_IN_A_ROW = 5
    SWEEP_SECONDS = 10.0
    BASE_SECONDS = 30.0
    MAX_SECONDS = 300.0
    MAX_EJECTED_SHARE = 0.1
    MIN_POOLS = 5
    MIN_VOLUME = 100
    SIGMAS = 1.9

    def __init__(self, world: World, machines: Machines, jobs: JobControl) -> None:
        super().__init__(world, machines, jobs)
        self._in_a_row: Counter[Place] = Counter()
        self._multiplier: Counter[Place] = Counter()
        self._outcomes: defaultdict[Place, list[bool]] = defaultdict(list)
        self._ejected: dict[Place, tuple[float, float]] = {}
        self.clock.after(self.SWEEP_SECONDS, self._sweep)

    def is_closed(self, slot: Slot, kind: str) -> bool:
        ejection = self._ejected.get(slot.pool)
        return ejection is not None and self.clock.now >= ejection[0]

    def ended(self, run: Run) -> None:
        pool, has_failed = run.slot.pool, run.has_failed
        if pool not in self._ejected and run.end is not End.EVICTION:
            self._outcomes[pool].append(not has_failed)
            self._in_a_row[pool] = self._in_a_row[pool] + 1 if has_failed else 0
            if self._in_a_row[pool] >= self.FAILURES_IN_A_ROW:
                self._eject(pool)

    def _eject(self, pool: Place) -> None:
        self._in_a_row[pool] = 0
        is_full = len(self._ejected) >= self.MAX_EJECTED_SHARE * len(self.machines.pools)
        if is_full or pool in self._ejected:
            return
        if self.BASE_SECONDS * self._multiplier[pool] < self.MAX_SECONDS:
            self._multiplier[pool] += 1
        begins = self.clock.now + PUSH_SECONDS
        self._ejected[pool] = begins, begins + self.BASE_SECONDS * self._multiplier[pool]
        self.count_exclusion(pool)

    def _sweep(self) -> None:
        for pool in self._multiplier:
            if pool not in self._ejected and self._multiplier[pool]:
                self._multiplier[pool] -= 1
        self._ejected = {p: span for p, span in self._ejected.items() if span[1] > self.clock.now}
        rates = {p: fmean(ran) for p, ran in self._outcomes.items() if len(ran) >= self.MIN_VOLUME}
        if len(rates) >= self.MIN_POOLS:
            floor = fmean(rates.values()) - self.SIGMAS * pstdev(rates.values())
            for pool in [pool for pool, rate in rates.items() if rate < floor]:
                self._eject(pool)
        self._outcomes.clear()
        self.clock.after(self.SWEEP_SECONDS, self._sweep)


class Spark(Guard):
    """Spark's excludeOnFailure: a host for an executor, a pool for a node, a kind for a stage.

    Its application-wide exclusions begin only when a stage has succeeded, which here is the end.
    Where Spark would abort a stage that has nowhere left to run, this lets the stage run anywhere.
    """

    NODES_FOR_A_HOST = 2
    HOSTS_FOR_A_POOL = 2
    TIMEOUT_SECONDS = 3600.0
    AVOID_SECONDS = 120.0  # its patience with a task that nothing can run

    def __init__(self, world: World, machines: Machines, jobs: JobControl) -> None:
        super().__init__(world, machines, jobs)
        self._hosts_in_a_pool = world.scenario.hosts
        self._failed: defaultdict[tuple[str, Place], set[str]] = defaultdict(set)
        self._excluded: defaultdict[str, dict[Place, float]] = defaultdict(dict)  # since when
        self._closed_pools: defaultdict[str, set[str]] = defaultdict(set)
        self._failed_on: defaultdict[str, list[Place]] = defaultdict(list)

    def is_closed(self, slot: Slot, kind: str) -> bool:
        excluded = self._excluded.get(kind)
        if not excluded or len(self._closed_pools[kind]) == len(self.machines.pools):
            return False
        now = self.clock.now
        return now >= excluded.get(slot.pool, now + 1) or now >= excluded.get(slot.host, now + 1)

    def submitted(self, job: Job) -> None:
        hosts = self._failed_on.get(job.node.name)
        if hosts and job.node.pinned_to is None:
            counts = Counter(host.pool for host in hosts)
            job.avoids = (*hosts, *(Place(pool) for pool in counts if counts[pool] >= 2))
            job.avoids_until = self.clock.now + self.AVOID_SECONDS

    def ended(self, run: Run) -> None:
        if not run.has_failed:
            return
        slot, job = run.slot, run.job
        kind, pool = job.node.kind, slot.pool.pool
        self._failed_on[job.node.name].append(slot.host)
        self.submitted(job)
        nodes = self._failed[kind, slot.host]
        nodes.add(job.node.name)
        if len(nodes) >= self.NODES_FOR_A_HOST and slot.host not in self._excluded[kind]:
            self._exclude(kind, slot.host)
            hosts = sum(place.pool == pool for place in self._excluded[kind] if place.host)
            is_enough = hosts >= min(self.HOSTS_FOR_A_POOL, self._hosts_in_a_pool)
            if is_enough and slot.pool not in self._excluded[kind]:
                self._exclude(kind, slot.pool)

    def _exclude(self, kind: str, place: Place) -> None:
        self._excluded[kind][place] = self.clock.now + PUSH_SECONDS
        if place.host is None:
            self._closed_pools[kind].add(place.pool)
        self.count_exclusion(place)
        self.clock.after(self.TIMEOUT_SECONDS, self._readmit, kind, place)

    def _readmit(self, kind: str, place: Place) -> None:
        del self._excluded[kind][place]
        self._failed.pop((kind, place), None)
        if place.host is None:
            self._closed_pools[kind].discard(place.pool)
