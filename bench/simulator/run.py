"""One scenario, under one rule, with one seed."""

from __future__ import annotations

from random import Random

from bench.simulator.clock import Clock
from bench.simulator.dagman import Dagman
from bench.simulator.guard import Guard
from bench.simulator.rivals import AllKnowing, Envoy, Spark, StockRecipe
from bench.simulator.schedd import Schedd
from bench.simulator.shipped import Shipped, Threshold
from bench.simulator.world import Result, Scenario, Slot
from dagwarden.model import Place

TIME_FACTOR = (2 / 3, 4 / 3)  # on each fault's times, so that no rule's timer is in step with them
OURS = "dagwarden"
LIMIT = "all-knowing"
RULES: dict[str, type[Guard]] = {
    "none": Guard,
    "stock recipe": StockRecipe,
    "threshold": Threshold,
    "Envoy": Envoy,
    "Spark": Spark,
    OURS: Shipped,
    LIMIT: AllKnowing,
}


def simulate(scenario: Scenario, rule: type[Guard], seed: int) -> Result:
    random, clock, result = Random(seed), Clock(), Result()
    slots = _slots(scenario, random)
    guard = rule(clock, slots, result)
    shares = scenario.even_failure_shares
    schedd = Schedd(scenario, random, slots, guard, result, shares[seed % len(shares)])
    Dagman(scenario, random, schedd, guard, result)
    clock.run()
    return result


def _slots(scenario: Scenario, random: Random) -> list[Slot]:
    faults = [
        fault.stretched(random.uniform(*TIME_FACTOR))
        for fault in scenario.faults
        for _ in range(fault.pools)
    ]
    fault_of = dict(zip(random.sample(range(scenario.pools), len(faults)), faults, strict=True))
    slots = []
    for number in range(scenario.pools):
        pool, fault = Place(f"pool{number}"), fault_of.get(number)
        slowness = random.uniform(1, scenario.slowest_pool)
        for index in range(scenario.hosts):
            host = Place(pool.pool, f"host{index}")
            is_spared = fault is not None and fault.is_one_host and index > 0
            slots += [
                Slot(pool, host, None if is_spared else fault, slowness)
                for _ in range(scenario.slots)
            ]
    return slots
