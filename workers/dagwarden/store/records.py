"""The records in the inbox, format 1: writing them, checking them, and what each one counts.

`completion` and `refund` are public, and docs/messages.md describes them. The log reader writes
`attempt` and `removal`; the user and hooks write `order` and `reclassify`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import orjson

from dagwarden.model import (
    ACCESS_POINT,
    Action,
    Amendment,
    Attempt,
    Ending,
    Outcome,
    Override,
    Place,
    Removal,
)
from dagwarden.store import caps

VERSION = 1
UNKNOWN_POOL = ""
LATEST_TIME = 1e11
DEEPEST = 900  # a record must still be readable inside a batch of the journal

Record = dict[str, Any]
Check = Callable[[Any], object]

encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_OUTCOMES = frozenset(Outcome)
_ENDINGS = frozenset(Ending)


class Rejected(Exception):
    """The text before the colon is one of a few labels, and goes into a metric."""


def write(kind: str, key: str, **fields: Any) -> str:
    return encode({"v": VERSION, "type": kind, "dag": key, **fields})


def from_log(key: str, news: Attempt | Amendment | Removal) -> str:
    if isinstance(news, Amendment):
        return write("attempt", key, attempt=news.after, was=news.before)
    if isinstance(news, Removal):
        return write("removal", key, removal=news)
    return write("attempt", key, attempt=news)


def from_order(key: str, record_id: str, order: Override) -> str:
    fields = {"action": order.action, "time": order.time, "until": order.until, "by": order.by}
    return write("order", key, id=record_id, **order.place._asdict(), **fields)


def to_order(record: Record) -> Override:
    place = Place(record["pool"], record["host"])
    return Override(Action(record["action"]), place, record["time"], record["until"], record["by"])


def _is_int(value: Any) -> bool:
    return type(value) is int and abs(value) < 2**53


def _is_time(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < LATEST_TIME


def _is_text(value: Any) -> bool:
    return type(value) is str


def _matches(pattern: str) -> Check:
    whole = re.compile(pattern).fullmatch
    return lambda value: type(value) is str and whole(value)


def _list_of(check: Check) -> Check:
    return lambda values: type(values) is list and all(map(check, values))


def _optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


_ATTEMPT_SHAPES = {
    (int, int, int, str, str, pool, str, float, float, str, str, int, int, str)
    for pool in (str, type(None))
}


def _is_attempt(fields: Any) -> bool:
    return (
        type(fields) is list
        and tuple(map(type, fields)) in _ATTEMPT_SHAPES
        and fields[9] in _OUTCOMES
        and fields[10] in _ENDINGS
        and 0 <= fields[7] < LATEST_TIME
        and 0 <= fields[8] < LATEST_TIME
    )


def _is_removal(fields: Any) -> bool:
    shape = (int, int, str, float, bool)
    return type(fields) is list and tuple(map(type, fields)) == shape and _is_time(fields[3])


is_key = _matches(r"[0-9a-f]{32}")
is_id = _matches(r"[A-Za-z0-9_.-]{1,64}")
_SENT_AGAIN = {"id": is_id, "time": _is_time}
_OF_A_NODE = _SENT_AGAIN | {"node": _is_text}
_FIELDS: dict[str, Mapping[str, Check]] = {
    "attempt": {"attempt": _is_attempt, "was": _optional(_is_attempt)},
    "removal": {"removal": _is_removal},
    "completion": _OF_A_NODE
    | dict.fromkeys(("cluster", "proc", "retry", "job_result", "result"), _is_int)
    | {"has_retry": _optional(lambda flag: isinstance(flag, bool))},
    "refund": _OF_A_NODE | {"clusters": _list_of(_is_int), "pools": _optional(_list_of(_is_text))},
    "order": _SENT_AGAIN
    | {
        "action": lambda action: action in tuple(Action),
        "pool": _is_text,
        "host": _optional(_is_text),
        "until": _optional(_is_time),
        "by": _is_text,
    },
    "reclassify": _SENT_AGAIN
    | {
        "cluster": _is_int,
        "outcome": lambda name: name in (Outcome.SUCCESS, Outcome.FAILURE, Outcome.NEUTRAL),
    },
}


def read(text: str) -> Record:
    if len(text) > caps.RECORD_BYTES:
        raise Rejected(f"oversized: it has {len(text)} characters, of {caps.RECORD_BYTES} allowed")
    if len(text) > DEEPEST and text.count("[") + text.count("{") > DEEPEST:
        raise Rejected("malformed: it is nested too deeply")
    try:
        # It also refuses half a surrogate pair, on which Lua's reader would fail the whole batch.
        record: Record = orjson.loads(text)
    except ValueError:
        raise Rejected("malformed: it is not JSON") from None
    if type(record) is not dict or type(version := record.get("v")) is not int or version < 1:
        raise Rejected('malformed: it is not an object with a version in "v"')
    if version > VERSION:
        raise Rejected("future version: upgrade dagwarden")
    if type(kind := record.get("type")) is not str or kind not in _FIELDS:
        raise Rejected('malformed: "type" is missing or unknown')
    if not is_key(record.get("dag")):
        raise Rejected('malformed: "dag" is not a DAG key')
    for name, check in _FIELDS[kind].items():
        if not check(record.get(name)):
            raise Rejected(f'malformed: "{name}" is missing or has a bad value')
    return record


def changes(record: Record) -> list[str | int]:
    """What count.lua does to the counts: counter, pool, amount, and so on."""
    kind = record["type"]
    if kind == "attempt":
        undone = _tally(record["was"], -1) if record.get("was") else []
        return undone + _tally(record["attempt"], 1)
    if kind == "completion":
        return ["completions", UNKNOWN_POOL, 1]
    if kind == "refund":
        return [part for pool in record["pools"] for part in ("refunds", pool, 1)]
    return []


def _tally(fields: Sequence[Any], sign: int) -> list[str | int]:
    pool, host, started, ended, outcome, ending, code, subcode, reason = fields[5:]
    if outcome == Outcome.RUNNING or host == ACCESS_POINT:
        return []
    pool = pool or UNKNOWN_POOL
    tally = [outcome, pool, sign]
    if outcome == Outcome.FAILURE:
        cause = cause_of(ending, code, subcode)
        tally += ["failure_ms", pool, sign * round(max(ended - started, 0) * 1000)]
        tally += [f"cause:{cause}", pool, sign]
        if reason and sign > 0:
            tally += [f"reason:{cause}", pool, reason]
    return tally


def cause_of(ending: str, code: int, subcode: int) -> str:
    """A short label for how an attempt ended. There are few, so they can be counted."""
    if ending in (Ending.EXIT, Ending.REQUEUE):
        return f"exit {code}" if code >= 0 else f"signal {-code}"
    if ending == Ending.HOLD:
        return f"hold {code}.{subcode}" if subcode else f"hold {code}"
    return _OTHER_CAUSES.get(ending, "unknown")


_OTHER_CAUSES: dict[str, str] = {
    Ending.EVICT: "eviction",
    Ending.SHADOW: "shadow exception",
    Ending.DISCONNECT: "lost connection",
    Ending.REMOVE: "removal",
    Ending.POST: "POST script",
}
