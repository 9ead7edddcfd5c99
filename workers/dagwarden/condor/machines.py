"""The policy's view of the live machines."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Set
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from cachetools import TTLCache

from dagwarden.clock import Clock, Cooldown
from dagwarden.condor import tools
from dagwarden.condor.collector import SLOTS_AT_ONCE, Collector
from dagwarden.errors import CondorError
from dagwarden.job.expressions import Naming, on_slots
from dagwarden.model import EVERYWHERE, AnswerPending, Place

ENOUGH_HOSTS = 8
ANSWER_SECONDS = 60.0
MOST_ANSWERS = 4096
MOST_AHEAD = 16  # questions in one such span; where more pools fail, a bug is likelier than holes

T = TypeVar("T")


class LiveMachines:
    """Asks the collector in the background. Answers are kept for a minute, and so is a silence."""

    def __init__(self, collector: Collector, naming: Naming, clock: Clock) -> None:
        self._collector, self._naming = collector, naming
        self._answers: TTLCache[Hashable, Future[Any]] = TTLCache(
            MOST_ANSWERS, ANSWER_SECONDS, clock.monotonic
        )
        self._background = ThreadPoolExecutor(2)
        self._silence = Cooldown(clock, ANSWER_SECONDS, ANSWER_SECONDS)

    def hosts(self, pool: str) -> Set[str] | None:
        if self._naming.pool.lower() == self._naming.host.lower():
            return {pool}
        return self._answer(pool, lambda: self._ask_hosts(pool))

    def look_ahead(self, pool: str) -> None:
        """Ask for a pool's hosts now: a hole eats jobs while its exclusion waits for the answer."""
        if len(self._answers) < MOST_AHEAD:
            with suppress(AnswerPending):
                self.hosts(pool)

    def has_pool_besides(self, pools: Set[str]) -> bool | None:
        """A host that is in no pool is a place by itself, and so counts."""
        outside = f"!({self._naming.within(Place(pool) for pool in sorted(pools) if pool)})"
        return self._answer(
            frozenset(pools), lambda: bool(self._collector.slots(outside, ["Name"], 1))
        )

    def has_slot_besides(self, slots: Set[str], within: Place = EVERYWHERE) -> bool | None:
        there = "true" if within == EVERYWHERE else self._naming.at(within)
        outside = f"{there} && !({on_slots(sorted(slots))})"
        return self._answer(outside, lambda: bool(self._collector.slots(outside, ["Name"], 1)))

    def _answer(self, question: Hashable, ask: Callable[[], T]) -> T | None:
        answer: Future[T | None] | None = self._answers.get(question)
        if answer is None:
            answer = self._answers[question] = self._background.submit(self._unless_silent, ask)
        if not answer.done():
            raise AnswerPending
        return answer.result()

    def _unless_silent(self, ask: Callable[[], T]) -> T | None:
        try:
            return ask() if self._silence.is_over else None
        except CondorError:
            self._silence.fail()
            return None

    def _ask_hosts(self, pool: str) -> Set[str] | None:
        naming = self._naming
        there = naming.at(Place(pool)) if pool else f"{naming.pool} is undefined"
        hosts: set[str] = set()
        while len(hosts) < ENOUGH_HOSTS:
            known = naming.within(Place(pool, host) for host in hosts)
            others = f"{there} && !({known})"
            slots = self._collector.slots(others, [naming.host], SLOTS_AT_ONCE)
            new = {host for slot in slots if (host := tools.text_of(slot, naming.host))} - hosts
            hosts |= new
            if len(slots) < SLOTS_AT_ONCE or not new:
                break
        return hosts or None  # jobs ran there, so a collector that shows none knows nothing
