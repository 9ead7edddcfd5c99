"""What our rule should reach. A target that needs a rule which was not run is left out."""

from __future__ import annotations

from collections.abc import Iterator

from bench.simulator.run import LIMIT, OURS, RELEASED, SPARK
from bench.simulator.scenario import Scenario
from bench.simulator.scenarios import BUSY, HANGS, HARD, HOLES_FIRST, REFERENCE, SECOND_DAG
from bench.simulator.summary import ByRule, Summary

MAX_BLOCKED_PERCENT = 0.5
MAX_TIMES_SPARK = 2.0
MAX_WASTE = {BUSY.name: 20, HOLES_FIRST.name: 12, REFERENCE.name: 12, SECOND_DAG.name: 4}
NO_WORSE_THAN_RELEASED = {
    "nodes_lost": "nodes lost",
    "nodes_stranded": "nodes stranded",
    "false_refunds": "false refunds",
    "return_seconds": "s from a repair to the pool's return",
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
    if scenario in HARD and ours.nodes_lost:
        yield f"{ours.nodes_lost:.3f} nodes lost, not 0"
    if ours.nodes_stranded and scenario != HANGS:  # by default no running job is touched
        yield f"{ours.nodes_stranded:.3f} nodes stranded, not 0"
    if not scenario.faults and ours.blocked_percent > MAX_BLOCKED_PERCENT:
        yield f"{ours.blocked_percent:.2f}% of slot time lost, over {MAX_BLOCKED_PERCENT}%"
    if ours.most_waste > (limit := MAX_WASTE.get(scenario.name, ours.most_waste)):
        yield f"up to {ours.most_waste} attempts wasted, over {limit}"


def _misses_beside_others(scenario: Scenario, by_rule: ByRule) -> Iterator[str]:
    ours = by_rule[OURS]
    for figure, words in NO_WORSE_THAN_RELEASED.items() if RELEASED in by_rule else ():
        our, their = getattr(ours, figure), getattr(by_rule[RELEASED], figure)
        if our > their:
            yield f"{our:.3f} {words}, over the released rule's {their:.3f}"
    faults = scenario.faults
    if SPARK in by_rule and faults and all(fault.fails_every_job_for_good for fault in faults):
        spark = by_rule[SPARK].waste
        if ours.waste > MAX_TIMES_SPARK * spark:
            yield f"{ours.waste:.1f} attempts wasted, over twice Spark's {spark:.1f}"
