"""The score: how much worse a place's latest jobs have done than the same jobs on working peers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf, lgamma
from typing import NamedTuple

from dagwarden.model import Attempt, Ending
from dagwarden.policy import tuning
from dagwarden.policy.tuning import PEER_RESULTS, PEERS, SETTLING, SEVERAL, SPEED_RATIO, WAVE
from dagwarden.policy.window import SUCCESS, Window


class Counts(NamedTuple):
    bad: int
    good: int

    @property
    def share(self) -> float:
        return self.bad / max(1, self.bad + self.good)


def score(place: Counts, peers: Counts, excess: float = tuning.LEAST_EXCESS) -> float:
    """ln of the Bayes factor for "the place has its own, high share of bad runs" over "its peers'"."""
    if place.share < peers.share + excess or not place.bad:
        return -inf
    scale = min(1.0, PEER_RESULTS / max(1, sum(peers)))
    bad = max(peers.bad, tuning.LEAST_PEER_SHARE * sum(peers)) * scale + tuning.SOUND[0]
    good = peers.good * scale + tuning.SOUND[1]
    return _log_chance(place, *tuning.SICK) - _log_chance(place, bad, good)


def duration(attempt: Attempt) -> float:
    return max(0.0, attempt.ended - attempt.started)


class Sample:
    """A place's bad runs of one kind, or of any, and its good runs since each of them began."""

    def __init__(
        self, bad: Sequence[Attempt], kind: str | None, others: Iterable[Attempt], now: float
    ) -> None:
        self.bad, self.kind = bad, kind  # newest first
        self.slowest = slowest = max(map(duration, bad))
        # A job elsewhere that has run this long is a good run, even on a slower machine.
        self.horizon = min(SPEED_RATIO * slowest + SETTLING, 2 * slowest + tuning.LONGEST_PATIENCE)
        # Here, one that has outlived them is. We hear late of evictions.
        outlived = now - (self.horizon if bad[0].ending is Ending.EVICT else slowest + WAVE)
        good = sorted(
            each.started
            for each in others
            if kind in (None, each.kind)
            and (each.outcome is SUCCESS or (not each.ended and each.started <= outlived))
        )
        self.tails: list[Counts] = []  # shortest first, so that a long good past hides no fault
        onset = inf
        for number, each in enumerate(bad, 1):
            onset = min(onset, each.started)
            self.tails.append(Counts(number, len(good) - bisect_left(good, onset - WAVE)))
        self.streak = sum(not tail.good for tail in self.tails)

    def strongest(self, peers: Counts, fewest: int) -> tuple[float, Counts]:
        longest = {tail.good: tail for tail in self.tails[fewest - 1 :]}.values()
        return max(((score(tail, peers), tail) for tail in longest), default=(-inf, self.tails[0]))


@dataclass
class Peers:
    """How the sample's kind fares elsewhere."""

    sample: Sample
    now: float
    usual_code: int | None  # of most pools' failures, if the sample's is another
    working: list[Counts] = field(default_factory=list)
    failing: list[int] = field(default_factory=list)  # the streaks of those that are not blamed
    blamed: int = 0
    turned: int = 0  # pools that have worked, and now fail job after job
    open: int = 0  # pools on which the jobs may well run
    young: int = 0  # jobs on those, too young to tell
    at_best: Counts = Counts(0, 0)  # on those, were all the young jobs to end well
    good_starts: list[float] = field(default_factory=list)
    reruns: int = 0  # successes that were not their job's first run

    @cached_property
    def of_working(self) -> Counts:
        return Counts(sum(p.bad for p in self.working), sum(p.good for p in self.working))

    @cached_property
    def counts(self) -> Counts:
        """Failing pools that stand out are left out, so that two holes do not excuse each other.
        The rest count, or the working ones could be just the lucky ones."""
        bad, good = working = self.of_working
        alike = (n for n in self.failing if score(Counts(n, 0), working) < tuning.PAUSE_BAR)
        return Counts(bad + sum(alike), good)

    @property
    def is_complete(self) -> bool:
        return len(self.working) >= PEERS or len(self.failing) >= PEERS * SEVERAL

    @property
    def is_trouble_widespread(self) -> bool:
        troubled = max(len(self.failing), self.turned)
        return troubled >= SEVERAL and SEVERAL * troubled > self.open

    @property
    def do_the_same(self) -> bool:
        """Whether jobs end so on purpose: they do it where they work, and then run again."""
        is_common = self.of_working.share >= tuning.NORMAL_SHARE
        return is_common and 2 * self.reruns > self.counts.good

    def add(self, window: Window) -> None:
        successes, bad = self._results(window)
        # Jobs from before the results that we have would come without their failed siblings.
        cut = window.results[0].started if window.is_full else 0.0
        kind, begun_by = self.sample.kind, self.now - self.sample.horizon
        running = window.running.values()
        starts = [a.started for a in running if a.started >= cut and kind in (None, a.kind)]
        survivors = [start for start in starts if start <= begun_by]
        latest_good = max(successes + survivors, default=0.0)
        streak = sum(start > latest_good for start in bad) if bad else 0
        self.turned += streak > 1 and bool(latest_good or window.has_succeeded)
        if streak > SEVERAL or (bad and not latest_good):
            self.failing.append(streak)
            return
        # Not their sum: the failures beside one generation of jobs would be set against two.
        good, young = max(len(successes), len(survivors)), len(starts) - len(survivors)
        if good:
            self.working.append(Counts(len(bad), good))
            self.good_starts += successes + survivors
        if streak <= 1:
            self.open, self.young = self.open + 1, self.young + young
            self.at_best = Counts(self.at_best.bad + len(bad), self.at_best.good + good + young)

    def _results(self, window: Window) -> tuple[list[float], list[float]]:
        """When its successes began, and its runs that ended as the sample's did."""
        successes, bad, kind, latest = [], [], self.sample.kind, self.sample.bad[0]
        # A success may yet be failed by its POST script, as the sample's were.
        confirmed_by = latest.ended - SETTLING if latest.ending is Ending.POST else inf
        slowest = SEVERAL * self.sample.horizon  # a failure that took longer is another story
        for each in window.results:
            if kind is not None and each.kind != kind:
                continue
            if each.outcome is SUCCESS:
                if each.ended <= confirmed_by:
                    successes.append(each.started)
                    self.reruns += each.run > 1
            elif each.outcome is latest.outcome and each.code != self.usual_code:
                if each.ended - each.started <= slowest:
                    bad.append(each.started)
        return successes, bad


def _log_chance(counts: Counts, alpha: float, beta: float) -> float:
    return _log_beta(alpha + counts.bad, beta + counts.good) - _log_beta(alpha, beta)


def _log_beta(alpha: float, beta: float) -> float:
    return lgamma(alpha) + lgamma(beta) - lgamma(alpha + beta)
