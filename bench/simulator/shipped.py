"""The policy of this source tree, under each of its rules."""

from __future__ import annotations

from bench.simulator.scenario import Scenario
from bench.simulator.service import DECIDED_TO_PUSHED, FAILURE_CODE, Rule, Service
from bench.simulator.world import Job
from dagwarden.model import Decisions
from dagwarden.policy.policy import Policy
from dagwarden.policy.settings import PolicySettings


class Shipped(Service):
    def make_policy(self, scenario: Scenario) -> Rule:
        return Policy(PolicySettings(vacate_stuck=scenario.vacate_stuck))

    def parks(self, job: Job) -> bool:
        is_bug = self._bug == (job.node.kind, FAILURE_CODE)
        return not is_bug and super().parks(job)

    def _act_on(self, decided: Decisions, delay: float = DECIDED_TO_PUSHED) -> None:
        self._bug = decided.bug
        super()._act_on(decided, delay)


class Threshold(Shipped):
    def make_policy(self, scenario: Scenario) -> Rule:
        return Policy(PolicySettings(rule="threshold", vacate_stuck=scenario.vacate_stuck))
