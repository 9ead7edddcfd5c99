"""The default rule: a place is bad if it fails, or evicts, jobs that do well elsewhere.

The hard cases:
- A bug fails everywhere, so no peer has a good run to show.
- An outage, or a block of bad nodes, meets one pool after another. So a conviction needs a
  witness: a good run that began elsewhere amid the failures. A pause holds the place until then.
- One sick host must not take its pool with it, nor one bad node a second pool.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import exp

from dagwarden.model import Attempt, Cause, Ending, Place, State
from dagwarden.policy import tuning
from dagwarden.policy.outcome import is_named_pool_fault
from dagwarden.policy.peers import Peers
from dagwarden.policy.places import Places
from dagwarden.policy.sample import Sample, take_samples
from dagwarden.policy.score import Counts, score
from dagwarden.policy.tuning import HEAD_START, PAUSE_BAR, REPEATS, SEVERAL
from dagwarden.policy.verdict import Moment, Trouble, Verdict
from dagwarden.policy.window import FAILURE, SUCCESS, duration


def review(places: Places, place: Place, moment: Moment) -> Iterator[Verdict]:
    yield from _named_faults(places, place, moment)
    for sample in take_samples(places, place, moment.now):
        yield Comparison(places, sample, moment).verdict()


class Comparison:
    def __init__(self, places: Places, sample: Sample, moment: Moment) -> None:
        self._places, self._sample, self._moment = places, sample, moment
        self._peers, self._settings = Peers(places, sample, moment.now), places.settings
        self._window = places.evidence.window(place := sample.place)
        pool = places.evidence.window(Place(place.pool))
        self._quiet_seconds = moment.now - sample.latest.ended
        self._is_new = place.host is None and not pool.has_succeeded
        was_excluded = place in places.states.backoffs
        is_doubted = self._is_new or was_excluded or not (pool.has_succeeded or pool.running)
        self._head_start = HEAD_START * is_doubted
        is_open = any((place.pool, a.host) not in places.states.restricted for a in sample.bad)
        self._has_only_failed = self._is_new and is_open and not sample.has_good_run

    def verdict(self) -> Verdict:
        peers, has_failed = self._peers, self._sample.latest.outcome is FAILURE
        if peers.do_the_same:
            return Verdict()
        is_comparable = peers.counts.good and self._is_timely()
        if is_comparable and (found := self._exclusion() or (has_failed and self._probation())):
            return found
        verdict = self._doubt() if has_failed else Verdict()
        odds = self._sample.strongest(peers.at_best, 1)[0] + self._head_start
        verdict.may_ripen |= bool(peers.young) and odds >= PAUSE_BAR
        verdict.may_ripen = verdict.may_ripen or (has_failed and self._lacks_only_good_runs())
        return verdict

    def _lacks_only_good_runs(self) -> bool:
        """Whether more of them elsewhere would convict it, with no further failure here."""
        odds = self._sample.strongest(Counts(0, tuning.PEER_RESULTS), SEVERAL)[0]
        return (
            odds + self._head_start >= tuning.EXCLUSION_BAR
            and self._peers.counts.share <= tuning.CLEAN_SHARE
            and self._places.evidence.is_running(self._sample.kind)
        )

    def _exclusion(self) -> Verdict | None:
        elsewhere, bar = self._peers.counts, tuning.EXCLUSION_BAR - self._head_start
        # Ordinary preemption may hit a place that works a few times in a row.
        may_be_preemption = self._sample.latest.outcome is not FAILURE and not self._head_start
        odds, tail = self._sample.strongest(elsewhere, SEVERAL * (1 + may_be_preemption))
        # A wave of bad nodes' retries must not do it, so it has to stand without them.
        retries = (
            0
            if self._is_new
            else sum(map(self._has_failed_elsewhere, self._sample.bad[: tail.bad]))
        )
        odds = min(odds, score(tail._replace(bad=tail.bad - retries), elsewhere))
        if odds < bar or not self._is_its_own(tail, SEVERAL):
            return None
        verdict = self._conviction(State.EXCLUDED, tail, elsewhere)
        verdict.numbers["odds_against_chance"] = round(exp(min(odds, 30)))
        verdict.numbers["odds_needed"] = round(exp(bar))
        return verdict

    def _probation(self) -> Verdict | None:
        """With no job left to eat, a hole never shows enough failures for an exclusion."""
        peers, streak = self._peers, self._sample.streak
        is_last_word = (
            not self._moment.has_idle_jobs
            or self._quiet_seconds >= self._settings.exclusion_seconds
            or self._sample.place in self._places.states.restricted  # by another DAG's word
        )
        elsewhere = peers.of_working if len(peers.failing) <= len(peers.working) else peers.counts
        if not (
            (self._has_only_failed or (is_last_word and streak.bad >= SEVERAL))
            and elsewhere.good >= REPEATS
            and elsewhere.share
            <= (tuning.CLEAN_SHARE if self._head_start else tuning.LEAST_PEER_SHARE)
            and score(streak, elsewhere) + HEAD_START * is_last_word >= PAUSE_BAR
            and self._quiet_seconds >= tuning.SETTLING
            and self._is_its_own(streak, 1 if self._is_new else REPEATS)
        ):
            return None
        return self._conviction(State.PROBATION, streak, elsewhere)

    def _doubt(self) -> Verdict:
        """Whether it should get no jobs while evidence comes in."""
        sample, peers = self._sample, self._peers
        odds = score(sample.streak, peers.at_best) + self._head_start
        is_untested = self._has_only_failed and odds > 0 and not self._window.is_needed
        # Where several pools fail and no job runs well, a bug is likelier than so many holes.
        has_choice = bool(peers.at_best.good) or (
            not peers.is_trouble_widespread
            and (bool(peers.open) or (is_untested and self._has_untried_pool()))
        )
        is_grave = has_choice and (is_untested or (sample.streak.bad > 1 and odds >= PAUSE_BAR))
        is_near = self._quiet_seconds < tuning.GRACE and (has_choice or self._has_other_hosts())
        verdict = Verdict(is_near=is_near, may_ripen=is_grave)
        if is_grave and self._should_pause():
            verdict.state, verdict.kind = State.PAUSED, sample.kind
            verdict.cause = Cause.FAILURES
        return verdict

    def _should_pause(self) -> bool:
        """Slow start: it gets jobs again once a peer has news, or later the more it has failed."""
        sample, peers = self._sample, self._peers
        seconds = self._settings.exclusion_seconds * 2.0 ** (sample.streak.bad - 1)
        is_over = self._quiet_seconds >= min(seconds, self._settings.max_wait_seconds)
        has_news = max(peers.good_starts, default=0.0) >= sample.latest.started - tuning.WAVE
        has_news &= not (self._has_only_failed and peers.young > peers.of_working.good)
        if is_over or has_news or peers.is_trouble_widespread:
            return False
        return self._has_only_failed or self._is_spread(sample.streak, REPEATS)

    def _has_other_hosts(self) -> bool:
        """On which the jobs may well run: the failures could be one sick host's."""
        is_pool = self._sample.place.host is None and not self._peers.is_trouble_widespread
        return is_pool and not self._is_spread(self._sample.tails[-1], REPEATS)

    def _has_untried_pool(self) -> bool:
        return bool(self._moment.machines.has_pool_besides(self._places.evidence.pools.keys()))

    def _is_timely(self) -> bool:
        """With no witness, older good runs do if nothing has changed, or no fresher are to come."""
        seconds = self._moment.now - self._sample.spell()[0]
        has_waited = seconds >= self._settings.exclusion_seconds or not self._moment.has_idle_jobs
        is_plain = self._head_start or (has_waited and self._sample.streak.bad >= tuning.MANY)
        return bool(is_plain and not self._peers.turned) or self._peers.have_witness()

    def _is_its_own(self, tail: Counts, hosts: int) -> bool:
        """Whether the bad runs are not one host's, nor those of known bad nodes, nor long past."""
        sample = self._sample
        histories = map(self._places.evidence.history, sample.bad[: tail.bad])
        if self._is_new:  # it has no good name to lose, and may be handed another hole's victims
            nodes = sum(len(each.pools) + each.refunds <= SEVERAL for each in histories)
        else:
            nodes = sum(each.first_pool in (None, sample.place.pool) for each in histories)
        later = sum(each.started >= sample.latest.ended for each in self._window.latest(SUCCESS))
        # A success that a POST script has yet to see proves nothing against one that it failed.
        has_recovered = later >= REPEATS and sample.latest.ending is not Ending.POST
        is_enough = nodes >= min(SEVERAL, tail.bad) and not has_recovered
        return is_enough and self._is_spread(tail, hosts)

    def _has_failed_elsewhere(self, failure: Attempt) -> bool:
        return self._places.evidence.history(failure).pools[:1] not in ((), (failure.pool,))

    def _is_spread(self, tail: Counts, hosts: int) -> bool:
        bad = self._sample.bad[: tail.bad]
        return self._places.is_spread(self._sample.place, bad, hosts, self._moment.machines)

    def _conviction(self, state: State, tail: Counts, elsewhere: Counts) -> Verdict:
        sample, peers, bad = self._sample, self._peers, self._sample.bad[: tail.bad]
        alike = len(peers.alike) if elsewhere == peers.counts else 0
        trouble: Trouble = "failed" if sample.latest.outcome is FAILURE else "evicted"
        numbers = {
            f"{trouble}_jobs": tail.bad,
            "good_runs": tail.good,
            "failing_hosts": len({each.host for each in bad}),
            "slowest_failure_seconds": round(max(map(duration, bad)), 2),
            "seconds_to_count_as_good_run": round(sample.horizon, 2),
            "failures_elsewhere": elsewhere.bad,
            "good_runs_elsewhere": elsewhere.good,
            "working_pools_compared": len(peers.working) + alike,
            "other_failing_pools": len(peers.failing) + peers.blamed - alike,
        }
        shares = tail.share, elsewhere.share
        cause = Cause.FAILURES if trouble == "failed" else Cause.EVICTIONS
        return Verdict(state, cause, numbers, bad, sample.kind, trouble, *shares)


def _named_faults(places: Places, place: Place, moment: Moment) -> Iterator[Verdict]:
    """The place's latest run of failures whose codes are always the pool's."""
    named: list[Attempt] = []
    for each in reversed(places.evidence.window(place).results):
        if each.outcome is SUCCESS and named:
            break
        if is_named_pool_fault(each, places.settings) and places.counts(each):
            named.append(each)
    if named and places.is_spread(place, named, SEVERAL, moment.machines):
        yield Verdict(State.EXCLUDED, Cause.POOL_FAULT_CODE, {"failed_jobs": len(named)}, named)
