"""`python -m bench.simulator.check` runs three scenarios on a real pool, and in the model."""

from __future__ import annotations

from bench import real_runs
from bench.simulator.run import OURS, RULES, simulate
from bench.simulator.scenario import Scenario
from bench.simulator.scenarios import BUG, MOSTLY_BAD, SMALL
from bench.simulator.summary import Summary

SEEDS = range(1000, 1010)


def real(scenario: Scenario) -> str:
    is_bug = scenario.poisoned_share == 1
    bad = scenario.pools if is_bug else sum(fault.pools for fault in scenario.faults)
    run = real_runs.run(
        "submit",
        nodes=scenario.nodes,
        retries=scenario.retries or None,
        seconds=scenario.job_seconds,
        bad_pools=[f"pool{number}" for number in range(bad)],
    )
    return _cell(scenario.nodes - run.lost, run.wasted, run.seconds)


def modelled(scenario: Scenario) -> str:
    results = [simulate(scenario, RULES[OURS], seed) for seed in SEEDS]
    done, mean = sum(each.nodes_done for each in results) / len(results), Summary.of(results)
    return _cell(done, mean.attempts - done, mean.makespan)


def _cell(done: float, failed_runs: float, seconds: float) -> str:
    return f"{done:.0f} done, {failed_runs:.0f} failed runs, {seconds:.0f} s"


if __name__ == "__main__":
    print("| scenario | real | model |\n| --- | --- | --- |")
    for each in (SMALL, MOSTLY_BAD, BUG):
        print(f"| {each.name} | {real(each)} | {modelled(each)} |", flush=True)
