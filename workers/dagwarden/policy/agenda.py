"""Which places need another look, so that a decision costs what changed and no more."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import Any

from dagwarden.model import Place

MAX_ITEMS = 4096
FIRST_WAIT = 0.05
MAX_WAIT = 30.0


@dataclass(slots=True)
class Item:
    due: float | None = 0.0  # None: not before more failures
    waited: float = 0.0
    failures_short: int = 0


class Agenda:
    def __init__(self) -> None:
        self._items: dict[Place, Item] = {}
        self._next_due = inf

    def note_failure(self, place: Place) -> None:
        item = self._items.get(place)
        if item is not None and item.failures_short:
            item.failures_short -= 1
        else:
            self.add(place)

    def add(self, place: Place) -> None:
        self._put(place, Item())

    def take_due(self, now: float) -> list[tuple[Place, float]]:
        """The places to look at, pools first, each with how long it has been looked at in vain."""
        if now < self._next_due:
            return []
        times = {place: item.due for place, item in self._items.items() if item.due is not None}
        due = [place for place, time in times.items() if time <= now]
        self._next_due = min((time for time in times.values() if time > now), default=inf)
        due.sort(key=lambda place: place.host is not None)
        return [(place, self._items.pop(place).waited) for place in due]

    def look_again(self, place: Place, now: float, waited: float, limit: float = MAX_WAIT) -> None:
        wait = min(limit, max(FIRST_WAIT, waited / 4))
        self._put(place, Item(now + wait, waited + wait))

    def rest(self, place: Place, failures: int) -> None:
        self._put(place, Item(None, failures_short=failures))

    def step_back(self) -> None:
        for place in list(self._items):
            self.add(place)

    def dump(self) -> list[Any]:
        return [[*place, i.due, i.waited, i.failures_short] for place, i in self._items.items()]

    def restore(self, rows: Iterable[list[Any]]) -> None:
        for pool, host, *item in rows:
            self._put(Place(pool, host), Item(*item))

    def _put(self, place: Place, item: Item) -> None:
        self._items[place] = item
        if len(self._items) > MAX_ITEMS:
            del self._items[next(iter(self._items))]
        if item.due is not None and item.due < self._next_due:
            self._next_due = item.due
