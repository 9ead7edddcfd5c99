"""The containers that hold the policy's state, and the JSON that is made of them.

The state is a tree of msgspec Structs, so their fields are the format: a key that was released
keeps its name, and a record that is saved as a list gains fields only at its end, with defaults.
"""

from __future__ import annotations

import json
import re
from collections import OrderedDict, deque
from dataclasses import fields
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from dagwarden.model import Attempt, Decision, Place, Restriction

Key = TypeVar("Key")
Value = TypeVar("Value")
AttemptId = tuple[int, int, int]
_START_FIELDS = Attempt._fields.index("ended")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


class Table(OrderedDict[Key, Value]):
    """A dict that can forget its oldest entries. Saved as rows of [key, value]."""

    def put(self, key: Key, value: Value, limit: int) -> None:
        self[key] = value
        self.move_to_end(key)
        if len(self) > limit:
            self.popitem(last=False)


class FlatTable(Table[Key, Value]):
    """Saved as rows of [*the key's fields, *the value's fields]."""


class Starts(dict[AttemptId, Attempt]):
    """Saved as a list of the attempts, less the fields of their end. The slot, if any, is last."""


class Restrictions(dict[Place, Restriction]):
    """Saved as a list of the restrictions."""


def encode(state: msgspec.Struct) -> str:
    """Always ASCII, so that any file or connection can carry it."""
    data = _to_data(state)
    try:
        text = msgspec.json.encode(data).decode()
    except UnicodeError:  # only the slower encoder takes lone surrogates
        return json.dumps(data)
    return text if text.isascii() else _NOT_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text)


def decode(data: Any, of_type: type[Value]) -> Value:
    """From parsed JSON, checking each field's type."""
    return msgspec.convert(data, of_type, dec_hook=_to_container)


def _to_data(value: Any) -> Any:
    match value:
        case tuple() | float() | str() | None:  # most values, so they come first
            return value
        case FlatTable():
            return [_flat(key) + _flat(_to_data(each)) for key, each in value.items()]
        case Table():
            return [(key, _to_data(each)) for key, each in value.items()]
        case Starts():
            return [a[:_START_FIELDS] + ((a.slot,) if a.slot else ()) for a in value.values()]
        case Restrictions():
            return list(map(_to_data, value.values()))
        case deque():
            return list(map(_to_data, value))
        case Restriction() | Decision():
            return [getattr(value, each.name) for each in fields(value)]
        case msgspec.Struct():
            row = tuple(map(_to_data, msgspec.structs.astuple(value)))
            if value.__struct_config__.array_like:
                return row
            return dict(zip(value.__struct_encode_fields__, row, strict=True))
    return value


def _flat(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _to_container(annotation: Any, data: Any) -> Any:
    container, rows = get_origin(annotation) or annotation, decode(data, list[list[Any]])
    types = get_args(annotation) or get_args(container.__orig_bases__[0])
    if container is deque:
        return deque(_to_records(rows, *types))
    key_type, value_type = types
    if container is Starts:
        return Starts((each.id, each) for each in map(_to_start, rows))
    if container is Restrictions:
        return Restrictions((each.place, each) for each in _to_records(rows, Restriction))
    if issubclass(container, FlatTable):
        rows = _to_pairs(rows, key_type, value_type)
    keys = _to_records([key for key, _ in rows], key_type)
    values = _to_records([value for _, value in rows], value_type)
    return container(zip(keys, values, strict=True))


def _to_start(row: list[Any]) -> Attempt:
    start = decode(row[:_START_FIELDS], Attempt)
    return start._replace(slot=decode(row[-1], str)) if len(row) > _START_FIELDS else start


def _to_pairs(rows: list[list[Any]], key_type: Any, value_type: Any) -> list[list[Any]]:
    parts = get_args(key_type) if get_origin(key_type) is tuple else ()
    width = len(getattr(key_type, "_fields", parts)) or 1
    pairs = ((row[:width], row[width:]) for row in rows)
    return [
        [key if width > 1 else key[0], rest[0] if value_type is int else rest]
        for key, rest in pairs
    ]


def _to_records(rows: list[Any], of_type: Any) -> list[Any]:
    if of_type in (Restriction, Decision):  # msgspec reads a dataclass from a dict only
        names = [each.name for each in fields(of_type)]
        rows = [dict(zip(names, row, strict=False)) for row in rows]
    return decode(rows, list[of_type])
