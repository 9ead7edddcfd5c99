"""One place's side of the score: the bad runs that count, and the good runs beside them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from math import inf

from dagwarden.model import Attempt, Place
from dagwarden.policy import tuning
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.places import Places
from dagwarden.policy.score import Counts, score
from dagwarden.policy.tuning import REPEATS, SEVERAL, SPEED_RATIO, WAVE
from dagwarden.policy.window import EVICTION, FAILURE, SUCCESS, duration


def take_samples(places: Places, place: Place, now: float) -> Iterator[Sample]:
    """Of its failures and of its evictions: those of the latest's kind, and perhaps of all."""
    evidence = places.evidence
    # A host that has failed once is mostly a node that has failed once.
    fewest_failures = 1 if place.host is None or place in places.states.backoffs else REPEATS
    for outcome, fewest in ((FAILURE, fewest_failures), (EVICTION, SEVERAL)):
        bad = [
            a for a in evidence.window(place).latest(outcome) if not places.blames(place, a.kind)
        ]
        if len(bad) < fewest or not (bad := list(filter(places.counts, bad))):
            continue
        kind = bad[0].kind
        yield Sample(evidence, place, [each for each in bad if each.kind == kind], kind, now)
        is_one_of_many = evidence.is_rare(kind) and len(evidence.kinds) >= tuning.MANY - 1
        if is_one_of_many or len({each.kind for each in bad}) >= SEVERAL:
            yield Sample(evidence, place, _at_most(REPEATS, "kind", bad), None, now)


class Sample:
    def __init__(
        self, evidence: Evidence, place: Place, bad: list[Attempt], kind: str | None, now: float
    ) -> None:
        self.place, self.kind, self.latest = place, kind, bad[0]
        self._window = evidence.window(place)
        self.usual_code = _usual_code(evidence, self.latest)
        self.bad = self._select(bad, is_rare=kind is not None and evidence.is_rare(kind))
        slowest = max(map(duration, self.bad))
        self.horizon = tuning.horizon(slowest)
        # A bad run elsewhere that took longer than this is another story.
        self.slowest_alike = (
            SEVERAL * self.horizon if self.latest.outcome is FAILURE else 2 * slowest
        )
        # Here, it need only outlive them. But we hear late of evictions.
        begun_by = now - (self.horizon if self.latest.outcome is EVICTION else slowest + WAVE)
        successes = _starts(self._window.latest(SUCCESS), kind)
        running = _starts(evidence.running(place), kind)
        self.has_good_run = bool(successes or bisect_right(running, begun_by))
        # Where the times to fail differ widely, a job counts by the share that it has outlived.
        cuts = (max(begun_by, now - duration(a) - tuning.PUSH) for a in self.bad)
        outlived = [bisect_right(running, cut) for cut in cuts]
        # From each bad run up to now, so that a long good past hides no new fault.
        self.tails: list[Counts] = []
        good = 0
        for number, onset in enumerate(accumulate((a.started - WAVE for a in self.bad), min), 1):
            earlier = bisect_left(running, onset)
            survivors = sum(max(0, each - earlier) for each in outlived[:number]) // number
            good = max(good, survivors + len(successes) - bisect_left(successes, onset))
            self.tails.append(Counts(number, good))
        self.streak = Counts(sum(not tail.good for tail in self.tails), 0)

    def strongest(self, peers: Counts, fewest: int) -> tuple[float, Counts]:
        """The best score of a tail, and that tail. Evictions count only if nothing gets done."""
        longest = {tail.good: tail for tail in self.tails[fewest - 1 :]}.values()
        tails = (tail for tail in longest if self.latest.outcome is FAILURE or not tail.good)
        return max(((score(tail, peers), tail) for tail in tails), default=(-inf, self.streak))

    def spell(self) -> tuple[float, float]:
        """When the first and the last of its latest few bad runs began."""
        good = self.tails[:SEVERAL][-1].good
        tail = max(each for each in self.tails if each.good == good)
        starts = [each.started for each in self.bad[: tail.bad]]
        earlier = self._window.failing_since if self.since(tail) == -inf else None
        return min(*starts, earlier or inf), max(starts)

    def since(self, tail: Counts) -> float:
        """When its first bad run ended. One that fills the window began before it."""
        is_cut = tail == (len(self.bad), 0) and self._window.is_full
        return -inf if is_cut else self.bad[tail.bad - 1].ended

    def _select(self, bad: list[Attempt], *, is_rare: bool) -> list[Attempt]:
        """Newest first: one for each job, and not too many from one node or host."""
        slowest = SPEED_RATIO * duration(self.latest) + 1  # a slower one is another story
        jobs: dict[object, Attempt] = {}
        is_eviction = self.latest.outcome is EVICTION
        for each in bad:
            if each.code != self.usual_code and duration(each) <= slowest:
                # A job may fail again and again by its own fault, but is not evicted so.
                jobs.setdefault(each.id if is_eviction else (each.node, each.proc), each)
        # With so few nodes, the good runs elsewhere are those of the node's own jobs.
        bad = list(jobs.values())
        bad = bad if is_rare or is_eviction else _at_most(REPEATS, "node", bad)
        hosts = Counter(each.host for each in bad).most_common(SEVERAL)
        return _at_most(max(REPEATS, hosts[-1][1]), "host", bad) if len(hosts) == SEVERAL else bad


def _starts(attempts: Iterable[Attempt], kind: str | None) -> list[float]:
    return sorted(each.started for each in attempts if kind in (None, each.kind))


def _usual_code(evidence: Evidence, latest: Attempt) -> int | None:
    """The code that half the pools' jobs end with, perhaps on purpose, if it is not this one's."""
    pools = list(islice(evidence.pools.values(), tuning.PEERS))
    ends = (islice(reversed(window.results), SEVERAL) for window in pools)
    codes = Counter(c for some in ends for c in {a.code for a in some if a.outcome is FAILURE})
    usual = (code for code, count in codes.items() if 2 * count >= max(len(pools), SEVERAL))
    return next((code for code in usual if code != latest.code), None)


def _at_most(limit: int, name: str, attempts: Iterable[Attempt]) -> list[Attempt]:
    """The first few with each value of that field."""
    seen: Counter[str] = Counter()
    kept = []
    for each in attempts:
        seen[key := getattr(each, name)] += 1
        if seen[key] <= limit:
            kept.append(each)
    return kept
