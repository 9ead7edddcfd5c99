"""Helpers for state that is bounded, and that survives a trip through JSON."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, TypeVar

from dagwarden.model import Attempt, Decision, Ending, Outcome, Place, State

Key = TypeVar("Key")
Value = TypeVar("Value")


def remember(memory: OrderedDict[Key, Value], key: Key, value: Value, limit: int) -> None:
    """Store the value as the newest, and forget the oldest beyond the limit."""
    memory[key] = value
    memory.move_to_end(key)
    if len(memory) > limit:
        memory.popitem(last=False)


def attempt_from(row: Sequence[Any]) -> Attempt:
    return Attempt._make((*row[:9], Outcome(row[9]), Ending(row[10]), *row[11:]))


def attempt_row(attempt: Attempt) -> list[Any]:
    return [*attempt[:9], str(attempt.outcome), str(attempt.ending), *attempt[11:]]


def decision_from(row: Sequence[Any]) -> Decision:
    time, place, state, until, reason, numbers, examples = row
    attempts = tuple(map(attempt_from, examples))
    return Decision(time, Place(*place), State(state), until, reason, dict(numbers), attempts)


def decision_row(decision: Decision) -> list[Any]:
    return [
        decision.time,
        list(decision.place),
        str(decision.state),
        decision.until,
        decision.reason,
        dict(decision.numbers),
        [attempt_row(attempt) for attempt in decision.examples],
    ]
