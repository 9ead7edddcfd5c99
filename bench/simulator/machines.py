"""The machines: which are bad, which are busy, and pilots that come and go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import replace
from itertools import count, islice
from math import inf

from bench.simulator.scenario import Fault
from bench.simulator.world import Slot, World
from dagwarden.model import EVERYWHERE, Place, Trait

TIME_FACTOR = (2 / 3, 4 / 3)  # on each fault's times, so that no rule's timer is in step with them
PILOT_GAP_SECONDS = (0.0, 60.0)  # from one pilot's retirement to the next one's arrival
HOSTS_TOLD = 8
OLD_CPU, NEW_CPU = Trait("Microarch", "x86_64-v2"), Trait("Microarch", "x86_64-v3")
SYSTEMS = Trait("OpSysAndVer", "AlmaLinux9"), Trait("OpSysAndVer", "Rocky8")


class Machines:
    """Also the collector, as the policy sees it."""

    def __init__(self, world: World) -> None:
        self._scenario = scenario = world.scenario
        self._clock, self._result = world.clock, world.result
        self._random = random = world.random("machines")
        self._pilot_numbers = count(scenario.hosts)
        self._usable: Counter[Fault | None] = Counter()  # slots, by their fault
        self._first_fault: dict[Place, float] = {}
        self.free: list[Slot] = []
        self.pools: dict[str, dict[str, list[Slot]]] = {
            f"pool{number}": {} for number in range(scenario.pools)
        }
        faults = [
            fault.stretched(random.uniform(*TIME_FACTOR))
            for fault in scenario.faults
            for _ in range(fault.pools)
        ]
        self.bad_first = random.sample(list(self.pools), scenario.pools)
        self.faults = dict(zip(self.bad_first, faults, strict=False))
        good = self.bad_first[len(faults) :]
        busy = [*good, *self.faults][: scenario.busy_pools]
        for pool in self.pools:
            self._add_pool(pool, pool in good[:1], pool in busy)

    def hosts(self, pool: str) -> Set[str]:
        return set(islice(self.pools[pool], HOSTS_TOLD))

    def has_pool_besides(self, pools: Set[str]) -> bool:
        return any(hosts and pool not in pools for pool, hosts in self.pools.items())

    def has_slot_besides(self, slots: Set[str], within: Place = EVERYWHERE) -> bool:
        there = (s for s in self.slots(within.pool) if within in (EVERYWHERE, *s.places))
        return any(slot.name not in slots for slot in there)

    def slots(self, pool: str | None = None) -> Iterator[Slot]:
        pools = [self.pools[pool]] if pool else self.pools.values()
        return (slot for hosts in pools for slots in hosts.values() for slot in slots)

    def healthy_slots(self) -> int:
        """A slot that is bad for one kind is healthy for the rest."""
        now = self._clock.now
        return sum(
            slots
            for fault, slots in self._usable.items()
            if fault is None or fault.kind or not fault.is_active(now)
        )

    def has_been_bad(self, place: Place) -> bool:
        return self._first_fault.get(place, inf) <= self._clock.now

    def _add_pool(self, pool: str, is_odd_one: bool, is_busy: bool) -> None:
        scenario, random, fault = self._scenario, self._random, self.faults.get(pool)
        model = Slot(Place(pool), Place(pool), fault, random.uniform(1, scenario.slowest_pool), 0)
        model.has_pool_name = pool not in self.bad_first[: scenario.unnamed_pools]
        if is_odd_one:
            model.slowness *= scenario.one_slow_pool
            model.mass_eviction_seconds = scenario.mass_eviction_seconds
            model.mass_eviction_seconds *= random.uniform(*TIME_FACTOR)
        for number in range(scenario.hosts):
            if fault and (fault.is_one_host or fault.is_one_slot) and number:
                model = replace(model, fault=None)
            # The first pilots are found at any point of their lives.
            self._add_host(model, number, is_busy, life_left=random.random())

    def _add_host(self, model: Slot, number: int, is_busy: bool, life_left: float) -> None:
        scenario, random, name = self._scenario, self._random, f"host{number}"
        host = Place(model.pool.pool, name)
        # By default the negotiator prefers the host with the best benchmark, cycle after cycle.
        rank = random.random() - (scenario.holes_rank_first and model.fault is not None)
        rest = model.fault, model.slowness, rank, model.mass_eviction_seconds
        slots = [Slot(model.pool, host, *rest) for _ in range(scenario.slots)]
        self.pools[host.pool][name] = slots
        # The systems go by turns, so that they are a trait that explains nothing.
        cpu = OLD_CPU if model.fault and model.fault.is_old else NEW_CPU
        traits = cpu, SYSTEMS[(number + list(self.pools).index(host.pool)) % 2]
        for position, slot in enumerate(slots):
            slot.name = f"slot{position}@{name}.{host.pool}"
            if position and slot.fault and slot.fault.is_one_slot:
                slot.fault = None
            slot.has_pool_name, slot.traits = model.has_pool_name, traits
            slot.name_places()
            if slot.fault:
                self._note_fault(slot, slot.fault)
            if slot.fault.is_late if slot.fault else is_busy:
                self._clock.after(random.uniform(*scenario.busy_seconds), self._offer, slot)
            else:
                self._offer(slot)
        if scenario.pilot_seconds:
            seconds = life_left * random.uniform(*scenario.pilot_seconds)
            self._clock.after(seconds, self._retire, model, name)

    def _note_fault(self, slot: Slot, fault: Fault) -> None:
        """To blame a trait is false, unless it is the cause."""
        self._result.bad_slots += 1
        own = [place for place in slot.places if place.pool or place.host or place.trait == OLD_CPU]
        self._first_fault |= dict.fromkeys((slot.pool, slot.host, *own), fault.opens)

    def _offer(self, slot: Slot) -> None:
        self._usable[slot.fault] += 1
        self.free.append(slot)

    def _retire(self, model: Slot, name: str) -> None:
        """Its running jobs may finish."""
        for slot in self.pools[model.pool.pool].pop(name):
            slot.is_retired = True
            self._usable[slot.fault] -= 1
        gap = self._random.uniform(*PILOT_GAP_SECONDS)
        self._clock.after(gap, self._add_host, model, next(self._pilot_numbers), False, 1.0)
