"""The circuit breaker: how a place goes from one state to the next.

healthy --proposal--> excluded --time--> probation --probes pass--> healthy
healthy --tentative proposal--> probation --a probe fails--> excluded, for longer
excluded or probation --the jobs that it was compared with fail too--> healthy
"""

from __future__ import annotations

from dataclasses import replace
from math import nextafter

from dagwarden.model import (
    Action,
    Attempt,
    Ending,
    Machines,
    Outcome,
    Override,
    Place,
    Restriction,
    State,
)
from dagwarden.policy.odds import horizon
from dagwarden.policy.outage import fails_on_open_pools
from dagwarden.policy.refunds import Refunds
from dagwarden.policy.rule import Proposal, Rule, counted
from dagwarden.policy.states import Backoff

MIN_PASS_AGE = 5.0
POST_WAIT = 30.0
TOTAL_SHARE = 0.8  # a place that failed less than this may pass one probe by luck
PASSES_AFTER_PARTIAL_FAILURE = 4
NOISY_PEER_SHARE = 0.2  # where sound pools fail this often, one failed probe shows little
UNUSED_PROBATION_SECONDS = 6 * 3600.0  # then it is dropped: pilots' hosts never come back
MAX_RESTRICTIONS = 4096
MAX_PACE = 4  # each change of state is an edit of the queue


