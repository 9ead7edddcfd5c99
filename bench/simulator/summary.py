"""Many runs as a few figures, and those as a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from bench.simulator.run import LIMIT, OURS
from bench.simulator.world import Result

MAX_BLOCKED_PERCENT = 0.5


@dataclass(frozen=True)
class Summary:
    seeds: int
    waste: float
    most_waste: int
    blocked_percent: float
    blocked_after_repair_percent: float
    nodes_lost: float
    exclusions: float
    refunds: float
    deferrals: float
    longest_wait: float
    makespan: float

    @classmethod
    def of(cls, results: Sequence[Result]) -> Summary:
        percent = 100 / sum(each.healthy_seconds for each in results)
        return cls(
            seeds=len(results),
            waste=fmean(each.wasted_attempts for each in results),
            most_waste=max(each.wasted_attempts for each in results),
            blocked_percent=percent * sum(each.blocked_seconds for each in results),
            blocked_after_repair_percent=percent
            * sum(each.blocked_after_repair_seconds for each in results),
            nodes_lost=fmean(each.nodes_lost for each in results),
            exclusions=fmean(each.exclusions for each in results),
            refunds=fmean(each.refunds for each in results),
            deferrals=fmean(each.deferrals for each in results),
            longest_wait=max(each.longest_wait for each in results),
            makespan=fmean(each.makespan for each in results),
        )

    def beats_on_both(self, other: Summary) -> bool:
        return self.waste < other.waste and self.blocked_percent < other.blocked_percent


Summaries = Mapping[str, Mapping[str, Summary]]  # by scenario, then by rule


def table(summaries: Summaries) -> str:
    """Each cell is wasted attempts / healthy slot time lost / nodes lost."""
    rules = list(next(iter(summaries.values())))
    rows = [["scenario", *rules], ["---"] * (len(rules) + 1)]
    for scenario, by_rule in summaries.items():
        rows.append([scenario, *(_cell(by_rule[rule]) for rule in rules)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def details(scenario: str, by_rule: Mapping[str, Summary]) -> str:
    """Our rule's other figures in one scenario, and the targets that it misses there."""
    ours = by_rule[OURS]
    return (
        f"{scenario}: {ours.seeds} seeds; most waste {ours.most_waste}; "
        f"{ours.exclusions:.2f} exclusions; {ours.refunds:.2f} refunds; "
        f"{ours.deferrals:.0f} deferrals; longest wait {ours.longest_wait:.0f} s; "
        f"{ours.blocked_after_repair_percent:.2f}% of slot time lost after a repair; "
        f"ends after {ours.makespan:.0f} s (limit {by_rule[LIMIT].makespan:.0f} s)"
        + "".join(f"\n  MISSED: {miss}" for miss in misses(by_rule))
    )


def misses(by_rule: Mapping[str, Summary]) -> list[str]:
    ours = by_rule[OURS]
    missed = [
        f"{rule} is better on both waste and slot time"
        for rule, summary in by_rule.items()
        if rule != LIMIT and summary.beats_on_both(ours)
    ]
    if ours.nodes_lost:
        missed.append(f"{ours.nodes_lost:.3f} nodes lost")
    if ours.blocked_percent > MAX_BLOCKED_PERCENT:
        missed.append(f"{ours.blocked_percent:.2f}% of healthy slot time lost")
    return missed


def _cell(summary: Summary) -> str:
    figures = map(_short, (summary.waste, summary.blocked_percent, summary.nodes_lost))
    return "{} / {}% / {}".format(*figures)


def _short(figure: float) -> str:
    """Rounded, but never to a 0 that is not one."""
    if figure >= 10 or not figure:
        return f"{figure:,.0f}"
    if figure < 0.01:
        return "<0.01"
    return f"{figure:.1f}" if figure >= 1 else f"{figure:.2f}"
