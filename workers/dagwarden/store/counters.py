"""What each record adds to a DAG's counters."""

from __future__ import annotations

import zlib

from msgspec import Struct

from dagwarden.model import ACCESS_POINT, Attempt, Ending, Outcome
from dagwarden.store.records import UNKNOWN_POOL, AttemptRecord, Completion, Record, Refund

KIND_GROUPS = 31  # in each pool, since every node may be a kind of its own
_OTHER_CAUSES = {
    Ending.EVICT: "eviction",
    Ending.SHADOW: "shadow exception",
    Ending.DISCONNECT: "lost connection",
    Ending.REMOVE: "removal",
    Ending.POST: "POST script",
}


class Increment(Struct, array_like=True):
    counter: str
    pool: str
    amount: int | str  # a text is set, and not added


def increments(record: Record) -> list[Increment]:
    match record:
        case AttemptRecord(attempt=attempt, was=was):
            return (_of_attempt(was, -1) if was else []) + _of_attempt(attempt, 1)
        case Completion():
            return [Increment("completions", UNKNOWN_POOL, 1)]
        case Refund(pools=pools):
            return [Increment("refunds", pool, 1) for pool in pools or ()]
    return []


def cause_of(attempt: Attempt) -> str:
    """A short label for how an attempt ended. There are few, so they can be counted."""
    code = attempt.code
    if attempt.ending in (Ending.EXIT, Ending.REQUEUE):
        return f"exit {code}" if code >= 0 else f"signal {-code}"
    if attempt.ending is Ending.HOLD:
        return f"hold {code}.{attempt.subcode}" if attempt.subcode else f"hold {code}"
    return _OTHER_CAUSES.get(attempt.ending, "unknown")


def is_eviction(attempt: Attempt) -> bool:
    """One for a fault of the machine counts as a failure instead."""
    return attempt.ending is Ending.EVICT and attempt.outcome is Outcome.NEUTRAL


def _of_attempt(attempt: Attempt, sign: int) -> list[Increment]:
    if attempt.outcome is Outcome.RUNNING or attempt.host == ACCESS_POINT:
        return []
    pool = attempt.pool or UNKNOWN_POOL
    found = [Increment(attempt.outcome, pool, sign)]
    milliseconds = sign * round(max(attempt.ended - attempt.started, 0) * 1000)
    if attempt.outcome is Outcome.SUCCESS:
        # Stored counts may hold successes that were never timed.
        found += Increment("timed", pool, sign), Increment("success_ms", pool, milliseconds)
        # A group's mean mark tells whether two pools have run the same kinds in it.
        mark = zlib.crc32(attempt.kind.encode())
        for counter, amount in (
            ("runs", sign),
            ("ms", milliseconds),
            ("marks", sign * (mark >> 12)),
        ):
            found.append(Increment(f"kind_{counter}:{mark % KIND_GROUPS}", pool, amount))
    elif is_eviction(attempt):
        found += Increment("evictions", pool, sign), Increment("eviction_ms", pool, milliseconds)
    elif attempt.outcome is Outcome.FAILURE:
        cause = cause_of(attempt)
        found.append(Increment("failure_ms", pool, milliseconds))
        found.append(Increment(f"cause:{cause}", pool, sign))
        if attempt.reason and sign > 0:
            found.append(Increment(f"reason:{cause}", pool, attempt.reason))
    return found
