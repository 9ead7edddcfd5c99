"""Which places need another look, so that a decision costs what changed and no more."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from msgspec import Struct, field

from dagwarden.model import Place
from dagwarden.policy.tables import FlatTable

MAX_PLACES = 8192
MAX_WAIT = 30.0


class Turn(NamedTuple):
    due: float = 0.0
    waited: float = 0.0  # for how long the place has been looked at in vain


_AT_ONCE = Turn()


class ReviewQueue(Struct, dict=True):
    turns: FlatTable[Place, Turn] = field(default_factory=FlatTable, name="looks")
    resting: FlatTable[Place, int] = field(default_factory=FlatTable)  # for so many more failures

    def __post_init__(self) -> None:
        self.unanswered: set[Place] = set()  # their reviews wait for the collector
        self.update_next_due()

    def note_failure(self, place: Place, is_urgent: bool) -> None:
        if self.resting.get(place) and not is_urgent:
            self.resting[place] -= 1
        else:
            self.add(place)

    def add(self, place: Place, turn: Turn = _AT_ONCE) -> None:
        self.turns[place] = turn  # a place that fails again keeps its position
        if len(self.turns) > MAX_PLACES:
            oldest, _ = self.turns.popitem(last=False)
            self.unanswered.discard(oldest)
        self.next_due: float = min(self.next_due, turn.due)

    def due(self, now: float) -> list[Place]:
        """The places to look at, in the order in which they came. Each stays due until taken."""
        return [place for place, turn in self.turns.items() if turn.due <= now]

    def take(self, place: Place) -> float:
        """Remove a place, and say for how long it has been looked at in vain."""
        self.resting.pop(place, None)
        self.unanswered.discard(place)
        return self.turns.pop(place, _AT_ONCE).waited

    def await_answer(self, place: Place, until: float) -> None:
        self.unanswered.add(place)
        self.add(place, self.turns[place]._replace(due=until))

    def look_again(self, place: Place, now: float, waited: float, soonest: float) -> None:
        """The longer nothing has come of it, the later the next look."""
        wait = min(MAX_WAIT, max(soonest, waited / 4))
        self.add(place, Turn(now + wait, waited + wait))

    def rest(self, place: Place, failures: int) -> None:
        self.resting.put(place, failures, MAX_PLACES)

    def update_next_due(self) -> None:
        self.next_due = min(self.turns.values(), default=Turn(inf)).due

    def step_back(self) -> None:
        for place in list(self.turns):
            self.add(place)
