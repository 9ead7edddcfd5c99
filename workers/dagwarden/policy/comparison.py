"""A place's latest setbacks, beside how the same kind of job does elsewhere."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from heapq import nlargest
from itertools import accumulate
from math import ceil, comb, exp, inf, lgamma, log2
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from dagwarden.model import Attempt, Ending, Outcome, Place
from dagwarden.policy.evidence import (
    ANY,
    EVICTION,
    SAMPLE,
    SUCCESS,
    duration,
    horizon,
    job_of,
    slowest,
)
from dagwarden.policy.places import (
    HOST,
    PART,
    POOL,
    TRAIT,
    host_of,
    key,
    level,
    part_of,
    places_of,
    site_of,
)
from dagwarden.policy.tuning import FAR, MANY, SETTLING, SEVERAL, SLOWER
from dagwarden.policy.verdict import Moment, Sample

_started = attrgetter("started")


class Counts(NamedTuple):
    bad: int
    good: int

    @property
    def share(self) -> float:
        return self.bad / max(1, self.bad + self.good)


def chance(here: Counts, elsewhere: Counts) -> float:
    """Of these results, were the place as good as the others (beta-binomial, Jeffreys's prior)."""
    if here.share < elsewhere.share + 1 / SLOWER:  # so little worse, it does more good than harm
        return 1.0
    bad, good = elsewhere.bad + 0.5, elsewhere.good + 0.5
    log_ratio = _log_beta(bad + here.bad, good + here.good) - _log_beta(bad, good)
    return comb(sum(here), here.bad) * exp(log_ratio)


class Comparison:
    """`setbacks` are all failures or all evictions, newest first."""

    def __init__(self, moment: Moment, place: Place, setbacks: Sequence[Attempt]) -> None:
        self._moment, self._evidence, self.place = moment, moment.evidence, place
        self.latest = latest = setbacks[0]
        self._running_here = self._evidence.running_at(place)
        self.is_new = not self._evidence.has_worked(place)
        own = self._evidence.kind(latest.kind)
        is_rare = len(own.nodes) < SEVERAL
        others = (*own.results, *self._evidence.all_running(latest.kind)) if is_rare else ()
        are_many = len(self._evidence.kinds) > MANY or len({a.kind for a in setbacks}) >= SEVERAL
        is_alone = is_rare and are_many and len(set(map(job_of, others))) < SEVERAL
        self.kind = ANY if is_alone else latest.kind
        self._horizon = horizon(duration(latest)) + SETTLING
        alike = [each for each in setbacks if self._is_of_kind(each) and self._is_alike(each)]
        self.setbacks = _independent(alike, by_node=is_alone or not is_rare)
        self._horizon = _rounded_up(horizon(slowest(self.setbacks)))

    @cached_property
    def tails(self) -> list[Counts]:
        """From each setback up to now, so that a long good past hides no new fault."""
        return self._tails(self._good_here)

    @property
    def hopeful_tails(self) -> list[Counts]:
        """The same, were all the jobs that run there to end well."""
        if self.latest.outcome is EVICTION:  # which count only while nothing gets done
            return [each for each in self.tails if not each.good]
        return self._tails({*self._good_here, *filter(self._is_of_kind, self._running_here)})

    def _tails(self, good: Iterable[Attempt]) -> list[Counts]:
        onsets = accumulate((each.started - 1 for each in self.setbacks), min)
        starts = [each.started for each in good]
        return [Counts(n, sum(s >= onset for s in starts)) for n, onset in enumerate(onsets, 1)]

    @property
    def streak(self) -> Counts:
        return Counts(sum(not each.good for each in self.tails), 0)

    @property
    def has_recovered(self) -> bool:
        return sum(each.started >= self.latest.ended for each in self._good_here) > 1

    @cached_property
    def good_elsewhere(self) -> list[Attempt]:
        # A success may yet be failed by its POST script, as the jobs here were.
        ended_by = self.latest.ended - SETTLING if self.latest.ending is Ending.POST else inf
        return [
            a for a, places in self._sample.good if self.place not in places and a.ended < ended_by
        ]

    @cached_property
    def bad_elsewhere(self) -> list[Attempt]:
        return [each for each, places in self._sample.bad if self.place not in places]

    @cached_property
    def seasoned(self) -> Counts:
        """On the slots that had worked before: new holes cannot spoil this count."""
        has_bad = any(map(self._is_seasoned, self.bad_elsewhere))
        return _count(
            list(filter(self._is_seasoned, self._chance_failures)) if has_bad else [],
            list(filter(self._is_seasoned, self.good_elsewhere)),
        )

    @cached_property
    def is_noisy(self) -> bool:
        """Whether slots that run jobs well, before or after, have such setbacks too."""
        noise = set(filter(self._is_on_a_working_slot, self.bad_elsewhere))
        return bool(noise) and not noise.isdisjoint(self._chance_failures)

    def _is_on_a_working_slot(self, failure: Attempt) -> bool:
        # Not one whose place was excluded for it, and has been mended since.
        return self._is_seasoned(failure) or (
            self._sample.latest_good.get(part_of(failure), 0.0) >= failure.ended
            and failure.ended > self._evidence.record(site_of(failure)).counts_from
        )

    @cached_property
    def elsewhere(self) -> Counts:
        overall = _count(self._chance_failures, self.good_elsewhere)
        is_better = self.seasoned.good >= MANY and self.seasoned.share < overall.share
        return self.seasoned if is_better else overall

    def peers(self, here: Counts) -> Counts:
        """A place that also has good runs may only be unlucky, so no other's failure is excused."""
        if here.good:
            return self._without_stragglers(self._all_elsewhere)
        return self._without_stragglers(self.elsewhere) if self.is_noisy else self.elsewhere

    @cached_property
    def _all_elsewhere(self) -> Counts:
        return _count(self.bad_elsewhere, self.good_elsewhere)

    def _without_stragglers(self, counts: Counts) -> Counts:
        """As a workflow ends, its last results are the slow successes of jobs begun long before."""
        if len(self._evidence.kind(self.kind).results) < SAMPLE:
            return counts
        return Counts(counts.bad, min(counts.good, max(self._begun - counts.bad, 0)))

    @cached_property
    def _begun(self) -> int:
        """The runs that began since the oldest result of the sample."""
        results = self._evidence.kind(self.kind).results
        runs = *results, *self._evidence.all_running(self.kind)
        return sum(each.started >= results[0].ended for each in runs)

    def has_witness(self, setbacks: Sequence[Attempt]) -> bool:
        """A good run that began amid the failures. An outage or a block of bad nodes has none."""
        first = min(each.started for each in setbacks) - SETTLING * self.is_new
        last = max(each.started for each in setbacks) + SETTLING * self.is_new
        return any(first <= each.started <= last for each in self.sure_elsewhere)

    def pairs(self, setbacks: Sequence[Attempt]) -> int:
        """How many of these jobs have since done well elsewhere."""
        starts = {job_of(each): each.started for each in self.sure_elsewhere}
        return sum(starts.get(job_of(each), 0.0) > each.started for each in setbacks)

    @cached_property
    def _good_here(self) -> list[Attempt]:
        # Machines at one place are alike, but an eviction may come at any time.
        pick = max if self.latest.outcome is EVICTION else min
        begun_by = self._moment.now - pick(map(duration, self.setbacks)) - SETTLING
        good = [each for each in self._running_here if each.started <= begun_by]
        good += filter(self._is_good, self._evidence.record(self.place).results)
        return list(filter(self._is_of_kind, good))

    @cached_property
    def _sample(self) -> Sample:
        name = self.kind, self.latest.outcome, self.latest.result, self._horizon
        if name not in self._moment.samples:
            self._moment.samples[name] = self._take_sample()
        return self._moment.samples[name]

    def _take_sample(self) -> Sample:
        """The kind's latest results, and its running jobs that have outlived the setbacks."""
        kind, seconds = self._evidence.kind(self.kind), self._horizon
        bad = [
            a for a in kind.results if self._is_bad(a) and not self._moment.standings.explains(a)
        ]
        if bad and kind.longest is None:  # a bug takes its time on a slow machine
            seconds = max(seconds, horizon(median(map(duration, bad))))
        running = self._evidence.all_running(self.kind)
        old = [each for each in running if self._moment.now - each.started >= seconds]
        good = [*filter(self._is_good, kind.results), *nlargest(SAMPLE, old, key=_started)]
        good.sort(key=_started)
        placed = [(each, places_of(each)) for each in good]
        latest = {place: each.started for each, places in placed for place in places}
        return Sample(placed, [(each, places_of(each)) for each in bad], latest)

    @cached_property
    def sure_elsewhere(self) -> list[Attempt]:
        """The good runs that no late news of a failure can explain."""
        begun_by = self._moment.now - self._horizon - SETTLING
        return [each for each in self.good_elsewhere if each.ended or each.started <= begun_by]

    @cached_property
    def _chance_failures(self) -> list[Attempt]:
        """Less those of places that only fail, or two holes would excuse each other."""
        if not (self.is_new or self.has_witness(self.setbacks[: max(self.streak.bad, SEVERAL)])):
            return self.bad_elsewhere
        # Failures show sooner than successes, so a job that has outlived one ends a streak too.
        begun_by = self._moment.now - min(map(duration, self.setbacks)) - SETTLING
        latest_good = dict(self._sample.latest_good)
        for each in self._evidence.all_running(self.kind):
            for place in places_of(each) if each.started <= begun_by else ():
                latest_good[place] = max(each.started, latest_good.get(place, 0.0))
        firsts = {a for a in self.bad_elsewhere if not self._moment.opinions.is_repeat(a)}
        streaks = Counter(
            place
            for each in firsts
            for place in places_of(each)
            if each.started - SETTLING > latest_good.get(place, 0.0) and level(place) != TRAIT
        )
        excused = {each for each in firsts if any(streaks[p] > 1 for p in places_of(each))}
        turned = self._moment.opinions.turned_pools
        rest = [a for a in self.bad_elsewhere if a not in excused and a.pool not in turned]
        # Where jobs often fail, some places are bound to fail twice in a row.
        return rest if FAR * len(rest) < len(self.good_elsewhere) else self.bad_elsewhere

    def _is_of_kind(self, run: Attempt) -> bool:
        return self.kind in (ANY, run.kind)

    def _is_seasoned(self, run: Attempt) -> bool:
        return 0 < self._evidence.worked.get(key(part_of(run)), 0.0) <= run.started

    def _is_alike(self, run: Attempt) -> bool:
        """A job that ends much later, and in another way, is another story."""
        return run.result == self.latest.result or duration(run) <= self._horizon

    def _is_bad(self, run: Attempt) -> bool:
        is_eviction = run.outcome is EVICTION
        return run.outcome is self.latest.outcome and (is_eviction or self._is_alike(run))

    def _is_good(self, run: Attempt) -> bool:
        if run.outcome is Outcome.FAILURE:
            return self.latest.outcome is not EVICTION and not self._is_alike(run)
        return run.outcome is SUCCESS or not run.ended


def is_spread(moment: Moment, place: Place, runs: Sequence[Attempt]) -> bool:
    """Whether no narrower place explains these runs: they lie on several, or on most."""
    hosts = set(map(host_of, runs))
    if level(place) == PART or len(hosts) >= SEVERAL:
        return True
    if level(place) == TRAIT:
        return False
    if level(place) == POOL and (live := _hosts_in(moment, place)) > 1:
        return len(hosts) >= max(2, live / 2)
    parts = set(map(part_of, runs))
    return len(hosts) > 1 or len(parts) >= SEVERAL or not _has_other_part(moment, hosts.pop(), runs)


def is_whole(moment: Moment, place: Place, run: Attempt, *alike: Attempt) -> bool:
    """Whether it goes by a wider name: a pool's only host, or a slot with no sound one by it."""
    if level(place) == PART:
        return not _has_other_part(moment, host_of(run), [run, *alike])
    is_pools = level(place) == HOST and bool(place.pool)
    return is_pools and _hosts_in(moment, Place(place.pool)) <= 1


def _hosts_in(moment: Moment, pool: Place) -> int:
    return len(moment.machines.hosts(pool.pool) or {each.host for each in _seen_at(moment, pool)})


def _has_other_part(moment: Moment, host: Place, runs: Sequence[Attempt]) -> bool:
    if not set(map(part_of, _seen_at(moment, host))) <= set(map(part_of, runs)):
        return True
    slots = {each.slot for each in runs}
    return all(slots) and bool(moment.machines.has_slot_besides(slots, host))


def _seen_at(moment: Moment, place: Place) -> list[Attempt]:
    evidence = moment.evidence
    results = *evidence.record(Place(place.pool)).results, *evidence.record(place).results
    return [*(each for each in results if place in places_of(each)), *evidence.running_at(place)]


def _independent(setbacks: Sequence[Attempt], *, by_node: bool) -> list[Attempt]:
    """Less those that may share one cause: a job's, a node's, or one act of preemption."""
    if setbacks[0].outcome is EVICTION:
        kept = [setbacks[0]]
        for each in setbacks[1:]:
            kept += [each] if each.ended <= kept[-1].started else []
        return kept
    jobs = _at_most(1, job_of, setbacks)
    return _at_most(2, lambda each: each.node, jobs) if by_node else jobs


def _at_most(
    limit: int, group: Callable[[Attempt], Hashable], runs: Iterable[Attempt]
) -> list[Attempt]:
    seen: Counter[Hashable] = Counter()
    kept = []
    for each in runs:
        seen[group(each)] += 1
        kept += [each] if seen[group(each)] <= limit else []
    return kept


def _count(bad: Sequence[Attempt], good: Sequence[Attempt]) -> Counts:
    """The failures beside one generation of jobs must not be set against two."""
    ended = sum(bool(each.ended) for each in good)
    return Counts(len(bad), max(ended, len(good) - ended) if bad else len(good))


def _rounded_up(seconds: float) -> float:
    """By a fifth at most, so that places share their samples."""
    return float(2 ** (ceil(4 * log2(seconds)) / 4))


def _log_beta(alpha: float, beta: float) -> float:
    return lgamma(alpha) + lgamma(beta) - lgamma(alpha + beta)
