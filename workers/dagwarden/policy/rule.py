"""The default rule: a place is bad if it fails, or evicts, jobs that do well elsewhere.

The hard cases:
- A bug fails everywhere, so no peer has a good run to show.
- An outage, or a block of bad nodes, meets one pool after another. So an exclusion needs a
  witness: a good run that began elsewhere amid the failures. A pause holds the place until then.
- One sick host must not take its pool with it, nor one bad node a second pool.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from math import exp, inf
from statistics import median

from dagwarden.model import Attempt, Outcome, Place, State
from dagwarden.policy import tuning
from dagwarden.policy.breaker import Breaker
from dagwarden.policy.outcome import is_named_pool_fault, named_fault
from dagwarden.policy.score import Counts, Peers, Sample, duration, score
from dagwarden.policy.tuning import MANY, PAUSE_BAR, PEERS, REPEATS, SETTLING, SEVERAL, WAVE
from dagwarden.policy.verdict import Moment, Trouble, Verdict, counted
from dagwarden.policy.window import EVICTION, FAILURE, SUCCESS, Window

SEVERITY = [State.HEALTHY, State.PAUSED, State.PROBATION, State.EXCLUDED]


@dataclass
class Review:
    breaker: Breaker
    place: Place
    moment: Moment

    def __post_init__(self) -> None:
        self._evidence, self._settings = self.breaker.evidence, self.breaker.settings
        self._window, self._now = self._evidence.window(self.place), self.moment.now
        self._is_new = self.place.host is None and not self._window.has_succeeded
        pool = self._evidence.window(Place(self.place.pool))
        is_doubted = self._is_new or not (pool.has_succeeded or pool.running)
        is_doubted |= self.place in self.breaker.states.backoffs
        self._head_start = tuning.HEAD_START * is_doubted

    def verdict(self) -> Verdict:
        """The gravest of those on its failures and on its evictions."""
        verdicts = [Verdict(), *self._named_faults(), *self._weigh(FAILURE), *self._weigh(EVICTION)]
        return replace(
            max(verdicts, key=lambda each: SEVERITY.index(each.state)),
            is_near=any(each.is_near for each in verdicts),
            may_ripen=any(each.may_ripen for each in verdicts),
            suspect_since=min(each.suspect_since for each in verdicts),
        )

    def _weigh(self, outcome: Outcome) -> Iterator[Verdict]:
        covers, evidence = self.breaker.covers, self._evidence
        bad = [each for each in self._window.latest(outcome) if not covers(self.place, each.kind)]
        is_too_few = len(bad) < (SEVERAL if outcome is EVICTION else 1)
        if is_too_few or (
            self.place.host and len(bad) == 1 and self.place not in self.breaker.states.backoffs
        ):
            return
        if not (bad := list(filter(self.breaker.counts, bad))):
            return
        kind = bad[0].kind
        yield self._judge([each for each in bad if each.kind == kind], kind)
        is_one_of_many = evidence.is_rare(kind) and len(evidence.kinds) >= MANY - 1
        if is_one_of_many or len({each.kind for each in bad}) >= SEVERAL:
            yield self._judge(_at_most(REPEATS, "kind", bad), None)

    def _judge(self, bad: list[Attempt], kind: str | None) -> Verdict:
        usual = self._usual_code(bad[0])
        slowest = tuning.SPEED_RATIO * duration(bad[0]) + 1  # a slower failure is another story
        bad = [each for each in bad if each.code != usual and duration(each) <= slowest]
        bad = list({(each.node, each.proc): each for each in reversed(bad)}.values())
        bad.sort(key=lambda each: -each.ended)
        if kind is None or not self._evidence.is_rare(kind):  # else its peers are its own jobs
            bad = _at_most(REPEATS, "node", bad)
        if len(hosts := Counter(each.host for each in bad).most_common(SEVERAL)) == SEVERAL:
            bad = _at_most(max(REPEATS, hosts[-1][1]), "host", bad)
        others = chain(self._window.results, self._evidence.running(self.place))
        sample = Sample(bad, kind, others, self._now)
        peers = self._peers(Peers(sample, self._now, usual))
        if peers.do_the_same and bad[0].outcome is FAILURE:
            return Verdict()
        if verdict := self._conviction(sample, peers):
            return verdict
        verdict = self._doubt(sample, peers) if bad[0].outcome is FAILURE else Verdict()
        odds = sample.strongest(peers.at_best, 1)[0] + self._head_start
        verdict.may_ripen = bool(peers.young) and odds >= PAUSE_BAR
        return verdict

    def _conviction(self, sample: Sample, peers: Peers) -> Verdict | None:
        elsewhere, latest = peers.counts, sample.bad[0]
        odds, tail = sample.strongest(elsewhere, SEVERAL)
        streak = Counts(sample.streak, 0)
        if latest.outcome is EVICTION:  # it must finish nothing
            odds, tail = score(streak, elsewhere) if streak.bad >= SEVERAL else -inf, streak
        if not elsewhere.good or not self._has_witness(sample, peers):
            return None
        if odds + self._head_start >= tuning.EXCLUSION_BAR and self._is_own(sample, tail, SEVERAL):
            ended = "failed" if latest.outcome is FAILURE else "were evicted"
            reason = f"{tail.bad} of its last {sum(tail)} jobs {ended}, against {elsewhere.bad} "
            reason += f"of {sum(elsewhere)} {_compared(sample)} elsewhere."
            return _verdict(State.EXCLUDED, reason, tail, elsewhere, peers, self._head_start)
        # With no job left to eat, a hole never shows enough failures for an exclusion.
        is_quiet = self._now - latest.ended >= self._settings.exclusion_seconds
        is_hearsay = self.place in self.breaker.states.restricted
        is_last_word = is_quiet or is_hearsay or not self.moment.has_idle_jobs
        has_only_failed = self._has_only_failed(sample)
        elsewhere = peers.of_working if len(peers.failing) <= len(peers.working) else elsewhere
        odds = score(streak, elsewhere) + tuning.HEAD_START * is_last_word
        if (
            latest.outcome is FAILURE
            and (has_only_failed or (is_last_word and streak.bad >= SEVERAL))
            and elsewhere.share <= tuning.CLEAN_SHARE
            and odds >= PAUSE_BAR
            and self._now - latest.ended >= SETTLING
            and self._is_own(sample, streak, 1 if self._is_new else REPEATS)
        ):
            reason = f"It has failed {counted(streak.bad, 'job')} and run none well since, while "
            reason += f"{elsewhere.good} {_compared(sample)} did well elsewhere."
            return _verdict(State.PROBATION, reason, streak, elsewhere, peers)
        return None

    def _doubt(self, sample: Sample, peers: Peers) -> Verdict:
        """Whether the place should get no jobs, and its victims wait, while evidence comes in."""
        latest, streak, hoped = sample.bad[0], Counts(sample.streak, 0), peers.at_best
        odds, is_blind = score(streak, hoped) + self._head_start, self._has_only_failed(sample)
        is_blind &= odds > 0 and not self._window.is_needed
        is_widespread = peers.is_trouble_widespread
        has_choice = bool(peers.open) or (
            is_blind and not is_widespread and self._has_untried_pool()
        )
        verdict = Verdict(is_near=has_choice and self._now - latest.ended < tuning.GRACE)
        is_running = self._evidence.is_running(sample.kind)
        is_grave = is_blind or (streak.bad > 1 and odds >= PAUSE_BAR)
        if not (has_choice and is_grave):
            verdict.suspect_since = self._suspect_since(sample, peers) if is_running else inf
            return verdict
        if is_running or self.moment.has_idle_jobs:
            verdict.suspect_since = min(
                self._suspect_since(sample, peers), self._since(sample, streak)
            )
        # Slow start: it gets jobs again once a peer has news, or later the more it has failed.
        seconds = self._settings.exclusion_seconds * 2.0 ** (streak.bad - 1)
        is_over = self._now - latest.ended >= min(seconds, self._settings.max_wait_seconds)
        has_news = max(peers.good_starts, default=0.0) >= latest.started - WAVE
        if not (is_over or has_news or is_widespread) and (
            is_blind or self._is_spread(sample, streak, REPEATS)
        ):
            verdict.state, verdict.kind = State.PAUSED, sample.kind
            verdict.reason = "Its latest jobs failed. It waits for one to run well on another pool."
        return verdict

    def _suspect_since(self, sample: Sample, peers: Peers) -> float:
        is_news_due = peers.young or self._evidence.window(Place(self.place.pool)).running
        # By the median, since a few of the peers may be holes that have yet to be found.
        is_clean = not median([peer.bad for peer in peers.working] or [0])
        hoped = peers.at_best._replace(bad=0) if is_clean else peers.at_best
        bar = tuning.SUSPECT_BAR if is_clean and is_news_due else PAUSE_BAR
        for tail in reversed(sample.tails) if hoped.good else ():
            # One failure among good runs is the job's own, unless more jobs are to come.
            if tail.bad > 1 or not tail.good or self.moment.has_idle_jobs:
                if score(tail, hoped, excess=0) + self._head_start >= bar:
                    return self._since(sample, tail)
        return inf

    def _since(self, sample: Sample, tail: Counts) -> float:
        """A tail that takes in a full window began before it."""
        is_whole = tail.bad == len(sample.bad) and self._window.is_full and not tail.good
        return -inf if is_whole else sample.bad[tail.bad - 1].ended

    def _has_only_failed(self, sample: Sample) -> bool:
        """Of a new pool, by the failures that no decision on a host has dealt with."""
        hosts = (Place(self.place.pool, each.host) for each in sample.bad)
        is_open = any(host not in self.breaker.states.restricted for host in hosts)
        return self._is_new and sample.streak == len(sample.bad) and is_open

    def _has_untried_pool(self) -> bool:
        return bool(self.moment.machines.has_pool_besides(self._evidence.pools.keys()))

    def _has_witness(self, sample: Sample, peers: Peers) -> bool:
        since_then = sample.tails[:SEVERAL][-1].good
        spell = [
            a.started for a, t in zip(sample.bad, sample.tails, strict=True) if t.good == since_then
        ]
        first, last = min(spell), max(each.started for each in sample.bad)
        if self._since(sample, Counts(len(spell), since_then)) == -inf:
            first = min(first, self._window.failing_since or inf)
        margin = SETTLING if peers.turned else 0.0
        if any(first + margin <= start <= last - margin for start in peers.good_starts):
            return True
        # Older good runs will do if nothing has changed, or if no fresher ones are to be had.
        has_waited = self._now - first >= self._settings.exclusion_seconds
        is_plain = sample.streak >= MANY and (has_waited or not self.moment.has_idle_jobs)
        return not peers.turned and (bool(self._head_start) or is_plain)

    def _is_own(self, sample: Sample, tail: Counts, hosts: int) -> bool:
        """Whether the bad runs are the place's: not those of one host, nor of known bad nodes."""
        histories = [self._evidence.history(each) for each in sample.bad[: tail.bad]]
        if self._is_new:  # it has no good name to lose, and may be handed another hole's victims
            witnesses = sum(len(each.pools) + each.refunds <= SEVERAL for each in histories)
        else:
            witnesses = sum(each.first_pool in (None, self.place.pool) for each in histories)
        is_enough = witnesses >= min(SEVERAL, tail.bad)
        return (
            is_enough and not self._has_recovered(sample) and self._is_spread(sample, tail, hosts)
        )

    def _has_recovered(self, sample: Sample) -> bool:
        latest = sample.bad[0]
        after = [a for a in self._window.latest(SUCCESS) if a.started >= latest.ended]
        # A success that a POST script has yet to see proves nothing against one that it failed.
        return len(after) >= REPEATS and latest.ending != "post"

    def _is_spread(self, sample: Sample, tail: Counts, hosts: int) -> bool:
        return self.breaker.is_spread(self.place, sample.bad[: tail.bad], hosts, self.moment)

    def _named_faults(self) -> Iterator[Verdict]:
        """The place's latest run of failures whose codes are always the pool's."""
        named: list[Attempt] = []
        if self._settings.pool_fault_exit_codes or self._settings.pool_fault_hold_codes:
            for each in reversed(self._window.results):
                if each.outcome is SUCCESS and named:
                    break
                if is_named_pool_fault(each, self._settings) and self.breaker.counts(each):
                    named.append(each)
        if named and self.breaker.is_spread(self.place, named, SEVERAL, self.moment):
            reason = (
                f"A job ended with {named_fault(named[0])}, which the settings blame on the pool."
            )
            yield Verdict(State.EXCLUDED, reason, {"failed_jobs": len(named)}, named)

    def _usual_code(self, latest: Attempt) -> int | None:
        """The code that most pools' failures have, if it is not this one's."""
        pools = list(islice(self._evidence.pools.values(), PEERS))
        ends = (islice(reversed(window.results), SEVERAL) for window in pools)
        codes = Counter(c for some in ends for c in {a.code for a in some if a.outcome is FAILURE})
        usual = [code for code, count in codes.items() if 2 * count >= max(len(pools), SEVERAL)]
        return next((code for code in usual if code != latest.code), None)

    def _peers(self, peers: Peers) -> Peers:
        pools = list(self._evidence.pools.items())
        stride = max(1, len(pools) // PEERS)  # so that the first few are an even sample of all
        for pool, window in chain.from_iterable(pools[first::stride] for first in range(stride)):
            if pool == self.place.pool:
                if self.place.host is not None and len(window.hosts) > 1:
                    peers.add(_without_host(window, self.place.host))
            elif self.breaker.is_closed(pool, peers.sample.kind):
                peers.blamed += 1
            else:
                peers.add(window)
            if peers.is_complete:
                break
        return peers


def _verdict(
    state: State, reason: str, tail: Counts, elsewhere: Counts, peers: Peers, head_start: float = 0
) -> Verdict:
    sample = peers.sample
    bad = sample.bad[: tail.bad]
    trouble: Trouble = "failed" if bad[0].outcome is FAILURE else "evicted"
    numbers = {
        f"{trouble}_jobs": tail.bad,
        "good_runs": tail.good,
        "failing_hosts": len({each.host for each in bad}),
        "slowest_failure_seconds": round(max(map(duration, bad)), 2),
        "seconds_to_count_as_good_run": round(sample.horizon, 2),
        "failures_elsewhere": elsewhere.bad,
        "good_runs_elsewhere": elsewhere.good,
        "working_pools_compared": len(peers.working),
        "other_failing_pools": len(peers.failing) + peers.blamed,
    }
    if state is State.EXCLUDED:
        numbers["odds_against_chance"] = round(exp(min(score(tail, elsewhere), 30)))
        numbers["odds_needed"] = round(exp(tuning.EXCLUSION_BAR - head_start))
    return Verdict(state, reason, numbers, bad, sample.kind, trouble, tail.share, elsewhere.share)


def _compared(sample: Sample) -> str:
    return "jobs of any kind" if sample.kind is None else "jobs of the same kind"


def _at_most(limit: int, name: str, attempts: Iterable[Attempt]) -> list[Attempt]:
    """The first few with each value of that field."""
    seen: Counter[str] = Counter()
    kept = []
    for each in attempts:
        seen[key := getattr(each, name)] += 1
        if seen[key] <= limit:
            kept.append(each)
    return kept


def _without_host(window: Window, host: str) -> Window:
    rest = Window()
    rest.running.update({key: run for key, run in window.running.items() if run.host != host})
    rest.keep(attempt for attempt in window.results if attempt.host != host)
    return rest
