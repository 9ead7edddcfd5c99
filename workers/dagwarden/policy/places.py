"""The places that an attempt ran on: its traits, and its pool, host and slot."""

from __future__ import annotations

from functools import lru_cache

from dagwarden.model import GPUS, SLOT, Attempt, Place, Trait

TRAIT, POOL, HOST, PART = range(4)  # the levels; a part is one slot or GPU of a host


def places_of(attempt: Attempt) -> tuple[Place, ...]:
    """The widest first."""
    return _places(attempt.pool, attempt.host, attempt.slot, attempt.traits)


def site_of(attempt: Attempt) -> Place:
    """A machine that is in no pool is a site by itself."""
    return Place(attempt.pool) if attempt.pool else host_of(attempt)


def host_of(attempt: Attempt) -> Place:
    return Place(attempt.pool or "", attempt.host)


def part_of(attempt: Attempt) -> Place:
    return (places_of(attempt) or (host_of(attempt),))[-1]


def level(place: Place) -> int:
    if place.host is None:
        return TRAIT if place.trait else POOL
    return PART if place.trait else HOST


def around(place: Place) -> tuple[Place, ...]:
    """The place, and the host and pool that it lies in."""
    return place, Place(place.pool, place.host), Place(place.pool)


@lru_cache(maxsize=65536)
def key(place: Place) -> str:
    """For tables that are saved as JSON."""
    return "\t".join((place.pool, place.host or "", *(place.trait or ())))


@lru_cache(maxsize=32768)
def _places(pool: str | None, host: str, slot: str, traits: tuple[Trait, ...]) -> tuple[Place, ...]:
    found = [Place("", None, each) for each in traits if each.attribute != GPUS]
    found += [Place(pool)] if pool else []
    if host:
        found.append(Place(pool or "", host))
        parts = [each for each in traits if each.attribute == GPUS] or [Trait(SLOT, slot)]
        found += [Place(pool or "", host, parts[0])] if parts[0].value else []
    return tuple(found)
