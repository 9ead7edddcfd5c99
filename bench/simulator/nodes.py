"""A scenario's nodes, and which depend on which."""

from __future__ import annotations

from random import Random

from bench.simulator.scenario import COMMON_KIND, SECOND_KIND, Scenario
from bench.simulator.world import Node

PARENTS = 2


def make_nodes(scenario: Scenario, random: Random) -> list[Node]:
    nodes = [_node(scenario, random, index) for index in range(scenario.nodes)]
    if width := scenario.level_width:
        for index in range(width, len(nodes)):
            level = index - index % width
            for parent in random.sample(nodes[level - width : level], PARENTS):
                parent.children.append(nodes[index])
            nodes[index].parents_left = PARENTS
    for child in nodes[1:] if scenario.has_root else ():
        nodes[0].children.append(child)
        child.parents_left += 1
    return nodes


def _node(scenario: Scenario, random: Random, index: int) -> Node:
    name, seconds = f"node{index}", scenario.job_seconds
    if scenario.job_spread:
        seconds *= random.lognormvariate(0, scenario.job_spread)
    if index in scenario.big_block:
        seconds *= scenario.big_factor
    if random.random() < scenario.pinned_share:
        return Node(name, "pinned", seconds, True, "pool0")
    kind = SECOND_KIND if random.random() < scenario.second_kind_share else COMMON_KIND
    is_broken = random.random() < scenario.poisoned_share or index in scenario.poisoned_block
    return Node(name, name if scenario.has_kind_for_each_node else kind, seconds, is_broken, None)
