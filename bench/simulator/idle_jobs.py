"""The idle jobs, oldest first, in groups that match alike."""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterator
from math import inf

from bench.simulator.clock import Clock
from bench.simulator.guard import Guard
from bench.simulator.world import Job, Slot


class IdleJobs:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._groups: dict[str, list[Job]] = {}  # by kind; none is empty
        self._waited = 0.0
        self._waiting_since = 0.0
        self.count = 0

    @property
    def seconds_waited(self) -> float:
        """The time so far in which any job was idle."""
        return self._waited + (self._clock.now - self._waiting_since if self.count else 0.0)

    def add(self, job: Job) -> None:
        job.idle_since = self._clock.now
        if not self.count:
            self._waiting_since = job.idle_since
        self.count += 1
        group = self._groups.setdefault(job.node.kind, [])
        if job.runs:
            insort(group, job)
        else:
            group.append(job)

    def last_of_first(self, count: int) -> float:
        """The cluster of the last of so many oldest jobs."""
        if count >= self.count:
            return inf
        clusters = sorted(job.cluster for group in self._groups.values() for job in group[:count])
        return clusters[count - 1] if count > 0 else -inf

    def kinds_for(self, slot: Slot) -> Iterator[str]:
        """Of the jobs whose own requirements the slot meets."""
        for kind, group in self._groups.items():
            if group[0].node.pinned_to in (None, slot.pool.pool):
                yield kind

    def take_oldest(self, slot: Slot, guard: Guard, last_cluster: float = inf) -> Job | None:
        best = None
        for kind, group in self._groups.items():
            first = group[0]
            if first.cluster > last_cluster or first.node.pinned_to not in (None, slot.pool.pool):
                continue
            if guard.is_closed(slot, kind) and not guard.spares(first):
                continue
            for job in group:
                if job.cluster > last_cluster:
                    break
                if job.shuns and job.shuns(slot):
                    continue
                if not (job.avoids and self._avoids(job, slot, guard)):
                    best, last_cluster = job, job.cluster
                    break
        return best and self._take(best)

    def take_probe(self, slot: Slot, guard: Guard) -> Job | None:
        """The newest job that has yet to run, and if possible not a retry."""
        for kind in self.kinds_for(slot):
            if guard.wants_probe(slot, kind):
                able = [job for job in self._groups[kind] if not job.runs]
                if able:
                    job = next((job for job in reversed(able) if not job.avoids), able[-1])
                    guard.probed(slot, job)
                    return self._take(job)
        return None

    def _avoids(self, job: Job, slot: Slot, guard: Guard) -> bool:
        is_there = slot.pool in job.avoids or slot.host in job.avoids
        return is_there and self._clock.now < job.avoids_until and not guard.lifts_detour(job)

    def _take(self, job: Job) -> Job:
        group = self._groups[job.node.kind]
        group.remove(job)
        if not group:
            del self._groups[job.node.kind]
        if self.count == 1:
            self._waited = self.seconds_waited
        self.count -= 1
        return job
