"""`rule = "threshold"`: so many failed nodes, above a share of a pool's recent results."""

from __future__ import annotations

from dagwarden.model import Attempt, Machines, Outcome, Place
from dagwarden.policy.rule import PATIENCE, Proposal, Review, Rule


class ThresholdRule(Rule):
    @property
    def window_size(self) -> int:
        """Room for the threshold's failures among successes."""
        return max(super().window_size, 4 * self.settings.threshold_failures)

    def review(self, place: Place, now: float, machines: Machines) -> Review:
        if place.host is not None:
            return Review()
        failures, share = self._failures(place)
        nodes = len({failure.node for failure in failures})
        if nodes < self.settings.threshold_failures or not self._is_high(share):
            return Review()
        if not self.may_exclude(place, machines):
            return Review()
        reason = f"{nodes} nodes failed here, in {share:.0%} of its recent attempts."
        numbers = {
            "failed_nodes": nodes,
            "failure_share": round(share, 3),
            "threshold_failures": self.settings.threshold_failures,
            "threshold_share": self.settings.threshold_share,
        }
        return Review(Proposal(place, reason, numbers, failures))

    def may_exclude(self, place: Place, machines: Machines) -> bool:
        closed = {each.pool for each in self.states.restricted if each.host is None}
        closed.add(place.pool)
        has_another = machines.has_pool_besides(closed)
        if has_another is None:
            return any(pool not in closed for pool in self.evidence.pools)
        return has_another

    def exclusion_seconds(self, earlier_exclusions: int, pace: int) -> float:
        return self.settings.exclusion_seconds

    def is_decision_near(self, pool: str, now: float) -> bool:
        failures = self.evidence.window(Place(pool)).failures()
        return bool(failures) and now - failures[0].ended < PATIENCE

    def _failures(self, place: Place) -> tuple[list[Attempt], float]:
        results = self.evidence.window(place).results
        failures = [a for a in reversed(results) if a.outcome is Outcome.FAILURE and self.counts(a)]
        return failures, len(failures) / max(1, len(results))

    def _is_high(self, share: float) -> bool:
        return share > self.settings.threshold_share or share == 1
