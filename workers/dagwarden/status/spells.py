"""For how long each decision held."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from dagwarden.model import Decision, Place, State


class Spell(NamedTuple):
    decision: Decision
    end: float  # when it lapsed, the next decision on its place came, or the workflow ended


def spells(decisions: Sequence[Decision], end: float) -> list[Spell]:
    """Of exclusion or probation, oldest first."""
    found, next_change = [], dict[Place, float]()
    for each in reversed(decisions):
        if each.state is not State.HEALTHY:
            until = min(next_change.get(each.place, end), each.until or end)
            found.append(Spell(each, max(until, each.time)))
        next_change[each.place] = each.time
    return found[::-1]
