"""The default rule: a place is bad if it fails jobs that do well elsewhere.

The hard cases:
- A bug fails everywhere, so no peer has a good run to show.
- Two black holes must not hide each other, so failing peers are left out of the comparison.
- With most peers left out, a slow log or an outage that began a moment ago could pass for health,
  so the rest must then show more.
- One sick host must not take its pool with it.
- A kind of job that runs on one pool only has no peers, and gets no place excluded.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from math import inf
from operator import attrgetter

from dagwarden.model import Attempt, Ending, Machines, Outcome, Place
from dagwarden.policy.baseline import has_good_run
from dagwarden.policy.comparison import MIN_FAILURES, Comparison
from dagwarden.policy.odds import duration, horizon
from dagwarden.policy.outcome import is_named_pool_fault
from dagwarden.policy.rule import OLDEST_FAILURE, PATIENCE, Proposal, Review, Rule
from dagwarden.policy.sample import SETTLING_SECONDS, Sample, at_most, take_sample
from dagwarden.policy.suspect import fewest_failures, suspect_since

# ln of the odds that an exclusion takes. A place that has done well takes more.
BAR = 9.0
BAR_IF_UNPROVEN = 6.0
BAR_FOR_SPREAD = 4.0  # that failures which are no accident are not those of a host or two
SEVERAL = 3  # hosts that speak for a pool, and kinds that speak for all kinds
MANY_KINDS = 7
MAX_PROCS = 2  # of one node: they may all share the node's own fault
LATEST_FAILURES = 8  # that say how long a pool takes to fail

Filter = Callable[[Attempt], bool]


class PeerRule(Rule):
    def review(self, place: Place, now: float, machines: Machines) -> Review:
        if place.host is not None and len(self.evidence.window(Place(place.pool)).hosts) < 2:
            return Review()  # the review of its pool sees the same evidence
        review = self._weigh(place, now, self.counts, self._bar(place))
        if review.proposal is None or place.host is not None:
            return review
        if review.proposal.is_tentative:
            return Review(self._narrowed(review.proposal, machines))
        return self._pool_or_host(review.proposal, now, machines)

    def exclusion_seconds(self, earlier_exclusions: int, pace: int) -> float:
        first, most = self.settings.exclusion_seconds, self.settings.max_exclusion_seconds
        return min(first / pace * 2.0 ** (earlier_exclusions / pace), max(first, most))

    def is_decision_near(self, pool: str, now: float) -> bool:
        window = self.evidence.window(Place(pool))
        latest = window.latest_failure()
        if latest is None:
            return False
        quiet = now - latest.ended
        if window.has_succeeded and quiet > PATIENCE + 2 * duration(latest):
            return False
        if now - (window.failing_since or latest.started) < PATIENCE + 2 * duration(latest):
            return True
        return self._runs_well_somewhere(window.failures(), now)

    def suspect_since(self, place: Place, now: float) -> float:
        failures = self.evidence.window(place).failures()
        if len(failures) < fewest_failures(place, self.states) or self.states.trusts(place):
            return inf
        # This keeps a bug that fails everywhere cheap to watch.
        have_all_failed = all(window.failing_since for window in self.evidence.pools.values())
        if have_all_failed and not self._runs_well_somewhere(failures, now):
            return inf
        samples = [self._sample(place, failures[0].kind, now, self.counts)]
        if self._are_kinds_narrow(failures):
            samples.append(self._sample(place, None, now, self._few_of_each_kind(self.counts)))
        return min(suspect_since(self.evidence, self.states, place, s, now) for s in samples)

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
        is_unproven = self.evidence.is_unproven(place) or place in self.states.backoffs
        return BAR_IF_UNPROVEN if is_unproven else BAR

    def _is_working(self, pool: Place, failure: Attempt) -> bool:
        if pool in self.states.restricted:
            return False
        window = self.evidence.window(pool)
        begun_by = failure.ended - horizon([failure]) if window.running else 0.0
        if not (window.has_lately_succeeded() or window.has_survivor(0.0, begun_by)):
            return False
        if not window.failing_since or window.has_survivor(window.failing_since, begun_by):
            return True
        # A hole that has just opened still has its jobs from before.
        spell = {each.node for each in window.in_spell(window.failures())}
        return failure.node not in spell or len(spell) < MIN_FAILURES

    def _weigh(self, place: Place, now: float, counts: Filter, bar: float) -> Review:
        window = self.evidence.window(place)
        failures = window.failures()
        if not failures or now - failures[0].ended > OLDEST_FAILURE:
            return Review()
        if window.has_recovered_from(failures[0]):
            return Review()
        if named := self._named_faults(place):
            sort = "exit" if named[0].ending in (Ending.EXIT, Ending.REQUEUE) else "hold"
            code = f"{sort} code {named[0].code}"
            reason = f"A job ended with {code}, which the settings blame on the pool."
            return Review(Proposal(place, reason, {"failed_jobs": len(named)}, named))
        if len(failures) < MIN_FAILURES and (place.host or window.has_succeeded):
            return Review()
        review = self._compare(place, failures[0].kind, now, counts, bar)
        if review.proposal is not None or not self._are_kinds_narrow(failures):
            return review
        wider = self._compare(place, None, now, self._few_of_each_kind(counts), bar)
        waits = [each.wait for each in (review, wider) if each.wait is not None]
        return wider._replace(wait=min(waits, default=None))

    def _compare(
        self, place: Place, kind: str | None, now: float, counts: Filter, bar: float
    ) -> Review:
        sample = self._sample(place, kind, now, counts)
        return Comparison(self.evidence, self.states, place, sample, now, bar).review()

    def _sample(self, place: Place, kind: str | None, now: float, counts: Filter) -> Sample:
        results, running = self.evidence.window(place).results, self.evidence.running(place)
        # With so few nodes, the good runs elsewhere are those of the node's own jobs.
        most_procs = inf if kind is not None and self.evidence.is_rare(kind) else MAX_PROCS
        return take_sample(results, running, kind, self.evidence.clock(now), counts, most_procs)

    @staticmethod
    def _few_of_each_kind(counts: Filter) -> Filter:
        """No one kind may carry a sample of all: it could be a broken kind that runs only here."""
        return at_most(2, attrgetter("kind"), counts)

    def _pool_or_host(self, proposal: Proposal, now: float, machines: Machines) -> Review:
        pool = proposal.place
        failing = Counter(failure.host for failure in proposal.failures)
        live = machines.hosts(pool.pool) or set(self.evidence.window(pool).hosts)
        closed = {host.host for host in self.states.automatic_hosts(pool.pool)}
        repeaters = {host for host, failures in failing.items() if failures > 1}
        if len(live) == 1 or (len(live) < SEVERAL and live <= repeaters | closed):
            return Review(proposal)
        if len(failing) >= SEVERAL:
            # Weigh it again with no host failing more than the third worst.
            limit = failing.most_common(SEVERAL)[-1][1]
            evenly = at_most(limit, attrgetter("host"), self.counts)
            spread = self._weigh(pool, now, evenly, BAR_FOR_SPREAD).proposal
            hosts = {failure.host for failure in spread.failures} if spread else set()
            if spread and not spread.is_tentative and len(hosts) >= SEVERAL:
                return Review(proposal)
        if len(failing) == 1 and not self.states.covers(host := Place(pool.pool, *failing)):
            return Review(proposal._replace(place=host))
        return Review()

    def _narrowed(self, tentative: Proposal, machines: Machines) -> Proposal | None:
        """In a pool that has worked, what one host did alone is that host's."""
        pool, failing = tentative.place, {failure.host for failure in tentative.failures}
        window = self.evidence.window(pool)
        live = machines.hosts(pool.pool) or window.hosts
        if not window.has_succeeded or len(failing) > 1 or len(live) == 1:
            return tentative
        host = Place(pool.pool, *failing)
        return None if self.states.covers(host) else tentative._replace(place=host)

    def _are_kinds_narrow(self, failures: list[Attempt]) -> bool:
        if len({failure.kind for failure in failures}) >= SEVERAL:
            return True
        return self.evidence.is_rare(failures[0].kind) and len(self.evidence.kinds) >= MANY_KINDS

    def _named_faults(self, place: Place) -> list[Attempt]:
        """The place's latest run of failures whose codes are always the pool's."""
        named: list[Attempt] = []
        if self.settings.pool_fault_exit_codes or self.settings.pool_fault_hold_codes:
            for result in reversed(self.evidence.window(place).results):
                if result.outcome is Outcome.SUCCESS:
                    if named:
                        break
                elif is_named_pool_fault(result, self.settings) and self.counts(result):
                    named.append(result)
        hosts = {Place(place.pool, failure.host) for failure in named}
        is_dealt_with = len(hosts) < SEVERAL and all(map(self.states.covers, hosts))
        return [] if is_dealt_with else named
