"""Each place's state, back-off and trust, and the decisions that changed them."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from math import ceil, inf
from typing import Any

from dagwarden.model import Attempt, Decision, Place, Restriction, State
from dagwarden.policy.saving import decision_from, decision_row, remember

MAX_REMEMBERED = 4096
MAX_EXAMPLES = 5
SUCCESSES_FOR_A_HALVING = 20  # of a readmitted place's back-off


@dataclass(slots=True)
class Past:
    """What a place's exclusions leave behind: its back-off, and the terms of its probation."""

    exclusions: int = 0
    successes: int = 0
    passes_needed: int = 1
    failures_allowed: int = 0
    pass_age: float = 0.0  # a probe that has run this long has passed
    post_wait: float = 0.0  # for the POST script that may yet fail a probe
    pace: int = 1  # exclusions for each doubling of their length
    # The verdict's time, until a job of its kind succeeds: those running then may all yet fail.
    provisional_since: float = 0.0
    kind: str | None = None  # None: any

    def change_pace(self, pace: int) -> None:
        """Keep the back-off that it has earned."""
        self.exclusions = ceil(self.exclusions * pace / self.pace)
        self.pace = pace


class Standings:
    def __init__(self) -> None:
        self.restricted: dict[Place, Restriction] = {}
        self.trusted: dict[Place, float | None] = {}  # until when
        self.pasts: OrderedDict[Place, Past] = OrderedDict()
        self.next_expiry = inf
        self._decisions: deque[Decision] = deque(maxlen=MAX_REMEMBERED)
        self._in_order: tuple[Restriction, ...] | None = ()

    def restrictions(self) -> tuple[Restriction, ...]:
        if self._in_order is None:
            places = sorted(self.restricted, key=lambda place: (place.pool, place.host or ""))
            self._in_order = tuple(self.restricted[place] for place in places)
        return self._in_order

    @property
    def next_look(self) -> float:
        return 0.0 if self._decisions else self.next_expiry

    def take_decisions(self) -> tuple[Decision, ...]:
        decisions = tuple(self._decisions)
        self._decisions.clear()
        return decisions

    def covers(self, place: Place) -> bool:
        """Whether the place, or the pool around it, is restricted."""
        return place in self.restricted or (place.pool, None) in self.restricted

    def trusts(self, place: Place) -> bool:
        return place in self.trusted or (place.pool, None) in self.trusted

    def past(self, place: Place) -> Past:
        past = self.pasts.get(place) or Past()
        remember(self.pasts, place, past, MAX_REMEMBERED)
        return past

    def restrict(
        self,
        restriction: Restriction,
        numbers: Mapping[str, float],
        examples: Sequence[Attempt] = (),
    ) -> None:
        self.put(restriction)
        self._decisions.append(
            Decision(
                restriction.since,
                restriction.place,
                restriction.state,
                restriction.until,
                restriction.reason,
                numbers,
                tuple(examples[:MAX_EXAMPLES]),
            )
        )

    def announce(self, inherited: Restriction, now: float) -> None:
        """Give a restriction from the run before its place in this run's decisions."""
        if inherited.until is None or inherited.until > now:
            reason = f"From the run before: {inherited.reason[:1].lower()}{inherited.reason[1:]}"
            decision = Decision(now, inherited.place, inherited.state, inherited.until, reason)
            self._decisions.append(decision)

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
        self._decisions.append(decision)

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
        self.trusted = {p: end for p, end in self.trusted.items() if end is None or end > now}
        ends = [*self.trusted.values(), *(each.until for each in self.restricted.values())]
        self.next_expiry = min((end for end in ends if end is not None and end > now), default=inf)
        return [
            each for each in self.restrictions() if each.until is not None and each.until <= now
        ]

    def credit(self, place: Place) -> None:
        """Count a success towards a shorter back-off."""
        past = self.pasts.get(place)
        if past is None or place in self.restricted:
            return
        past.successes += 1
        if past.successes * past.pace >= SUCCESSES_FOR_A_HALVING:
            past.successes = 0
            past.exclusions -= 1
            if past.exclusions <= 0:
                del self.pasts[place]

    def step_back(self, seconds: float) -> None:
        """Keep automatic restrictions at their length when the clock goes back."""
        for each in self.restrictions():
            if not each.manual:
                until = None if each.until is None else each.until - seconds
                self.put(replace(each, since=each.since - seconds, until=until))

    def dump(self) -> dict[str, Any]:
        return {
            "restricted": [
                [list(r.place), str(r.state), r.since, r.until, r.reason, r.probes, r.manual]
                for r in self.restricted.values()
            ],
            "trusted": [[list(place), until] for place, until in self.trusted.items()],
            "pasts": [[list(place), list(astuple(past))] for place, past in self.pasts.items()],
            "decisions": [decision_row(decision) for decision in self._decisions],
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        for place, standing, *details in state["restricted"]:
            self.put(Restriction(Place(*place), State(standing), *details))
        for place, until in state["trusted"]:
            self.trust(Place(*place), until)
        self.pasts.update((Place(*place), Past(*row)) for place, row in state["pasts"])
        self._decisions.extend(map(decision_from, state["decisions"]))
