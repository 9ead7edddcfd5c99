"""One scenario, under one rule, with one seed."""

from __future__ import annotations

from bench.simulator.dagman import Dagman
from bench.simulator.guard import Guard
from bench.simulator.machines import Machines
from bench.simulator.released import Released
from bench.simulator.repairs import Repairs
from bench.simulator.rivals import AllKnowing, Envoy, Spark, StockRecipe
from bench.simulator.scenario import Scenario
from bench.simulator.schedd import Schedd
from bench.simulator.shipped import Shipped, Threshold
from bench.simulator.world import Result, World

OURS, RELEASED, SPARK, LIMIT = "dagwarden", "released", "Spark", "all-knowing"
RULES: dict[str, type[Guard]] = {
    "none": Guard,
    "stock recipe": StockRecipe,
    "threshold": Threshold,
    "Envoy": Envoy,
    SPARK: Spark,
    RELEASED: Released,
    OURS: Shipped,
    LIMIT: AllKnowing,
}


def simulate(scenario: Scenario, rule: type[Guard], seed: int) -> Result:
    world = World(scenario, seed)
    machines = Machines(world)
    schedd = Schedd(world, machines, rule)
    Repairs(world, machines, schedd.guard)
    Dagman(world, schedd)
    world.clock.run()
    return world.result
