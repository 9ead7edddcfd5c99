"""Measures the time from a pool's repair until all its slots are open to all jobs again."""

from __future__ import annotations

from math import inf

from bench.simulator.guard import Guard
from bench.simulator.machines import Machines
from bench.simulator.scenario import COMMON_KIND
from bench.simulator.world import World

LOOK_SECONDS = 1.0


class Repairs:
    """A pool that breaks again first, or a DAG that ends first, counts the time until then."""

    def __init__(self, world: World, machines: Machines, guard: Guard) -> None:
        self._clock, self._result = world.clock, world.result
        self._machines, self._guard = machines, guard
        for pool, fault in machines.faults.items():
            if (first := min(fault.heals, fault.opens + fault.flaps_every)) < inf:
                self._clock.after(first, self._repair, pool)

    def _repair(self, pool: str) -> None:
        self._result.repairs += 1
        flaps_every = self._machines.faults[pool].flaps_every
        self._look(pool, self._clock.now + flaps_every)
        if flaps_every < inf:
            self._clock.after(2 * flaps_every, self._repair, pool)

    def _look(self, pool: str, breaks_again: float) -> None:
        slots = (slots[0] for slots in self._machines.pools[pool].values())
        is_closed = any(self._guard.is_closed(slot, COMMON_KIND) for slot in slots)
        if is_closed and self._clock.now < breaks_again:
            self._result.return_seconds += LOOK_SECONDS
            self._clock.after(LOOK_SECONDS, self._look, pool, breaks_again)
