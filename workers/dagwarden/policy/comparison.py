"""One place's sample against the baseline: is this many failures more than bad luck?"""

from __future__ import annotations

from dataclasses import dataclass
from math import exp, inf, log

from dagwarden.model import Attempt, Ending, Place
from dagwarden.policy.baseline import Baseline, BaselineQuery, take_baseline
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.odds import duration, log_odds
from dagwarden.policy.rule import Proposal, Review, counted
from dagwarden.policy.sample import SAME_WAVE_SECONDS, SETTLING_SECONDS, Sample, Tail
from dagwarden.policy.states import PlaceStates

MIN_FAILURES = 3
MIN_EXCESS = 0.25  # of a place's failure share over its peers'
OLD_NEWS_FAILURES = 8  # needed while no peer has run a job well since the failures began
MAX_REST = 6  # failures between two looks at a place that is far from an exclusion
TENTATIVE_PEER_RUNS = 4
TENTATIVE_PEER_FAILURES = 0.1  # for each good run


@dataclass
class Comparison:
    evidence: Evidence
    states: PlaceStates
    place: Place
    sample: Sample
    now: float
    bar: float

    def __post_init__(self) -> None:
        self._window = self.evidence.window(self.place)
        self._unanswered = self._failures_with_no_good_run()
        self._tails = _worth_weighing(list(self.sample.tails()))

    def review(self) -> Review:
        if not self.sample.failures or not (self._tails or self._unanswered):
            return Review()
        horizon = self.sample.horizon
        peers = self._baseline(horizon)
        # Pools that fail one after another may all be failing, each at its own speed.
        is_staggered = peers.slowest_failing_pool > 1.1 * self.sample.slowest + 1
        if peers.good and (peers.is_trouble_widespread or is_staggered):
            peers = self._baseline(self.sample.patient_horizon)
        odds, tail = self._strongest(peers)
        is_significant = tail is not None and odds >= self.bar
        if tail and is_significant and not self._may_be_an_outage(peers, tail):
            return Review(self._exclusion(tail, peers, odds))
        if self._unanswered and (proposal := self._tentative_proposal(peers)):
            return Review(proposal)
        if is_significant:
            rest = MAX_REST if peers.failing_pools > 2 else 0
            return Review(wait=horizon / 4, failures_short=rest, was_costly=True)
        return self._next_look(peers, odds, horizon)._replace(was_costly=True)

    def _failures_with_no_good_run(self) -> list[Attempt]:
        """All of a new pool's; of one that has worked, a spell of several."""
        sample, window = self.sample, self._window
        if self.place.host is not None:
            return []
        if not window.has_succeeded:
            return [] if sample.survivors else sample.failures
        spell = window.in_spell(sample.failures)
        is_answered = sample.survivors and sample.survivors[-1] >= (window.failing_since or inf)
        return [] if is_answered or len(spell) < MIN_FAILURES else spell

    def _baseline(self, horizon: float) -> Baseline:
        latest = self.sample.failures[0]
        confirmed_by = latest.ended - SETTLING_SECONDS if latest.ending is Ending.POST else inf
        clock = self.evidence.clock(self.now)
        query = BaselineQuery(self.place, self.sample.kind, horizon, clock, confirmed_by)
        return take_baseline(self.evidence, self.states.restricted, query)

    def _strongest(self, peers: Baseline) -> tuple[float, Tail | None]:
        best_odds, best = 0.0, None
        least_share = peers.failure_share + MIN_EXCESS
        for tail in self._tails if peers.good else ():
            if tail.share >= least_share:
                odds = log_odds(tail.failures, tail.good, peers.failures, peers.good)
                if odds > best_odds:
                    best_odds, best = odds, tail
        return best_odds, best

    def _may_be_an_outage(self, peers: Baseline, tail: Tail) -> bool:
        """Good runs from before the failures began do not show that anything still works."""
        onset = min(tail.onset, self._window.failing_since or inf)
        if peers.has_one_untouched(onset, self.sample.failures[0].started, SETTLING_SECONDS):
            return False
        well, badly = peers.since(onset)
        if badly >= 2:
            return well < max(2, badly / 3)
        if well > badly:
            return False
        if self.evidence.is_unproven(Place(self.place.pool)):
            return False  # nothing has changed there: it has never worked
        if peers.is_trouble_widespread and not well:
            return True
        return tail.failures < OLD_NEWS_FAILURES and self.place not in self.states.backoffs

    def _tentative_proposal(self, peers: Baseline) -> Proposal | None:
        """With nothing left to eat, a black hole shows too few failures for an exclusion."""
        failures = self._unanswered
        needed = TENTATIVE_PEER_RUNS if len(failures) < MIN_FAILURES else TENTATIVE_PEER_RUNS // 2
        if peers.good < needed or self.now - failures[0].ended < SETTLING_SECONDS:
            return None
        if self.evidence.nodes.are_broken(failures):
            return None
        peers = self._baseline(self.sample.patient_horizon)
        if peers.good < needed or peers.failures > TENTATIVE_PEER_FAILURES * peers.good:
            return None
        well, badly = peers.since(failures[-1].started - SAME_WAVE_SECONDS)
        # A pool that has worked may just have been given the few nodes that are broken.
        needs_fresh_news = self._window.has_succeeded and len(failures) < OLD_NEWS_FAILURES
        if badly > well or (needs_fresh_news and not well):
            return None
        reason = f"It has failed {counted(len(failures), 'job')} and run none well since, while "
        reason += f"{peers.good} {self._compared} did well elsewhere."
        return self._proposal(reason, failures, 0, peers)._replace(is_tentative=True)

    def _exclusion(self, tail: Tail, peers: Baseline, odds: float) -> Proposal:
        reason = f"{tail.failures} of its last {tail.failures + tail.good} jobs failed, against "
        reason += f"{peers.failures} of {peers.failures + peers.good} {self._compared} elsewhere."
        proposal = self._proposal(reason, self.sample.failures[: tail.failures], tail.good, peers)
        proposal.numbers["odds_against_chance"] = round(exp(min(odds, 30)))
        proposal.numbers["odds_needed"] = round(exp(self.bar))
        return proposal._replace(failure_share=tail.share, peer_failure_share=peers.failure_share)

    @property
    def _compared(self) -> str:
        return "jobs of any kind" if self.sample.kind is None else "jobs of the same kind"

    def _proposal(self, why: str, failures: list[Attempt], good: int, peers: Baseline) -> Proposal:
        numbers = {
            "failed_jobs": len(failures),
            "good_runs": good,
            "failing_hosts": len({failure.host for failure in failures}),
            "slowest_failure_seconds": round(max(map(duration, failures)), 2),
            "seconds_to_count_as_good_run": round(self.sample.horizon, 2),
            "failures_elsewhere": peers.failures,
            "good_runs_elsewhere": peers.good,
            "working_pools_compared": len(peers.working),
            "other_failing_pools": peers.failing_pools,
        }
        kind = self.sample.kind
        return Proposal(self.place, why, numbers, failures, is_from_peers=True, kind=kind)

    def _next_look(self, peers: Baseline, odds: float, horizon: float) -> Review:
        """Soon, if the peers' young jobs could settle it by ageing; else after more failures."""
        at_best = peers.at_best()
        hoped, _ = self._strongest(at_best)
        if hoped >= self.bar:
            return Review(wait=horizon / 12)
        wait = max(1.0, horizon / 4) if self._unanswered else None
        if not at_best.good:
            # Nobody to compare with. A bug that fails everywhere should cost little to watch.
            is_hopeless = peers.failing_pools > 2 or len(self.sample.failures) > 2 * MAX_REST
            return Review(wait=wait, failures_short=MAX_REST if is_hopeless else 0)
        short = (self.bar - max(odds, hoped)) / -log(at_best.failure_share)
        return Review(wait=wait, failures_short=int(min(MAX_REST, short / 2)))


def _worth_weighing(tails: list[Tail]) -> list[Tail]:
    # Of the tails with equally many good runs, the last has the most failures.
    longest = {tail.good: tail for tail in tails}.values()
    return [each for each in longest if each.failures >= MIN_FAILURES and each.share > MIN_EXCESS]
