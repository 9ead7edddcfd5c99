"""Many runs as a few figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from bench.simulator.world import Result


@dataclass(frozen=True)
class Summary:
    """Means, unless named otherwise."""

    seeds: int
    waste: float
    most_waste: int
    wasted_probes: float
    wasted_hours: float
    bad_slots: float
    attempts: float
    blocked_percent: float
    outage_percent: float  # a part of that
    rerun_percent: float
    nodes_lost: float
    nodes_stranded: float
    nodes_broken: float
    exclusions: float
    false_exclusions: float
    false_runs: float  # the share of runs with any false exclusion
    moves: float
    pauses: float
    reruns: float
    refunds: float
    false_refunds: float
    return_seconds: float  # for each repair
    makespan: float

    @classmethod
    def of(cls, results: Sequence[Result]) -> Summary:
        healthy_seconds = sum(each.healthy_seconds for each in results) or 1.0
        repairs = sum(each.repairs for each in results) or 1
        return cls(
            seeds=len(results),
            waste=fmean(each.wasted_attempts for each in results),
            most_waste=max(each.wasted_attempts for each in results),
            wasted_probes=fmean(each.wasted_probes for each in results),
            wasted_hours=fmean(each.wasted_seconds for each in results) / 3600,
            bad_slots=fmean(each.bad_slots for each in results),
            outage_percent=100 * sum(each.outage_seconds for each in results) / healthy_seconds,
            rerun_percent=100 * sum(each.rerun_seconds for each in results) / healthy_seconds,
            false_runs=fmean(each.false_exclusions > 0 for each in results),
            moves=fmean(each.moves for each in results),
            attempts=fmean(each.attempts for each in results),
            blocked_percent=100 * sum(each.blocked_seconds for each in results) / healthy_seconds,
            nodes_lost=fmean(each.nodes_lost for each in results),
            nodes_stranded=fmean(each.nodes_stranded for each in results),
            nodes_broken=fmean(each.nodes_broken for each in results),
            exclusions=fmean(each.exclusions for each in results),
            false_exclusions=fmean(each.false_exclusions for each in results),
            pauses=fmean(each.pauses for each in results),
            reruns=fmean(each.reruns for each in results),
            refunds=fmean(each.refunds for each in results),
            false_refunds=fmean(each.false_refunds for each in results),
            return_seconds=sum(each.return_seconds for each in results) / repairs,
            makespan=fmean(each.makespan for each in results),
        )

    @property
    def paused_percent(self) -> float:
        return self.blocked_percent - self.outage_percent

    def beats_on_both(self, other: Summary) -> bool:
        return self.waste < other.waste and self.blocked_percent < other.blocked_percent


ByRule = Mapping[str, Summary]
Summaries = Mapping[str, ByRule]  # by scenario
