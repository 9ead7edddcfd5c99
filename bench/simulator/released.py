"""The last release's policy inside today's service, so that only the rule differs."""

from __future__ import annotations

from typing import Any

from bench.simulator.history import released_module
from bench.simulator.scenario import Scenario
from bench.simulator.service import Rule, Service
from dagwarden.model import (
    Attempt,
    DecidedTry,
    Decision,
    Decisions,
    Ending,
    Machines,
    Place,
    Restriction,
    RetryDecision,
    State,
    TryId,
    try_id,
)

IDLE_SECONDS = 1.0  # its service asked after each event, and otherwise this often
RUNS = 1 << 20  # more than any job has


class Released(Service):
    def make_policy(self, scenario: Scenario) -> Rule:
        return ReleasedPolicy()


class ReleasedPolicy:
    """It decides only clusters that have exited, so each run is shown as a cluster of its own.

    A hold stays a hold, which it never refunds.
    """

    def __init__(self) -> None:
        model = released_module("model")
        settings = released_module("policy.settings").PolicySettings()
        self._judge = released_module("policy.judge").Judge(settings)
        self._attempt = model.Attempt
        self._outcomes = {each.value: each for each in model.Outcome}
        self._endings = {each.value: each for each in model.Ending}
        self._endings[Ending.REQUEUE] = model.Ending.EXIT
        self._last_runs: dict[int, int] = {}
        self._its_restrictions: tuple[Any, ...] = ()
        self._quiet = Decisions()
        self.next_review = 0.0

    def observe(self, attempt: Attempt) -> None:
        cluster, proc, run = attempt.id
        self._last_runs[cluster] = run
        how = self._outcomes[attempt.outcome], self._endings[attempt.ending], attempt.code
        self._judge.observe(self._attempt(cluster * RUNS + run, proc, 1, *attempt[3:9], *how))
        self.next_review = 0.0

    def observe_retry(self, cluster: int) -> None:
        self._judge.observe_retry(cluster * RUNS + self._last_runs[cluster])

    def forewarn(self, place: Place, now: float) -> None:
        """Its DAGs shared nothing."""

    def wants_review(self, now: float) -> bool:
        return True

    def decide(self, now: float, machines: Machines, *, has_idle_jobs: bool) -> Decisions:
        self.next_review = now + IDLE_SECONDS
        verdict = self._judge.decide(now, machines)
        if verdict.restrictions is not self._its_restrictions:
            self._its_restrictions = verdict.restrictions
            self._quiet = Decisions(tuple(map(_restriction, verdict.restrictions)))
        if not (verdict.decisions or verdict.rulings or verdict.detours):
            return self._quiet
        retries: dict[TryId, DecidedTry] = {
            try_id(number // RUNS, 0, number % RUNS): DecidedTry(RetryDecision(ruling), pool)
            for number, (ruling, pool) in verdict.rulings.items()
        }
        decisions = tuple(map(_decision, verdict.decisions))
        return Decisions(self._quiet.restrictions, decisions, retries, verdict.detours)


def _restriction(its: Any) -> Restriction:
    place, state = Place(*its.place), State(its.state)
    return Restriction(place, state, its.since, its.until, its.reason, its.probes)


def _decision(its: Any) -> Decision:
    return Decision(its.time, Place(*its.place), State(its.state), its.until, its.reason)
