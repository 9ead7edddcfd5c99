"""One scenario, under one rule, with one seed."""

from __future__ import annotations

from bench.simulator.dagman import Dagman
from bench.simulator.guard import Guard
from bench.simulator.machines import Machines
from bench.simulator.repairs import Repairs
from bench.simulator.rivals import AllKnowing, Envoy, Spark, StockRecipe
from bench.simulator.scenario import Scenario
from bench.simulator.schedd import Schedd
from bench.simulator.second_opinion import SecondOpinions
from bench.simulator.service import Service, Threshold
from bench.simulator.world import Result, World

OURS, ALONE, SPARK, LIMIT = "dagwarden", "service down", "Spark", "all-knowing"
RULES: dict[str, type[Guard]] = {
    "none": Guard,
    "stock recipe": StockRecipe,
    "threshold": Threshold,
    "Envoy": Envoy,
    SPARK: Spark,
    ALONE: SecondOpinions,
    OURS: Service,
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
