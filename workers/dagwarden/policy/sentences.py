"""The ways from one state to the next.

healthy --finding--> excluded --time--> probation --probes pass--> healthy
healthy --tentative finding--> probation --a probe fails--> excluded, for longer
excluded or probation --the jobs that spoke against it fail too--> healthy
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
from dagwarden.policy.case import Finding
from dagwarden.policy.docket import Docket
from dagwarden.policy.odds import horizon
from dagwarden.policy.outage import fails_on_open_pools
from dagwarden.policy.rule import Rule
from dagwarden.policy.standings import Past
from dagwarden.policy.wording import counted

MIN_PASS_AGE = 5.0
POST_WAIT = 30.0
TOTAL_SHARE = 0.8  # a place that failed less than this may pass one probe by luck
PASSES_AFTER_PARTIAL_FAILURE = 4
NOISY_PEER_SHARE = 0.2  # where sound pools fail this often, one failed probe shows little
UNUSED_PROBATION_SECONDS = 6 * 3600.0  # then it is dropped: pilots' hosts never come back
MAX_RESTRICTIONS = 4096
MAX_PACE = 4  # each change of state is an edit of the queue


class Sentences:
    def __init__(self, rule: Rule, docket: Docket) -> None:
        self._rule = rule
        self._evidence = rule.evidence
        self._standings = rule.standings
        self._docket = docket

    def impose(self, finding: Finding, now: float, fleet: Machines) -> None:
        if len(self._standings.restricted) >= MAX_RESTRICTIONS:
            return
        pass_age = max(MIN_PASS_AGE, horizon(finding.failures))
        pace = self._pace(finding.place, pass_age, fleet)  # first, as its answer may be pending
        past = self._standings.past(finding.place)
        is_total = finding.failure_share >= TOTAL_SHARE
        past.passes_needed = 1 if is_total else PASSES_AFTER_PARTIAL_FAILURE
        past.failures_allowed = int(finding.peer_failure_share >= NOISY_PEER_SHARE)
        past.pass_age = pass_age
        by_post = any(failure.ending is Ending.POST for failure in finding.failures)
        past.post_wait = POST_WAIT if by_post else 0.0
        past.change_pace(pace)
        past.provisional_since = now if finding.is_from_peers else 0.0
        past.kind = finding.kind
        if finding.is_tentative:
            # Jobs that followed the failures there serve as its probes.
            since = nextafter(max(failure.started for failure in finding.failures), now + 1)
            self._begin_probation(finding, now, since)
        else:
            self._exclude(finding.place, now, finding.reason, finding.numbers, finding.failures)

    def end_expired(self, now: float) -> None:
        for restriction in self._standings.expire(now):
            place = restriction.place
            if restriction.manual:
                self._evidence.restart(place, now)
                self._standings.lift(place, now, "The ordered exclusion has run out.")
            else:
                past = self._standings.past(place)
                reason = "Its exclusion has run out, so it gets a few jobs to prove itself."
                numbers = {"exclusions": past.exclusions, "good_runs_needed": past.passes_needed}
                self._begin_probation(Finding(place, reason, dict(numbers), ()), now, now)

    def review_probation(self, restriction: Restriction, now: float, fleet: Machines) -> None:
        place = restriction.place
        past = self._standings.past(place)
        if not self._evidence.knows(place):  # crowded out by other places
            self._evidence.restart(place, now)
        passed, failed, open_probes = self._probes(place, past, now)
        numbers = {"failed_probes": len(failed), "good_probes": len(passed)}
        if len(failed) > past.failures_allowed:
            if self._rule.may_exclude(place, fleet):
                reason = f"It failed {counted(len(failed), 'job')} on probation."
                self._exclude(place, now, reason, numbers, failed)
            else:
                self._standings.lift(place, now, "It is the last pool left.", numbers, failed)
        elif len(passed) >= past.passes_needed:
            reason = f"It ran {counted(len(passed), 'job')} well on probation."
            self._standings.lift(place, now, reason, numbers, passed)
        elif not open_probes and now - restriction.since > UNUSED_PROBATION_SECONDS:
            self._standings.lift(place, now, "No job has gone there for hours.", numbers)
        else:
            wanted = min(1 + len(passed), past.passes_needed - len(passed))
            if (probes := max(0, wanted - open_probes)) != restriction.probes:
                self._standings.put(replace(restriction, probes=probes))

    def overturn(self, now: float) -> None:
        """Lift the verdicts that rested on running jobs, if those have failed in the end."""
        standings, evidence = self._standings, self._evidence
        by_kind: dict[str | None, dict[Place, Past]] = {}
        for place, restriction in standings.restricted.items():
            past = standings.pasts.get(place)
            if past and past.provisional_since and not restriction.manual:
                by_kind.setdefault(past.kind, {})[place] = past
        for kind, verdicts in by_kind.items():
            latest = max(past.provisional_since for past in verdicts.values())
            if evidence.has_a_success(kind):
                for past in verdicts.values():
                    past.provisional_since = 0.0
            elif fails_on_open_pools(evidence, standings.restricted, kind, latest, now):
                for place in verdicts:
                    standings.lift(place, now, "The jobs that ran on elsewhere have failed too.")
                    del standings.pasts[place]

    def obey(self, order: Override) -> None:
        place, standings = order.place, self._standings
        standings.trusted.pop(place, None)
        if order.action is Action.EXCLUDE:
            reason = f"Excluded by {order.by}."
            ordered = Restriction(place, State.EXCLUDED, order.time, order.until, reason, 0, True)
            standings.restrict(ordered, {})
            self._docket.refund(place)
            return
        verb = "Trusted" if order.action is Action.TRUST else "Readmitted"
        hosts = standings.automatic_hosts(place.pool) if place.host is None else []
        for each in (place, *hosts):
            standings.lift(each, order.time, f"{verb} by {order.by}.")
            standings.pasts.pop(each, None)
        self._evidence.restart(place, order.time)
        if order.action is Action.TRUST:
            standings.trust(place, order.until)

    def _pace(self, place: Place, pass_age: float, fleet: Machines) -> int:
        """A pool is probed as often as its hosts would be one by one: they all stand idle."""
        is_probe_dear = pass_age > self._rule.settings.exclusion_seconds
        if place.host is not None or is_probe_dear:
            return 1
        hosts = fleet.hosts(place.pool) or self._evidence.record(place).hosts
        return max(1, min(len(hosts), MAX_PACE))

    def _exclude(
        self,
        place: Place,
        now: float,
        reason: str,
        numbers: Mapping[str, float],
        examples: Sequence[Attempt],
    ) -> None:
        past = self._standings.past(place)
        seconds = self._rule.exclusion_seconds(past.exclusions, past.pace)
        before = self._rule.exclusion_seconds(past.exclusions - 1, past.pace)
        # Exclusions at the cap add no back-off that good runs would then have to work off.
        if not past.exclusions or seconds > before:
            past.exclusions += 1
        past.successes = 0
        restriction = Restriction(place, State.EXCLUDED, now, now + seconds, reason)
        self._standings.restrict(restriction, {**numbers, "exclusion_seconds": seconds}, examples)
        self._docket.refund(place)
        self._absorb_hosts(place, now)

    def _begin_probation(self, finding: Finding, now: float, counts_from: float) -> None:
        place = finding.place
        self._evidence.restart(place, counts_from)
        probes = 0 if any(self._evidence.running(place)) else 1
        restriction = Restriction(place, State.PROBATION, now, None, finding.reason, probes)
        self._standings.restrict(restriction, finding.numbers, finding.failures)
        self._docket.refund(place)
        self._absorb_hosts(place, now)

    def _absorb_hosts(self, place: Place, now: float) -> None:
        # Were its hosts restricted too, a pool's probes might have nowhere to land.
        if place.host is None:
            for host in self._standings.automatic_hosts(place.pool):
                self._standings.lift(host, now, "The verdict on its pool replaces its own.")

    def _probes(
        self, place: Place, past: Past, now: float
    ) -> tuple[list[Attempt], list[Attempt], int]:
        """The probes that passed, those that failed, and how many are still open."""
        results = self._evidence.record(place).results
        running = list(self._evidence.running(place))
        latest = self._evidence.clock(now) - past.pass_age
        survivors = [attempt for attempt in running if attempt.started <= latest]
        successes = [result for result in results if result.outcome is Outcome.SUCCESS]
        passed = [s for s in successes if not past.post_wait or now - s.ended >= past.post_wait]
        failed = [r for r in results if r.outcome is Outcome.FAILURE and self._rule.counts(r)]
        passed += survivors
        return passed, failed, len(running) + len(successes) - len(passed)
