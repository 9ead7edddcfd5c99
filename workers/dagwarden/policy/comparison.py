"""One case against its peers: is this many failures more than bad luck?"""

from __future__ import annotations

from dataclasses import replace
from math import inf, log

from dagwarden.model import Attempt, Ending, Place
from dagwarden.policy import wording
from dagwarden.policy.case import SAME_WAVE_SECONDS, SETTLING_SECONDS, Case, Finding, Stretch
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.odds import log_odds
from dagwarden.policy.rule import Review
from dagwarden.policy.standings import Standings
from dagwarden.policy.survey import Question, Survey, survey

MIN_FAILURES = 3
MIN_EXCESS = 0.25  # of a place's failure share over its peers'
OLD_NEWS_FAILURES = 8  # needed while no peer has run a job well since the failures began
MAX_REST = 6  # failures between two looks at a place that is far from a verdict
TENTATIVE_PEER_RUNS = 4
TENTATIVE_PEER_FAILURES = 0.1  # for each good run


class Comparison:
    def __init__(
        self,
        evidence: Evidence,
        standings: Standings,
        place: Place,
        case: Case,
        now: float,
        bar: float,
    ) -> None:
        self._evidence = evidence
        self._standings = standings
        self._place = place
        self._case = case
        self._now = now
        self._bar = bar
        self._record = evidence.record(place)
        self._unanswered = self._failures_with_no_good_run()
        self._stretches = _worth_weighing(list(case.stretches()))

    def review(self) -> Review:
        if not self._case.failures or not (self._stretches or self._unanswered):
            return Review()
        horizon = self._case.horizon
        peers = self._survey(horizon)
        # Pools that fail one after another may all be failing, each at its own speed.
        is_staggered = peers.slowest_failing_pool > 1.1 * self._case.slowest + 1
        if peers.good and (peers.is_trouble_widespread or is_staggered):
            peers = self._patient_survey()
        odds, stretch = self._strongest(peers)
        bar = self._bar
        is_convincing = stretch is not None and odds >= bar
        if stretch and is_convincing and not self._may_be_an_outage(peers, stretch):
            return Review(wording.conviction(self._place, self._case, stretch, peers, odds, bar))
        if self._unanswered and (finding := self._tentative_finding(peers)):
            return Review(finding)
        if is_convincing:
            rest = MAX_REST if peers.failing_pools > 2 else 0
            return Review(wait=horizon / 4, failures_short=rest, was_costly=True)
        return self._next_look(peers, odds, horizon)._replace(was_costly=True)

    def _failures_with_no_good_run(self) -> list[Attempt]:
        """All of a new pool's; of one that has worked, a spell of several."""
        case, record = self._case, self._record
        if self._place.host is not None:
            return []
        if not record.has_succeeded:
            return [] if case.survivors else case.failures
        onset = record.failing_since or inf
        spell = [failure for failure in case.failures if failure.started >= onset]
        is_answered = case.survivors and case.survivors[-1] >= onset
        return [] if is_answered or len(spell) < MIN_FAILURES else spell

    def _survey(self, horizon: float) -> Survey:
        latest = self._case.failures[0]
        confirmed_by = latest.ended - SETTLING_SECONDS if latest.ending is Ending.POST else inf
        clock = self._evidence.clock(self._now)
        question = Question(self._place, self._case.kind, horizon, clock, confirmed_by)
        return survey(self._evidence, self._standings.restricted, question)

    def _patient_survey(self) -> Survey:
        return self._survey(self._case.patient_horizon)

    def _strongest(self, peers: Survey) -> tuple[float, Stretch | None]:
        best_odds, best = 0.0, None
        least_share = peers.failure_share + MIN_EXCESS
        for stretch in self._stretches if peers.good else ():
            if stretch.share >= least_share:
                odds = log_odds(stretch.failures, stretch.good, peers.failures, peers.good)
                if odds > best_odds:
                    best_odds, best = odds, stretch
        return best_odds, best

    def _may_be_an_outage(self, peers: Survey, stretch: Stretch) -> bool:
        """Good runs from before the failures began do not show that anything still works."""
        onset = min(stretch.onset, self._record.failing_since or inf)
        if peers.has_one_untouched(onset, self._case.failures[0].started, SETTLING_SECONDS):
            return False
        well, badly = peers.since(onset)
        if badly >= 2:
            return well < max(2, badly / 3)
        if well > badly:
            return False
        if not self._evidence.record(Place(self._place.pool)).has_succeeded:
            return False  # nothing has changed there: it has never worked
        if peers.is_trouble_widespread and not well:
            return True
        return stretch.failures < OLD_NEWS_FAILURES and self._place not in self._standings.pasts

    def _tentative_finding(self, peers: Survey) -> Finding | None:
        """With nothing left to eat, a black hole shows too few failures for an exclusion."""
        failures = self._unanswered
        needed = TENTATIVE_PEER_RUNS if len(failures) < MIN_FAILURES else TENTATIVE_PEER_RUNS // 2
        if peers.good < needed or self._now - failures[0].ended < SETTLING_SECONDS:
            return None
        if self._evidence.nodes.are_culprits(failures):
            return None
        peers = self._patient_survey()
        if peers.good < needed or peers.failures > TENTATIVE_PEER_FAILURES * peers.good:
            return None
        well, badly = peers.since(failures[-1].started - SAME_WAVE_SECONDS)
        # A pool that has worked may just have been given the few nodes that are broken.
        needs_fresh_news = self._record.has_succeeded and len(failures) < OLD_NEWS_FAILURES
        if badly > well or (needs_fresh_news and not well):
            return None
        return wording.tentative(self._place, self._case, failures, peers)

    def _next_look(self, peers: Survey, odds: float, horizon: float) -> Review:
        """Soon, if the peers' young jobs could settle it by ageing; else after more failures."""
        hoped, _ = self._strongest(replace(peers, good=peers.good + peers.undecided))
        if hoped >= self._bar:
            return Review(wait=horizon / 12)
        wait = max(1.0, horizon / 4) if self._unanswered else None
        if not peers.good and not peers.undecided:
            # Nobody to compare with. A bug that fails everywhere should cost little to watch.
            is_hopeless = peers.failing_pools > 2 or len(self._case.failures) > 2 * MAX_REST
            return Review(wait=wait, failures_short=MAX_REST if is_hopeless else 0)
        share = (peers.failures + 0.5) / (peers.failures + peers.good + peers.undecided + 1.5)
        short = (self._bar - max(odds, hoped)) / -log(share)
        return Review(wait=wait, failures_short=int(min(MAX_REST, short / 2)))


def _worth_weighing(stretches: list[Stretch]) -> list[Stretch]:
    # Of the stretches with equally many good runs, the last has the most failures.
    longest = {stretch.good: stretch for stretch in stretches}.values()
    return [each for each in longest if each.failures >= MIN_FAILURES and each.share > MIN_EXCESS]
