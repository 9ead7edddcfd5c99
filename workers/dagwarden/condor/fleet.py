"""The policy's view of the live machines."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Set
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from dagwarden.condor import tools
from dagwarden.condor.collector import SLOTS_AT_ONCE, Collector
from dagwarden.condor.expressions import Naming
from dagwarden.errors import CondorError
from dagwarden.model import Place

ENOUGH_HOSTS = 8
ANSWER_SECONDS = 60.0
MOST_AHEAD = 16  # questions in one such span; where more pools fail, a bug is likelier than holes

T = TypeVar("T")


class LiveFleet:
    """Answers are kept for a minute, and so is a silence."""

    def __init__(self, collector: Collector, naming: Naming) -> None:
        self._collector = collector
        self._naming = naming
        self._answers: dict[Hashable, Any] = {}
        self._ahead: dict[str, Future[Set[str] | None]] = {}
        self._background = ThreadPoolExecutor(1)
        self._fresh_until = 0.0
        self._silent = False

    def hosts(self, pool: str) -> Set[str] | None:
        return self._remembered(pool, lambda: self._take_hosts(pool))

    def look_ahead(self, pool: str) -> None:
        """Ask for a pool's hosts now: a hole eats jobs while its verdict waits for the answer."""
        self._forget_old_answers()
        is_known = self._silent or pool in self._answers or pool in self._ahead
        if not is_known and len(self._ahead) < MOST_AHEAD:
            self._ahead[pool] = self._background.submit(self._ask_hosts, pool)

    def has_pool_besides(self, pools: Set[str]) -> bool | None:
        outside = f"!({self._naming.within(map(Place, sorted(pools)))})"
        return self._remembered(
            frozenset(pools), lambda: bool(self._collector.slots(outside, ["Name"], 1))
        )

    def _take_hosts(self, pool: str) -> Set[str] | None:
        asked = self._ahead.get(pool)
        return self._ask_hosts(pool) if asked is None or asked.cancel() else asked.result()

    def _ask_hosts(self, pool: str) -> Set[str] | None:
        naming = self._naming
        if naming.pool.lower() == naming.host.lower():
            return {pool}
        hosts: set[str] = set()
        while len(hosts) < ENOUGH_HOSTS:
            known = naming.within(Place(pool, host) for host in hosts)
            others = f"{naming.at(Place(pool))} && !({known})"
            slots = self._collector.slots(others, [naming.host], SLOTS_AT_ONCE)
            new = {host for slot in slots if (host := tools.text_of(slot, naming.host))} - hosts
            hosts |= new
            if len(slots) < SLOTS_AT_ONCE or not new:
                break
        return hosts or None  # jobs ran there, so a collector that shows none knows nothing

    def _forget_old_answers(self) -> None:
        if time.monotonic() > self._fresh_until:
            self._answers, self._ahead, self._silent = {}, {}, False
            self._fresh_until = time.monotonic() + ANSWER_SECONDS

    def _remembered(self, question: Hashable, ask: Callable[[], T]) -> T | None:
        self._forget_old_answers()
        if question not in self._answers and not self._silent:
            try:
                self._answers[question] = ask()
            except CondorError:
                self._silent = True
        answer: T | None = self._answers.get(question)
        return answer
