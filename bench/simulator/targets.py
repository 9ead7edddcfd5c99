"""What our rule should reach. A target that needs a rule which was not run is left out."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from bench.simulator.run import LIMIT, OURS, SPARK
from bench.simulator.scenario import Scenario
from bench.simulator.scenarios import (
    BUSY,
    HANGS,
    HOLES_FIRST,
    OLD_CPUS,
    OUTAGE,
    REFERENCE,
    SECOND_DAG,
    SILENT,
)
from bench.simulator.summary import ByRule, Summary

MAX_PAUSED_PERCENT, MAX_BLOCKED_PERCENT = 0.1, 0.5
MAX_FALSE_RUNS = 0.01
MAX_WASTE_A_SLOT = 1.5
MAX_WASTE = {
    BUSY.name: 20,
    HOLES_FIRST.name: 12,
    OLD_CPUS.name: 9,
    OUTAGE.name: 40,
    REFERENCE.name: 5,
    SECOND_DAG.name: 4,
    SILENT.name: 30,
}


def misses(scenario: Scenario, by_rule: ByRule) -> list[str]:
    if OURS not in by_rule:
        return []
    return [*_own_misses(scenario, by_rule[OURS]), *_misses_beside_others(scenario, by_rule)]


def shortfalls(by_rule: ByRule) -> list[str]:
    """From the ideal, which no rule reaches in every scenario."""
    if OURS not in by_rule:
        return []
    ours = by_rule[OURS]
    found = [
        f"{rule} is better on both waste and slot time"
        for rule, summary in by_rule.items()
        if rule != LIMIT and summary.beats_on_both(ours)
    ]
    if ours.nodes_lost:
        found.append(f"{ours.nodes_lost:.3f} nodes lost")
    if ours.blocked_percent > MAX_BLOCKED_PERCENT:
        found.append(f"{ours.blocked_percent:.2f}% of healthy slot time lost")
    return found


def _own_misses(scenario: Scenario, ours: Summary) -> Iterator[str]:
    if ours.nodes_lost:
        yield f"{ours.nodes_lost:.3f} nodes lost, not 0"
    if ours.nodes_stranded and scenario != HANGS:  # by default no running job is touched
        yield f"{ours.nodes_stranded:.3f} nodes stranded, not 0"
    if not scenario.faults and ours.paused_percent >= MAX_PAUSED_PERCENT:
        yield f"{ours.paused_percent:.2f}% of slot time lost, over {MAX_PAUSED_PERCENT}%"
    if not scenario.faults and ours.false_runs >= MAX_FALSE_RUNS:
        yield f"a false exclusion in {ours.false_runs:.1%} of runs"
    waste = ours.waste - ours.wasted_probes
    if _has_steady_holes(scenario) and waste > MAX_WASTE_A_SLOT * ours.bad_slots:
        yield f"{waste / ours.bad_slots:.1f} attempts for each bad slot, over {MAX_WASTE_A_SLOT}"
    if ours.most_waste > (limit := MAX_WASTE.get(scenario.name, ours.most_waste)):
        yield f"up to {ours.most_waste} attempts wasted, over {limit}"
    if ours.reruns > (allowed := _reruns_allowed(scenario, ours)):
        yield f"{ours.reruns:.1f} reruns, over {allowed:.0f}"


def _reruns_allowed(scenario: Scenario, ours: Summary) -> float:
    """Two for each slot if every node is broken, and one for each broken node if others succeed."""
    if scenario.poisoned_share == 1:
        return 2 * scenario.pools * scenario.hosts * scenario.slots
    return ours.nodes_broken or inf


def _misses_beside_others(scenario: Scenario, by_rule: ByRule) -> Iterator[str]:
    if SPARK in by_rule and _has_steady_holes(scenario):
        ours, spark = by_rule[OURS].waste, by_rule[SPARK].waste
        if ours > spark:
            yield f"{ours:.1f} attempts wasted, over Spark's {spark:.1f}"


def _has_steady_holes(scenario: Scenario) -> bool:
    return bool(scenario.faults) and all(each.fails_every_job_for_good for each in scenario.faults)
