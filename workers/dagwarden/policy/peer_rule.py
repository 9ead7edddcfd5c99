"""The default rule: a place is bad if it fails jobs that do well elsewhere.

The hard cases:
- A bug fails everywhere, so no peer has a good run to show.
- Two black holes must not excuse each other, so failing peers are left out of the comparison.
- With most peers left out, a slow log or an outage that began a moment ago could pass for health,
  so the rest must then show more.
- One sick host must not take its pool with it.
- A kind of job that runs on one pool only has no peers, and convicts nobody.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from math import inf
from operator import attrgetter

from dagwarden.model import Attempt, Machines, Outcome, Place
from dagwarden.policy import wording
from dagwarden.policy.blame import is_named_pool_fault
from dagwarden.policy.case import SETTLING_SECONDS, Case, Finding, at_most, build_case
from dagwarden.policy.comparison import MIN_FAILURES, Comparison
from dagwarden.policy.doubt import doubted_since, fewest_failures
from dagwarden.policy.odds import duration, horizon
from dagwarden.policy.rule import OLDEST_CASE, PATIENCE, Review, Rule
from dagwarden.policy.survey import has_good_run

# ln of the odds that a verdict takes. A good record earns the benefit of more doubt.
BAR = 9.0
BAR_WITHOUT_GOOD_RECORD = 6.0
BAR_FOR_SPREAD = 4.0  # that failures which are no accident are not those of a host or two
SEVERAL = 3  # hosts that speak for a pool, and kinds that speak for all kinds
MANY_KINDS = 7
LATEST_FAILURES = 8  # that say how long a pool takes to fail

Filter = Callable[[Attempt], bool]


class PeerRule(Rule):
    def review(self, place: Place, now: float, fleet: Machines) -> Review:
        if place.host is not None and len(self.evidence.record(Place(place.pool)).hosts) < 2:
            return Review()  # the review of its pool sees the same evidence
        review = self._weigh(place, now, self.counts, self._bar(place))
        if review.finding is None or place.host is not None:
            return review
        if review.finding.is_tentative:
            return Review(self._narrowed(review.finding, fleet))
        return self._pool_or_host(review.finding, now, fleet)

    def may_exclude(self, place: Place, fleet: Machines) -> bool:
        return True

    def exclusion_seconds(self, earlier_exclusions: int, pace: int) -> float:
        first, most = self.settings.exclusion_seconds, self.settings.max_exclusion_seconds
        return min(first / pace * 2.0 ** (earlier_exclusions / pace), max(first, most))

    def is_verdict_near(self, pool: str, now: float) -> bool:
        record = self.evidence.record(Place(pool))
        latest = record.latest_failure()
        if latest is None:
            return False
        quiet = now - latest.ended
        if record.has_succeeded and quiet > PATIENCE + 2 * duration(latest):
            return False
        if now - (record.failing_since or latest.started) < PATIENCE + 2 * duration(latest):
            return True
        return self._runs_well_somewhere(record.failures(), now)

    def doubted_since(self, place: Place, now: float) -> float:
        failures = self.evidence.record(place).failures()
        if len(failures) < fewest_failures(place, self.standings) or self.standings.trusts(place):
            return inf
        # This keeps a bug that fails everywhere cheap to watch.
        have_all_failed = all(record.failing_since for record in self.evidence.pools.values())
        if have_all_failed and not self._runs_well_somewhere(failures, now):
            return inf
        cases = [self._case(place, failures[0].kind, now, self.counts)]
        if self._are_kinds_narrow(failures):
            cases.append(self._case(place, None, now, self._few_of_each_kind(self.counts)))
        return min(doubted_since(self.evidence, self.standings, place, c, now) for c in cases)

    def counts(self, failure: Attempt) -> bool:
        """A node that also fails on a working pool clears this one."""
        if not super().counts(failure):
            return False
        for pool in self.evidence.nodes.other_pools(failure):
            if self._is_working(Place(pool), failure):
                return is_named_pool_fault(failure, self.settings)
        return True

    def _runs_well_somewhere(self, failures: list[Attempt], now: float) -> bool:
        kind = None if self.evidence.is_rare(failures[0].kind) else failures[0].kind
        age = max(map(duration, failures[:LATEST_FAILURES])) + SETTLING_SECONDS
        return has_good_run(self.evidence, kind, self.evidence.clock(now) - age)

    def _bar(self, place: Place) -> float:
        is_new = place.host is None and not self.evidence.record(place).has_succeeded
        return BAR_WITHOUT_GOOD_RECORD if is_new or place in self.standings.pasts else BAR

    def _is_working(self, pool: Place, failure: Attempt) -> bool:
        if pool in self.standings.restricted:
            return False
        record = self.evidence.record(pool)
        begun_by = failure.ended - horizon([failure]) if record.running else 0.0
        if not (record.has_lately_succeeded() or record.has_survivor(0.0, begun_by)):
            return False
        if not record.failing_since or record.has_survivor(record.failing_since, begun_by):
            return True
        # A hole that has just opened still has its jobs from before.
        spell = {each.node for each in record.spell()}
        return failure.node not in spell or len(spell) < MIN_FAILURES

    def _weigh(self, place: Place, now: float, counts: Filter, bar: float) -> Review:
        record = self.evidence.record(place)
        failures = record.failures()
        if not failures or now - failures[0].ended > OLDEST_CASE:
            return Review()
        if record.has_recovered_from(failures[0]):
            return Review()
        if named := self._named_faults(place):
            return Review(wording.named_fault(place, named))
        if len(failures) < MIN_FAILURES and (place.host or record.has_succeeded):
            return Review()
        review = self._compare(place, failures[0].kind, now, counts, bar)
        if review.finding is not None or not self._are_kinds_narrow(failures):
            return review
        wider = self._compare(place, None, now, self._few_of_each_kind(counts), bar)
        waits = [each.wait for each in (review, wider) if each.wait is not None]
        return wider._replace(wait=min(waits, default=None))

    def _compare(
        self, place: Place, kind: str | None, now: float, counts: Filter, bar: float
    ) -> Review:
        case = self._case(place, kind, now, counts)
        return Comparison(self.evidence, self.standings, place, case, now, bar).review()

    def _case(self, place: Place, kind: str | None, now: float, counts: Filter) -> Case:
        results, running = self.evidence.record(place).results, self.evidence.running(place)
        return build_case(results, running, kind, self.evidence.clock(now), counts)

    @staticmethod
    def _few_of_each_kind(counts: Filter) -> Filter:
        """No one kind may carry a case of all: it could be a broken kind that runs only here."""
        return at_most(2, attrgetter("kind"), counts)

    def _pool_or_host(self, finding: Finding, now: float, fleet: Machines) -> Review:
        pool = finding.place
        failing = Counter(failure.host for failure in finding.failures)
        live = fleet.hosts(pool.pool) or set(self.evidence.record(pool).hosts)
        closed = {host.host for host in self.standings.automatic_hosts(pool.pool)}
        if len(live) == 1 or (len(live) < SEVERAL and live <= self._repeaters(failing) | closed):
            return Review(finding)
        if len(failing) >= SEVERAL:
            # Weigh it again with no host failing more than the third worst.
            limit = failing.most_common(SEVERAL)[-1][1]
            evenly = at_most(limit, attrgetter("host"), self.counts)
            review = self._weigh(pool, now, evenly, BAR_FOR_SPREAD)
            spread = review.finding
            if (
                spread
                and not spread.is_tentative
                and len({f.host for f in spread.failures}) >= SEVERAL
            ):
                return Review(finding)
        if len(failing) == 1 and not self.standings.covers(host := Place(pool.pool, *failing)):
            return Review(replace(finding, place=host))
        return Review()

    def _narrowed(self, tentative: Finding, fleet: Machines) -> Finding | None:
        """In a pool that has worked, what one host did alone is that host's."""
        pool, failing = tentative.place, {failure.host for failure in tentative.failures}
        record = self.evidence.record(pool)
        live = fleet.hosts(pool.pool) or record.hosts
        if not record.has_succeeded or len(failing) > 1 or len(live) == 1:
            return tentative
        host = Place(pool.pool, *failing)
        return None if self.standings.covers(host) else replace(tentative, place=host)

    @staticmethod
    def _repeaters(failing: Counter[str]) -> set[str]:
        return {host for host, failures in failing.items() if failures > 1}

    def _are_kinds_narrow(self, failures: list[Attempt]) -> bool:
        if len({failure.kind for failure in failures}) >= SEVERAL:
            return True
        return self.evidence.is_rare(failures[0].kind) and len(self.evidence.kinds) >= MANY_KINDS

    def _named_faults(self, place: Place) -> list[Attempt]:
        """The place's latest run of failures whose codes are always the pool's."""
        named: list[Attempt] = []
        if self.settings.pool_fault_exit_codes or self.settings.pool_fault_hold_codes:
            for result in reversed(self.evidence.record(place).results):
                if result.outcome is Outcome.SUCCESS:
                    if named:
                        break
                elif is_named_pool_fault(result, self.settings) and self.counts(result):
                    named.append(result)
        hosts = {Place(place.pool, failure.host) for failure in named}
        is_dealt_with = len(hosts) < SEVERAL and all(map(self.standings.covers, hosts))
        return [] if is_dealt_with else named
