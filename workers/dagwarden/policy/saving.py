"""Helpers for state that is bounded, and that survives a trip through JSON."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, TypeVar

from dagwarden.model import Attempt, Decision, Place, State

Key = TypeVar("Key")
Value = TypeVar("Value")


def remember(memory: OrderedDict[Key, Value], key: Key, value: Value, limit: int) -> None:
    """Store the value as the newest, and forget the oldest beyond the limit."""
    memory[key] = value
    memory.move_to_end(key)
    if len(memory) > limit:
        memory.popitem(last=False)


def decision_from(row: Sequence[Any]) -> Decision:
    time, place, state, until, reason, numbers, examples = row
    attempts = tuple(map(Attempt.from_fields, examples))
    return Decision(time, Place(*place), State(state), until, reason, dict(numbers), attempts)


def decision_row(decision: Decision) -> list[Any]:
    return [
        decision.time,
        list(decision.place),
        str(decision.state),
        decision.until,
        decision.reason,
        dict(decision.numbers),
        list(map(list, decision.examples)),
    ]
