"""The other side of the score: how a sample's kind of job fares elsewhere."""

from __future__ import annotations

from itertools import chain
from math import inf

from dagwarden.model import Ending
from dagwarden.policy import tuning
from dagwarden.policy.places import Places
from dagwarden.policy.sample import Sample
from dagwarden.policy.score import Counts, score
from dagwarden.policy.tuning import PEERS, SETTLING, SEVERAL
from dagwarden.policy.window import FAILURE, SUCCESS, Window


class Peers:
    def __init__(self, places: Places, sample: Sample, now: float) -> None:
        self._sample, self._now = sample, now
        self.working: list[Counts] = []
        self.good_starts: list[float] = []
        self.failing: list[int] = []  # the streaks of those that fail, and are not blamed yet
        self.blamed = 0
        self.turned = 0  # pools that have worked, and now fail job after job
        self.open = 0  # pools on which the jobs may well run
        self.young = 0  # jobs on those, too young to tell
        self.at_best = Counts(0, 0)  # on those, were all the young jobs to end well
        self._reruns = 0  # successes that were not their job's first run
        self._survey(places)
        bad, good = sum(p.bad for p in self.working), sum(p.good for p in self.working)
        self.of_working = Counts(bad, good)
        # Failing pools are left out, so that two holes do not excuse each other. But if several do
        # not stand out, they count: the working ones could be just the lucky ones.
        alike = [n for n in self.failing if score(Counts(n, 0), self.of_working) < tuning.PAUSE_BAR]
        self.alike = alike if len(alike) > 1 else []
        self.counts = Counts(bad + sum(self.alike), good)

    @property
    def is_trouble_widespread(self) -> bool:
        troubled = max(len(self.failing), self.turned)
        return troubled >= SEVERAL and SEVERAL * troubled > self.open

    @property
    def do_the_same(self) -> bool:
        """Whether jobs end so on purpose: they do it where they work, and then run again."""
        is_common = self.of_working.share >= tuning.NORMAL_SHARE
        is_rerun = 2 * self._reruns > self.of_working.good
        return is_common and is_rerun and self._sample.latest.outcome is FAILURE

    def have_witness(self) -> bool:
        """Whether a good run began amid the bad ones. Well amid, if others have turned bad too."""
        (first, last), margin = self._sample.spell(), SETTLING * bool(self.turned)
        return any(first + margin <= start <= last - margin for start in self.good_starts)

    def _survey(self, places: Places) -> None:
        pools, (own, host) = list(places.evidence.pools.items()), self._sample.place
        stride = max(1, len(pools) // PEERS)  # so that the first few are an even sample of all
        for pool, window in chain.from_iterable(pools[first::stride] for first in range(stride)):
            if pool == own:
                if host is not None and len(window.hosts) > 1:
                    self._add(window.without(host))
            elif places.is_closed(pool, self._sample.kind):
                self.blamed += 1
            else:
                self._add(window)
            if len(self.working) >= PEERS or len(self.failing) >= PEERS * SEVERAL:
                break

    def _add(self, window: Window) -> None:
        successes, bad = self._results(window)
        # Jobs from before the results that we have would come without their failed siblings.
        cut = window.results[0].started if window.is_full else 0.0
        kind, begun_by = self._sample.kind, self._now - self._sample.horizon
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
        successes, bad, sample = [], [], self._sample
        kind, outcome, usual_code = sample.kind, sample.latest.outcome, sample.usual_code
        # A success may yet be failed by its POST script, as the sample's were.
        is_by_post = sample.latest.ending is Ending.POST
        confirmed_by = sample.latest.ended - SETTLING if is_by_post else inf
        slowest = sample.slowest_alike
        for a in window.results:
            if kind is not None and a.kind != kind:
                continue
            if a.outcome is SUCCESS and a.ended <= confirmed_by:
                successes.append(a.started)
                self._reruns += a.run > 1
            elif a.outcome is outcome and a.code != usual_code and a.ended - a.started <= slowest:
                bad.append(a.started)
        return successes, bad
