"""Which places need another look, so that a decision costs what changed and no more."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from math import inf
from typing import Any

from dagwarden.model import Place
from dagwarden.policy.saving import remember

MAX_PLACES = 8192
MAX_WAIT = 30.0


class Agenda:
    def __init__(self) -> None:
        self._looks: OrderedDict[Place, tuple[float, float]] = OrderedDict()  # when; waited so far
        self._resting: OrderedDict[Place, int] = OrderedDict()  # for this many more failures
        self.next_due = inf
        self.unanswered: set[Place] = set()

    def note_failure(self, place: Place, is_urgent: bool) -> None:
        if self._resting.get(place) and not is_urgent:
            self._resting[place] -= 1
        else:
            self.add(place)

    def add(self, place: Place) -> None:
        self._plan(place, 0.0, 0.0)

    def due(self, now: float) -> list[Place]:
        """The places to look at, in the order in which they came. Each stays due until taken."""
        if now < self.next_due:
            return []
        return [place for place, (time, _) in self._looks.items() if time <= now]

    def take(self, place: Place) -> float:
        """Strike a place off, and say for how long it has been looked at in vain."""
        self._resting.pop(place, None)
        self.unanswered.discard(place)
        return self._looks.pop(place, (0.0, 0.0))[1]

    def postpone(self, place: Place, until: float) -> None:
        self.unanswered.add(place)
        self._plan(place, until, self._looks[place][1])

    def update_next_due(self) -> None:
        self.next_due = min(self._looks.values(), default=(inf,))[0]

    def look_again(self, place: Place, now: float, waited: float, soonest: float) -> None:
        """The longer nothing has come of it, the later the next look."""
        wait = min(MAX_WAIT, max(soonest, waited / 4))
        self._plan(place, now + wait, waited + wait)

    def rest(self, place: Place, failures: int) -> None:
        remember(self._resting, place, failures, MAX_PLACES)

    def step_back(self) -> None:
        for place in list(self._looks):
            self.add(place)

    def dump(self) -> dict[str, Any]:
        return {
            "looks": [[*place, *look] for place, look in self._looks.items()],
            "resting": [[*place, failures] for place, failures in self._resting.items()],
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        for pool, host, due, waited in state["looks"]:
            self._plan(Place(pool, host), due, waited)
        for pool, host, failures in state["resting"]:
            self.rest(Place(pool, host), failures)

    def _plan(self, place: Place, due: float, waited: float) -> None:
        self._looks[place] = due, waited  # a place that fails again keeps its turn
        if len(self._looks) > MAX_PLACES:
            self.unanswered.discard(self._looks.popitem(last=False)[0])
        self.next_due = min(self.next_due, due)
