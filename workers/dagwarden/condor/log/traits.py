"""The traits of the machine that an attempt ran on, by its execute event."""

from __future__ import annotations

from collections.abc import Iterable

from cachetools import FIFOCache

from dagwarden.condor.log.events import Event, parent_of
from dagwarden.model import GPUS, Trait

MOST_SLOTS = 50_000
# With the limit on `trait_attributes`, these keep an attempt within the size of a record.
MOST_GPUS, LONGEST_VALUE = 8, 100

Traits = tuple[Trait, ...]


class SlotTraits:
    """It remembers each slot's, for an attempt that ends or stalls before it is executed."""

    def __init__(self, attributes: Iterable[str]) -> None:
        self._attributes = {name.lower(): name for name in attributes}
        self._attributes.pop(GPUS.lower(), None)
        self._slots: FIFOCache[str, Traits] = FIFOCache(MOST_SLOTS)

    def of_start(self, execute: Event) -> Traits:
        told, slot = execute.attributes, parent_of(execute.slot)
        traits = _usable((name, told.get(key, "")) for key, name in self._attributes.items())
        if traits and slot and self._slots.get(slot) != traits:
            self._slots[slot] = traits
        if cards := told.get(GPUS.lower()):
            traits += _usable((GPUS, card.strip()) for card in cards.split(",")[:MOST_GPUS])
        return traits

    def of_slot(self, slot: str) -> Traits:
        return self._slots.get(parent_of(slot), ())


def _usable(pairs: Iterable[tuple[str, str]]) -> Traits:
    """A value that was cut short would match no machine, so a long one is left out."""
    return tuple(
        Trait(name, value)
        for name, value in pairs
        if 0 < len(value) <= LONGEST_VALUE and value.isprintable()
    )
