"""The policy of this source tree, under each of its rules."""

from __future__ import annotations

from bench.simulator.scenario import Scenario
from bench.simulator.service import Rule, Service
from dagwarden.policy.policy import Policy
from dagwarden.policy.settings import PolicySettings


class Shipped(Service):
    def make_policy(self, scenario: Scenario) -> Rule:
        return Policy(PolicySettings(vacate_stuck=scenario.vacate_stuck))


class Threshold(Shipped):
    def make_policy(self, scenario: Scenario) -> Rule:
        return Policy(PolicySettings(rule="threshold", vacate_stuck=scenario.vacate_stuck))
