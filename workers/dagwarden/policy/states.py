"""Each place's state, back-off and trust, and the decisions that changed them."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil, inf

from msgspec import Struct, field

from dagwarden.model import Attempt, Decision, Place, Restriction, State
from dagwarden.policy.tables import Restrictions, Table

MAX_REMEMBERED = 4096
MAX_EXAMPLES = 5
SUCCESSES_FOR_A_HALVING = 20  # of a readmitted place's back-off


class Backoff(Struct, array_like=True):
    """What a place's exclusions leave behind: its back-off, and what its probation takes."""

    exclusions: int = 0
    successes: int = 0
    passes_needed: int = 1
    failures_allowed: int = 0
    pass_age: float = 0.0  # a probe that has run this long has passed
    post_wait: float = 0.0  # for the POST script that may yet fail a probe
    pace: int = 1  # exclusions for each doubling of their length
    # When it was restricted, until a job of its kind succeeds: those running then may all yet fail.
    provisional_since: float = 0.0
    kind: str | None = None  # None: any

    def change_pace(self, pace: int) -> None:
        """Keep the back-off that it has earned."""
        self.exclusions = ceil(self.exclusions * pace / self.pace)
        self.pace = pace


class PlaceStates(Struct, dict=True):
    restricted: Restrictions = field(default_factory=Restrictions)
    trusted: Table[Place, float | None] = field(default_factory=Table)  # until when
    backoffs: Table[Place, Backoff] = field(default_factory=Table, name="pasts")
    decisions: deque[Decision] = field(default_factory=deque)  # not yet told

    def __post_init__(self) -> None:
        self.decisions = deque(self.decisions, MAX_REMEMBERED)
        self.next_expiry = self._first_end_after(-inf)
        self._in_order: tuple[Restriction, ...] | None = None

    @property
    def next_due(self) -> float:
        return 0.0 if self.decisions else self.next_expiry

    def restrictions(self) -> tuple[Restriction, ...]:
        if self._in_order is None:
            places = sorted(self.restricted, key=lambda place: (place.pool, place.host or ""))
            self._in_order = tuple(self.restricted[place] for place in places)
        return self._in_order

    def probation(self, place: Place) -> Restriction | None:
        restriction = self.restricted.get(place)
        return restriction if restriction and restriction.state is State.PROBATION else None

    def covers(self, place: Place) -> bool:
        """Whether the place, or the pool around it, is restricted."""
        return place in self.restricted or (place.pool, None) in self.restricted

    def trusts(self, place: Place) -> bool:
        return place in self.trusted or (place.pool, None) in self.trusted

    def backoff(self, place: Place) -> Backoff:
        backoff = self.backoffs.get(place) or Backoff()
        self.backoffs.put(place, backoff, MAX_REMEMBERED)
        return backoff

    def restrict(
        self, new: Restriction, numbers: Mapping[str, float], examples: Sequence[Attempt] = ()
    ) -> None:
        self.put(new)
        shown = tuple(examples[:MAX_EXAMPLES])
        decision = Decision(new.since, new.place, new.state, new.until, new.reason, numbers, shown)
        self.decisions.append(decision)

    def carry_over(self, now: float) -> None:
        """Begin a rescue run's decisions with the restrictions from the run before."""
        self.decisions.clear()
        for each in self.restrictions():
            if each.until is None or each.until > now:
                reason = f"From the run before: {each.reason[:1].lower()}{each.reason[1:]}"
                self.decisions.append(Decision(now, each.place, each.state, each.until, reason))

    def put(self, restriction: Restriction) -> None:
        """Change a restriction's details, which is no change of state."""
        self.restricted[restriction.place] = restriction
        self._in_order = None
        if restriction.until is not None:
            self.next_expiry = min(self.next_expiry, restriction.until)

    def lift(
        self,
        place: Place,
        now: float,
        reason: str,
        numbers: Mapping[str, float] | None = None,
        examples: Sequence[Attempt] = (),
    ) -> None:
        if self.restricted.pop(place, None):
            self._in_order = None
        shown = tuple(examples[:MAX_EXAMPLES])
        decision = Decision(now, place, State.HEALTHY, None, reason, numbers or {}, shown)
        self.decisions.append(decision)

    def trust(self, place: Place, until: float | None) -> None:
        self.trusted[place] = until
        if until is not None:
            self.next_expiry = min(self.next_expiry, until)

    def automatic_hosts(self, pool: str) -> list[Place]:
        return [
            place
            for place, restriction in self.restricted.items()
            if place.pool == pool and place.host is not None and not restriction.manual
        ]

    def expire(self, now: float) -> list[Restriction]:
        """Drop lapsed trust, and give the restrictions whose time is up for the caller to end."""
        self.trusted = Table((p, e) for p, e in self.trusted.items() if e is None or e > now)
        self.next_expiry = self._first_end_after(now)
        return [
            each for each in self.restrictions() if each.until is not None and each.until <= now
        ]

    def credit(self, place: Place) -> None:
        """Count a success towards a shorter back-off."""
        backoff = self.backoffs.get(place)
        if backoff is None or place in self.restricted:
            return
        backoff.successes += 1
        if backoff.successes * backoff.pace >= SUCCESSES_FOR_A_HALVING:
            backoff.successes = 0
            backoff.exclusions -= 1
            if backoff.exclusions <= 0:
                del self.backoffs[place]

    def step_back(self, seconds: float) -> None:
        """Keep automatic restrictions at their length when the clock goes back."""
        for each in self.restrictions():
            if not each.manual:
                until = None if each.until is None else each.until - seconds
                self.put(replace(each, since=each.since - seconds, until=until))

    def _first_end_after(self, time: float) -> float:
        ends = [*self.trusted.values(), *(each.until for each in self.restricted.values())]
        return min((end for end in ends if end is not None and end > time), default=inf)