class Breaker:
    def __init__(self, rule: Rule, refunds: Refunds) -> None:
        self._rule = rule
        self._evidence = rule.evidence
        self._states = rule.states
        self._refunds = refunds

    def restrict(self, proposal: Proposal, now: float, machines: Machines) -> None:
        if len(self._states.restricted) >= MAX_RESTRICTIONS:
            return
        pass_age = max(MIN_PASS_AGE, horizon(proposal.failures))
        pace = self._pace(proposal.place, pass_age, machines)  # first, as its answer may be pending
        backoff = self._states.backoff(proposal.place)
        is_total = proposal.failure_share >= TOTAL_SHARE
        backoff.passes_needed = 1 if is_total else PASSES_AFTER_PARTIAL_FAILURE
        backoff.failures_allowed = int(proposal.peer_failure_share >= NOISY_PEER_SHARE)
        backoff.pass_age = pass_age
        by_post = any(failure.ending is Ending.POST for failure in proposal.failures)
        backoff.post_wait = POST_WAIT if by_post else 0.0
        backoff.change_pace(pace)
        backoff.provisional_since = now if proposal.is_from_peers else 0.0
        backoff.kind = proposal.kind
        if proposal.is_tentative:
            # Jobs that followed the failures there serve as its probes.
            since = nextafter(max(failure.started for failure in proposal.failures), now + 1)
            self._begin_probation(proposal, now, since)
        else:
            self._exclude(proposal, now)

    def end_expired(self, now: float) -> None:
        for restriction in self._states.expire(now):
            place = restriction.place
            if restriction.manual:
                self._evidence.restart(place, now)
                self._states.lift(place, now, "The manual exclusion has run out.")
            else:
                backoff = self._states.backoff(place)
                reason = "Its exclusion has run out, so it gets a few jobs to prove itself."
                numbers: dict[str, float] = {"exclusions": backoff.exclusions}
                numbers["good_runs_needed"] = backoff.passes_needed
                self._begin_probation(Proposal(place, reason, numbers), now, now)

    def review_probation(self, restriction: Restriction, now: float, machines: Machines) -> None:
        place = restriction.place
        backoff = self._states.backoff(place)
        if not self._evidence.knows(place):  # crowded out by other places
            self._evidence.restart(place, now)
        passed, failed, open_probes = self._probes(place, backoff, now)
        numbers: dict[str, float] = {"failed_probes": len(failed), "good_probes": len(passed)}
        if len(failed) > backoff.failures_allowed:
            if self._rule.may_exclude(place, machines):
                reason = f"It failed {counted(len(failed), 'job')} on probation."
                self._exclude(Proposal(place, reason, numbers, failed), now)
            else:
                self._states.lift(place, now, "It is the last pool left.", numbers, failed)
        elif len(passed) >= backoff.passes_needed:
            reason = f"It ran {counted(len(passed), 'job')} well on probation."
            self._states.lift(place, now, reason, numbers, passed)
        elif not open_probes and now - restriction.since > UNUSED_PROBATION_SECONDS:
            self._states.lift(place, now, "No job has gone there for hours.", numbers)
        else:
            wanted = min(1 + len(passed), backoff.passes_needed - len(passed))
            if (probes := max(0, wanted - open_probes)) != restriction.probes:
                self._states.put(replace(restriction, probes=probes))

    def lift_unfounded(self, now: float) -> None:
        """Lift the restrictions that rested on running jobs, if those have failed in the end."""
        states, evidence = self._states, self._evidence
        by_kind: dict[str | None, dict[Place, Backoff]] = {}
        for place, restriction in states.restricted.items():
            backoff = states.backoffs.get(place)
            if backoff and backoff.provisional_since and not restriction.manual:
                by_kind.setdefault(backoff.kind, {})[place] = backoff
        for kind, provisional in by_kind.items():
            latest = max(backoff.provisional_since for backoff in provisional.values())
            if evidence.has_a_success(kind):
                for backoff in provisional.values():
                    backoff.provisional_since = 0.0
            elif fails_on_open_pools(evidence, states.restricted, kind, latest, now):
                for place in provisional:
                    states.lift(place, now, "The jobs that ran on elsewhere have failed too.")
                    del states.backoffs[place]

    def override(self, override: Override) -> None:
        place, states = override.place, self._states
        states.trusted.pop(place, None)
        if override.action is Action.EXCLUDE:
            reason = f"Excluded by {override.by}."
            excluded = Restriction(place, State.EXCLUDED, override.time, override.until, reason)
            states.restrict(replace(excluded, manual=True), {})
            self._refunds.refund(place)
            return
        verb = "Trusted" if override.action is Action.TRUST else "Readmitted"
        hosts = states.automatic_hosts(place.pool) if place.host is None else []
        for each in (place, *hosts):
            states.lift(each, override.time, f"{verb} by {override.by}.")
            states.backoffs.pop(each, None)
        self._evidence.restart(place, override.time)
        if override.action is Action.TRUST:
            states.trust(place, override.until)

    def _pace(self, place: Place, pass_age: float, machines: Machines) -> int:
        """A pool is probed as often as its hosts would be one by one: they all stand idle."""
        is_probe_dear = pass_age > self._rule.settings.exclusion_seconds
        if place.host is not None or is_probe_dear:
            return 1
        hosts = machines.hosts(place.pool) or self._evidence.window(place).hosts
        return max(1, min(len(hosts), MAX_PACE))

    def _exclude(self, proposal: Proposal, now: float) -> None:
        place = proposal.place
        backoff = self._states.backoff(place)
        seconds = self._rule.exclusion_seconds(backoff.exclusions, backoff.pace)
        before = self._rule.exclusion_seconds(backoff.exclusions - 1, backoff.pace)
        # Exclusions at the cap add no back-off that good runs would then have to work off.
        if not backoff.exclusions or seconds > before:
            backoff.exclusions += 1
        backoff.successes = 0
        numbers = {**proposal.numbers, "exclusion_seconds": seconds}
        restriction = Restriction(place, State.EXCLUDED, now, now + seconds, proposal.reason)
        self._states.restrict(restriction, numbers, proposal.failures)
        self._follow_up(place, now)

    def _begin_probation(self, proposal: Proposal, now: float, counts_from: float) -> None:
        place = proposal.place
        self._evidence.restart(place, counts_from)
        probes = 0 if any(self._evidence.running(place)) else 1
        restriction = Restriction(place, State.PROBATION, now, None, proposal.reason, probes)
        self._states.restrict(restriction, proposal.numbers, proposal.failures)
        self._follow_up(place, now)

    def _follow_up(self, place: Place, now: float) -> None:
        self._refunds.refund(place)
        # Were its hosts restricted too, a pool's probes might have nowhere to land.
        if place.host is None:
            for host in self._states.automatic_hosts(place.pool):
                self._states.lift(host, now, "The decision on its pool replaces its own.")

    def _probes(
        self, place: Place, backoff: Backoff, now: float
    ) -> tuple[list[Attempt], list[Attempt], int]:
        """The probes that passed, those that failed, and how many are still open."""
        results = self._evidence.window(place).results
        running = list(self._evidence.running(place))
        latest = self._evidence.clock(now) - backoff.pass_age
        survivors = [attempt for attempt in running if attempt.started <= latest]
        successes = [result for result in results if result.outcome is Outcome.SUCCESS]
        passed = [
            s for s in successes if not backoff.post_wait or now - s.ended >= backoff.post_wait
        ]
        failed = [r for r in results if r.outcome is Outcome.FAILURE and self._rule.counts(r)]
        passed += survivors
        return passed, failed, len(running) + len(successes) - len(passed)
