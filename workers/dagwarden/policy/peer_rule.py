"""The default rule: a place is bad if it fails jobs that do well elsewhere.

The hard cases, each of which has a test:
- A bug fails everywhere, so no peer has a good run to show.
- Two black holes must not excuse each other, so failing peers are left out of the comparison.
- With most peers left out, a slow log or an outage that began a moment ago could pass for health,
  so the rest must then show more.
- One sick host must not take its pool with it.
- A kind of job that runs on one pool only has no peers, and convicts nobody.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import log
from operator import attrgetter

from dagwarden.model import Attempt, Fleet, Outcome, Place
from dagwarden.policy import wording
from dagwarden.policy.blame import is_named_pool_fault
from dagwarden.policy.case import Case, Finding, Stretch, at_most, build_case
from dagwarden.policy.odds import log_odds
from dagwarden.policy.rule import Review, Rule
from dagwarden.policy.survey import Question, Survey, survey

MIN_FAILURES = 3
MIN_EXCESS = 0.25  # of a place's failure share over its peers'
SEVERAL = 3  # hosts that speak for a pool, and kinds that speak for all kinds
# ln of the odds that an exclusion takes. A good record earns the benefit of more doubt.
BAR_UNPROVEN = 6.0
BAR_PROVEN = 9.0
BAR_FOR_OLD_NEWS = 3.0  # added while no peer has done well since the failures began
SETTLING_SECONDS = 3.0  # longer than a loaded access point delays an event
LONE_PEER_RUNS = 4
LONE_PEER_SHARE = 0.1
PATIENCE = 6.0  # seconds for the first job to start on another pool


class PeerRule(Rule):
    def review(self, place: Place, now: float, fleet: Fleet) -> Review:
        if place.host is not None and len(self.evidence.record(Place(place.pool)).hosts) < 2:
            return Review()  # the review of its pool sees the same evidence
        review = self._weigh(place, now, self.counts)
        if review.finding is None or review.finding.is_tentative or place.host is not None:
            return review
        return self._pool_or_host(review.finding, now, fleet)

    def may_exclude(self, place: Place, fleet: Fleet) -> bool:
        return True

    def exclusion_seconds(self, earlier_exclusions: int) -> float:
        doubled = self.settings.exclusion_seconds * 2.0 ** min(earlier_exclusions, 40)
        return min(doubled, self.settings.max_exclusion_seconds)

    def is_verdict_near(self, place: Place, now: float) -> bool:
        pool = Place(place.pool)
        latest = self._latest_failure(pool)
        if latest is None:
            return False
        case = self._case(pool, latest.kind, now, self.counts)
        if not case.failures or all(s.good >= 2 * s.failures for s in case.stretches()):
            return False
        if now - case.failures[-1].ended < PATIENCE:
            return True
        peers = self._survey(place, case, now, case.horizon + SETTLING_SECONDS, 0.0)
        return peers.good > peers.failures or not (peers.failing_pools or peers.failures)

    def counts(self, failure: Attempt) -> bool:
        """A node that also fails on a working pool clears this one."""
        if not super().counts(failure):
            return False
        for pool in self.evidence.other_pools_failed(failure):
            other = Place(pool)
            is_working = self.evidence.record(other).has_lately_succeeded()
            if is_working and other not in self.standings.restricted:
                return is_named_pool_fault(failure, self.settings)
        return True

    def _weigh(self, place: Place, now: float, counts: Callable[[Attempt], bool]) -> Review:
        latest = self._latest_failure(place)
        if latest is None or now - latest.ended > self.settings.max_exclusion_seconds:
            return Review()
        if named := self._named_faults(place):
            return Review(wording.named_fault(place, named))
        review = self._compare(place, self._case(place, latest.kind, now, counts), now)
        if review.finding is None and self._are_kinds_narrow(place, latest):
            # No one kind may carry the wider case: it could be a broken kind that runs only here.
            case = self._case(place, None, now, at_most(2, attrgetter("kind"), counts))
            wider = self._compare(place, case, now)
            return Review(wider.finding, wider.is_open or review.is_open)
        return review

    def _compare(self, place: Place, case: Case, now: float) -> Review:
        stretches = [
            each
            for each in case.stretches()
            if each.failures >= MIN_FAILURES and each.failures > MIN_EXCESS * sum(each[:2])
        ]
        is_unproven = self._is_unproven(place, case)
        if not stretches and not is_unproven:
            return Review()
        onset = stretches[0].onset if stretches else 0.0
        peers = self._survey(place, case, now, case.horizon, onset)
        if peers.good and peers.is_trouble_widespread:
            peers = self._survey(place, case, now, case.horizon + SETTLING_SECONDS, onset)
        bar = self._bar(place, peers, is_unproven)
        odds, stretch = _strongest(stretches, peers)
        if stretch is not None and odds >= bar:
            return Review(wording.conviction(place, case, stretch, peers, odds, bar))
        if is_unproven:
            return Review(self._lone_failure(place, case, now), is_open=True)
        if peers.undecided > peers.good / 2 or not peers.good_since_onset:
            return Review(is_open=True)
        return Review(failures_short=int(min(4, (bar - odds) / -log(peers.failure_share) / 2)))

    def _bar(self, place: Place, peers: Survey, is_unproven: bool) -> float:
        if is_unproven:
            return BAR_UNPROVEN
        bar = BAR_UNPROVEN if place in self.standings.pasts else BAR_PROVEN
        if peers.good_since_onset >= 2:
            return bar
        return float("inf") if peers.is_trouble_widespread else bar + BAR_FOR_OLD_NEWS

    def _lone_failure(self, place: Place, case: Case, now: float) -> Finding | None:
        """With nothing left to eat, a black hole shows too few failures for an exclusion."""
        if now - case.failures[0].ended < SETTLING_SECONDS:
            return None
        peers = self._survey(place, case, now, case.horizon + SETTLING_SECONDS, 0.0)
        if peers.good < LONE_PEER_RUNS or peers.failures > LONE_PEER_SHARE * peers.good:
            return None
        return wording.lone_failure(place, case, peers)

    def _pool_or_host(self, finding: Finding, now: float, fleet: Fleet) -> Review:
        pool = finding.place
        failing = {failure.host for failure in finding.failures}
        live = fleet.hosts(pool.pool) or set(self.evidence.record(pool).hosts)
        closed = {host.host for host in self.standings.automatic_hosts(pool.pool)}
        if len(live) == 1 or live <= failing | closed:
            return Review(finding)
        if len(failing) >= SEVERAL:
            if is_named_pool_fault(finding.failures[0], self.settings):
                return Review(finding)
            review = self._weigh(pool, now, at_most(2, attrgetter("host"), self.counts))
            if review.finding and len({f.host for f in review.finding.failures}) >= SEVERAL:
                return review
        if len(failing) == 1 and not self.standings.covers(host := Place(pool.pool, *failing)):
            return Review(replace(finding, place=host))
        return Review()

    def _is_unproven(self, place: Place, case: Case) -> bool:
        if place.host is not None or not case.failures or case.survivors:
            return False
        return not self.evidence.record(place).has_succeeded

    def _are_kinds_narrow(self, place: Place, latest: Attempt) -> bool:
        results = self.evidence.record(place).results
        kinds = {result.kind for result in results if result.outcome is Outcome.FAILURE}
        if len(kinds) >= SEVERAL:
            return True
        return self.evidence.is_rare(latest.kind) and len(self.evidence.kinds) > 2 * SEVERAL

    def _named_faults(self, place: Place) -> list[Attempt]:
        """The failures, since the place's last success, whose codes are always the pool's."""
        named: list[Attempt] = []
        if self.settings.pool_fault_exit_codes or self.settings.pool_fault_hold_codes:
            for result in reversed(self.evidence.record(place).results):
                if result.outcome is Outcome.SUCCESS:
                    if named:
                        break
                elif is_named_pool_fault(result, self.settings) and self.counts(result):
                    named.append(result)
        return named

    def _latest_failure(self, place: Place) -> Attempt | None:
        results = reversed(self.evidence.record(place).results)
        return next((result for result in results if result.outcome is Outcome.FAILURE), None)

    def _case(
        self, place: Place, kind: str | None, now: float, counts: Callable[[Attempt], bool]
    ) -> Case:
        results, running = self.evidence.record(place).results, self.evidence.running(place)
        return build_case(results, running, kind, self.evidence.clock(now), counts)

    def _survey(self, place: Place, case: Case, now: float, horizon: float, onset: float) -> Survey:
        question = Question(place, case.kind, horizon, self.evidence.clock(now), onset)
        return survey(self.evidence, self.standings.restricted, question)


def _strongest(stretches: list[Stretch], peers: Survey) -> tuple[float, Stretch | None]:
    best_odds, best = 0.0, None
    least_share = peers.failure_share + MIN_EXCESS
    for index, stretch in enumerate(stretches, 1):
        if index < len(stretches) and stretches[index].good == stretch.good:
            continue  # the next has one more failure for nothing
        if peers.good and stretch.failures >= least_share * (stretch.failures + stretch.good):
            odds = log_odds(stretch.failures, stretch.good, peers.failures, peers.good)
            if odds > best_odds:
                best_odds, best = odds, stretch
    return best_odds, best
