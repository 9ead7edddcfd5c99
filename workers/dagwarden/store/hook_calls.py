"""The events that wait in Redis for a DAG's hooks."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from msgspec import Struct, structs

from dagwarden import hooks
from dagwarden.model import Attempt, Decision
from dagwarden.store.records import Completion

EVENT_TYPES = {
    "completion": hooks.Completion,
    "hold": hooks.Hold,
    "change": hooks.Change,
    "notice": hooks.Notice,
}


class Call(Struct):
    dag: str
    id: str
    kind: str
    what: dict[str, Any]  # the fields of EVENT_TYPES[kind]


def of_completion(record: Completion) -> Call:
    return _call(record.dag, record.id, "completion", structs.asdict(record))


def of_hold(key: str, attempt: Attempt) -> Call:
    name = "hold-" + ".".join(map(str, attempt.id))
    return _call(key, name, "hold", attempt._asdict() | {"time": attempt.ended})


def of_decision(key: str, decision: Decision) -> Call:
    name = f"{decision.state}-{decision.time:.3f}-{zlib.crc32(repr(decision.place).encode()):x}"
    values = {name: getattr(decision, name) for name in ("state", "until", "reason", "time")}
    return _call(key, name, "change", decision.place._asdict() | values)


def of_notice(key: str, notice: Mapping[str, Any]) -> Call:
    return _call(key, notice["id"], "notice", notice)


def _call(key: str, name: str, kind: str, values: Mapping[str, Any]) -> Call:
    return Call(key, name, kind, {f.name: values[f.name] for f in fields(EVENT_TYPES[kind])})
