"""How the policy's advice reaches parked jobs, as in `dagwarden.pipeline.push.parked_jobs`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Set
from copy import copy
from itertools import tee
from math import ceil, inf

from bench.simulator.clock import EPOCH
from bench.simulator.second_opinion import TERMS, Ad, SecondOpinions, SlotTest
from bench.simulator.world import Node, Slot
from dagwarden.job.advice import ANYWHERE, NEWS_SECONDS, WAYS, Way
from dagwarden.model import Advice, Decisions, WorkingPool
from dagwarden.policy.settings import PolicySettings

SOON_SECONDS = 0.5  # between two looks at the queue; it doubles while there is no news


class Adviser:
    def __init__(self, jobs: SecondOpinions) -> None:
        self._jobs, self._clock = jobs, jobs.clock
        self._wanted = Decisions()
        self._last_look, self._next_look = -inf, inf

    def want(self, decided: Decisions) -> None:
        def news(of: Decisions) -> object:
            return of.restrictions, of.pauses, [(each.jobs, each.doubted) for each in of.advice]

        if decided.advice and news(decided) != news(self._wanted):
            self._plan(SOON_SECONDS)
        self._wanted = decided

    def _plan(self, gap: float) -> None:
        if (due := max(self._last_look + gap, self._clock.now)) < self._next_look:
            self._next_look = due
            self._clock.after(due - self._clock.now, self._look, due, gap)

    def _look(self, due: float, gap: float) -> None:
        if due != self._next_look:  # an earlier one has taken its place
            return
        self._last_look, self._next_look = self._clock.now, inf
        for advice in self._wanted.advice:
            doubted, slots = set(advice.doubted), None
            for job in advice.jobs:
                ad = self._jobs.ads.get(job.cluster)
                if ad and ad.runs[0].job.shuns and ad.runs[0].number == job.run:
                    ad.refunds, ad.is_probe = job.refunds, False
                    slots = slots or self._open_slots(ad.runs[0].job.node)
                    self._advise(ad, advice, doubted, _best_way(ad, doubted, slots))
        if self._wanted.advice:
            self._plan(min(2 * gap, TERMS.park_seconds / 4))

    def _advise(self, ad: Ad, advice: Advice, doubted: Set[str], way: Way) -> None:
        works = ad.works = _on(advice.working_since(EPOCH + ad.runs[0].started // 1))
        is_shunned, clock = _shunned(way, ad, doubted), self._clock
        has_news = way.shuns_doubted and advice.has_news_coming
        news_until = ceil(ad.ended / 5) * 5 + NEWS_SECONDS if has_news else 0
        until = ad.ended + PolicySettings.max_wait_seconds
        ad.runs[0].job.shuns = lambda slot: (
            clock.now < until and (is_shunned(slot) or (clock.now < news_until and not works(slot)))
        )

    def _open_slots(self, node: Node) -> Iterator[Slot]:
        """Busy ones too. Copies share what has been found, so a kind's jobs cost one search."""
        slots = self._jobs.machines.slots(node.pinned_to)
        return tee((each for each in slots if not self._jobs.avoids(each, node.kind)), 1)[0]


def _best_way(ad: Ad, doubted: Set[str], slots: Iterator[Slot]) -> Way:
    has_undoubted = any(slot.name not in doubted for slot in copy(slots))
    ways = (way for way in WAYS if way.shuns_doubted <= has_undoubted)
    return next(
        (way for way in ways if not all(map(_shunned(way, ad, doubted), copy(slots)))), ANYWHERE
    )


def _shunned(way: Way, ad: Ad, doubted: Set[str]) -> SlotTest:
    last, before = ad.runs[0].slot, ad.runs[-1].slot
    distances: dict[str, Callable[[Slot], bool]] = {
        "pool": lambda slot: slot.site in (last.site, before.site),
        "host": lambda slot: slot.host in (last.host, before.host),
        "slot": lambda slot: slot is last,
        "": lambda _: False,
    }
    is_near = distances[way.distance]
    return lambda slot: is_near(slot) or (way.shuns_doubted and slot.name in doubted)


def _on(working: tuple[WorkingPool, ...]) -> SlotTest:
    return lambda slot: any(
        slot.name in each.slots if each.slots else slot.pool.pool == each.pool for each in working
    )
