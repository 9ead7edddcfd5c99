"""Each place's state, and what its past exclusions have left behind."""

from __future__ import annotations

from msgspec import Struct

from dagwarden.model import Attempt, Cause, Decision, Place, Restriction
from dagwarden.policy.places import around, key, places_of


class Backoff(Struct):
    exclusions: int = 0
    successes: int = 0  # since it was readmitted
    cause: Cause = Cause.FAILURES  # of its conviction
    example: Attempt | None = None  # the latest setback then
    slowest: float = 0.0  # of those setbacks, in seconds
    passes_needed: int = 1


class Trust(Struct):
    place: Place
    until: float | None


class Standings(Struct):
    restricted: dict[str, Restriction] = {}
    paused: dict[str, Restriction] = {}
    trusted: dict[str, Trust] = {}
    backoffs: dict[str, Backoff] = {}
    covered: dict[str, list[Place]] = {}  # by a restriction, the ones that it has taken over
    decisions: list[Decision] = []  # not yet told

    def blames(self, place: Place, kind: str | None) -> bool:
        """Whether it is restricted for this kind. Another workflow's word is no blame."""
        found = self.restricted.get(key(place))
        return found is not None and found.binds(kind) and found.cause is not Cause.HEARSAY

    def explains(self, attempt: Attempt) -> bool:
        """Whether it ran on a place that is blamed."""
        places = places_of(attempt) if self.restricted else ()
        return any(self.blames(place, attempt.kind) for place in places)

    def trusts(self, place: Place) -> bool:
        return bool(self.trusted) and any(key(each) in self.trusted for each in around(place))
