"""How long an attempt runs, and how it ends."""

from __future__ import annotations

from math import inf

from bench.simulator.scenario import Effect
from bench.simulator.world import End, Job, Run, Slot, World

_ENDS = {
    Effect.FAILS: End.FAILURE,
    Effect.HOLDS_AND_RELEASES: End.HOLD,
    Effect.HOLDS: End.HOLD,
    Effect.HANGS: End.EVICTION,  # if ever
    Effect.SILENT: End.SUCCESS,
    Effect.EVICTS: End.EVICTION,
}


class Fate:
    def __init__(self, world: World) -> None:
        self._scenario = world.scenario
        self._random = world.random("fate")
        shares = world.scenario.even_failure_shares
        self._even_failure_share = shares[world.seed % len(shares)]

    def run(self, slot: Slot, job: Job, now: float) -> Run:
        fault = slot.fault
        if fault and slot.is_bad(now, job.node.kind) and self._random.random() < fault.share:
            seconds = inf if fault.effect is Effect.HANGS else self._failure_seconds()
            return Run(job, job.runs, slot, now, seconds * slot.slowness, _ENDS[fault.effect], True)
        if self._scenario.outage[0] <= now < self._scenario.outage[1]:
            seconds = self._failure_seconds() * slot.slowness
            return Run(job, job.runs, slot, now, seconds, End.FAILURE, not job.node.is_broken)
        seconds, end = self._on_good_machine(job)
        seconds *= slot.slowness
        if (evicted := self._seconds_to_eviction(slot, now)) < seconds:
            seconds, end = evicted, End.EVICTION
        return Run(job, job.runs, slot, now, seconds, end, False)

    def _on_good_machine(self, job: Job) -> tuple[float, End]:
        scenario, random = self._scenario, self._random
        if job.node.is_broken:
            return self._failure_seconds(), End.FAILURE
        seconds = job.node.seconds / (scenario.requeues + 1)
        if random.random() >= self._even_failure_share:
            return seconds, End.OWN_REQUEUE if job.requeues < scenario.requeues else End.SUCCESS
        if random.random() < 0.5:  # half of a job's own failures come at once, half at any time
            return self._failure_seconds(), End.FAILURE
        return seconds * random.random(), End.FAILURE

    def _failure_seconds(self) -> float:
        return self._random.uniform(*self._scenario.failure_seconds)

    def _seconds_to_eviction(self, slot: Slot, now: float) -> float:
        period, mean = slot.mass_eviction_seconds, self._scenario.preemption_seconds
        seconds = period - now % period
        return seconds if mean == inf else min(seconds, self._random.expovariate(1 / mean))
