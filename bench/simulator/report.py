"""The figures as text."""

from __future__ import annotations

from bench.simulator.run import OURS
from bench.simulator.scenario import Scenario
from bench.simulator.summary import ByRule, Summaries, Summary
from bench.simulator.targets import misses, shortfalls

# A figure, its title in a table, and its label in a line.
FIGURES = (
    ("waste", "wasted", "waste"),
    ("most_waste", "most wasted", "most"),
    ("wasted_probes", "of those, probes", "probes"),
    ("bad_slots", "bad slots", "bad-slots"),
    ("nodes_lost", "nodes lost", "lost"),
    ("nodes_stranded", "stranded", "stranded"),
    ("nodes_broken", "broken nodes", "broken"),
    ("reruns", "reruns", "reruns"),
    ("rerun_percent", "slot time of reruns, %", "rerun%"),
    ("false_refunds", "false refunds", "false-refunds"),
    ("false_exclusions", "healthy places excluded", "false-excl"),
    ("pauses", "pauses", "pauses"),
    ("blocked_percent", "slot time lost, %", "slot%"),
    ("outage_percent", "of that, in outages", "outage%"),
    ("moves", "jobs moved", "moves"),
    ("return_seconds", "repair to return, s", "return"),
    ("makespan", "makespan, s", "span"),
)


def table(summaries: Summaries) -> str:
    """Each cell is wasted attempts / healthy slot time lost / nodes lost, + nodes stranded."""
    rules = list(next(iter(summaries.values())))
    rows = [[name, *(_cell(by_rule[r]) for r in rules)] for name, by_rule in summaries.items()]
    return _markdown(["scenario", *rules], rows)


def our_table(summaries: Summaries) -> str:
    """All the figures of our rule."""
    rows = [
        [name, *(_short(getattr(by_rule[OURS], figure)) for figure, _, _ in FIGURES)]
        for name, by_rule in summaries.items()
    ]
    return _markdown(["scenario", *(title for _, title, _ in FIGURES)], rows)


def compared_rules(by_rule: ByRule) -> list[str]:
    return [OURS] if OURS in by_rule else list(by_rule)


def line(scenario: Scenario, by_rule: ByRule) -> str:
    """It leaves out the figures that are 0 for all."""
    figures = ((label, _figures(by_rule, figure)) for figure, _, label in FIGURES)
    parts = [f"{label} {'/'.join(each)}" for label, each in figures if set(each) != {"0"}]
    missed = [f"MISSED: {miss}" for miss in misses(scenario, by_rule)]
    seeds = next(iter(by_rule.values())).seeds
    return f"{scenario.name} ({seeds} seeds): {'  '.join(parts + missed)}"


def details(scenario: Scenario, by_rule: ByRule) -> str:
    lines = [line(scenario, by_rule).replace("  MISSED", "\n  MISSED")]
    if ours := by_rule.get(OURS):
        lines.append(f"  {ours.exclusions:.2f} exclusions, {ours.refunds:.2f} refunds")
    return "\n".join(lines + [f"  note: {each}" for each in shortfalls(by_rule)])


def _figures(by_rule: ByRule, figure: str) -> list[str]:
    return [_short(getattr(by_rule[rule], figure)) for rule in compared_rules(by_rule)]


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _cell(summary: Summary) -> str:
    figures = map(_short, (summary.waste, summary.blocked_percent, summary.nodes_lost))
    stranded = f" + {_short(summary.nodes_stranded)}" if summary.nodes_stranded else ""
    return "{} / {}% / {}".format(*figures) + stranded


def _short(figure: float) -> str:
    """Rounded, but never to a 0 that is not one."""
    if figure >= 10 or not figure or isinstance(figure, int):
        return f"{figure:,.0f}"
    if figure < 0.01:
        return "<0.01"
    return f"{figure:.1f}" if figure >= 1 else f"{figure:.2f}"
