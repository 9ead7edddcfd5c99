"""Turns a saved state of format 1, 2 or 3 into today's. No other module knows their names."""

from __future__ import annotations

from dataclasses import fields
from math import ceil
from typing import Any

import msgspec

from dagwarden.model import Attempt, Cause, Decision, Place, Restriction
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.places import key, places_of

FORMATS = 1, 2, 3
_START_FIELDS = 8  # of a running attempt; its slot may follow
_CAUSES = {"evicted": Cause.EVICTIONS, "stuck": Cause.HANG}
Json = Any


def upgraded(old: Json) -> Json:
    """Pauses are left out: the evidence brings them back at the first review."""
    standings, evidence = old["standings"], _evidence(old["evidence"])
    pasts = {_key(at): row[:7] if old["format"] == 1 else row for at, row in standings["pasts"]}
    restricted = {_key(row[0]): _named(Restriction, row) for row in standings["restricted"]}
    for name in [name for name, row in pasts.items() if row[10:11] == [True]]:
        del pasts[name]
        restricted.get(name, {})["cause"] = Cause.HEARSAY
    results = (each for record in evidence.records.values() for each in record.results)
    places = [place for each in results for place in places_of(each)]
    places += [Place(*each["place"]) for each in restricted.values()]
    new = {
        "now": old["now"],
        "evidence": evidence,
        "standings": {
            "restricted": restricted,
            "trusted": {_key(at): {"place": at, "until": end} for at, end in standings["trusted"]},
            "backoffs": {name: _backoff(row) for name, row in pasts.items()},
            "decisions": [_named(Decision, row) for row in standings["decisions"]],
        },
        "cases": _cases(old["cases"]) if "cases" in old else {},
        "looks": {key(place): (place, 0.0) for place in places},
    }
    return msgspec.to_builtins(new)


def _evidence(old: Json) -> Evidence:
    """By taking in the kept attempts again."""
    evidence, results, running = Evidence(), [], []
    for place, window in [*(([pool], each) for pool, each in old["pools"]), *old["hosts"]]:
        evidence.restart(Place(*place), window[2])
        results += [msgspec.convert(row, Attempt) for row in window[0]]
        for row in window[1]:
            start = msgspec.convert(row[:_START_FIELDS], Attempt)
            running.append(start._replace(slot="".join(row[_START_FIELDS:])))
    for result in sorted(dict.fromkeys(results), key=lambda each: each.ended):
        evidence.end(result)
    for start in running:
        evidence.start(start)
    for kind, seconds in old.get("longest", ()):
        evidence.kind(kind).longest = seconds
    return evidence


def _backoff(row: Json) -> Json:
    exclusions, successes, passes_needed, _, pass_age, _, pace = [*row, 1][:7]
    trouble = "".join(row[7:8])
    return {
        "exclusions": ceil(exclusions / (2 * max(pace, 1))),  # `pace` of them made a doubling
        "successes": successes,
        "cause": _CAUSES.get(trouble, Cause.FAILURES),
        "slowest": pass_age,
        "passes_needed": passes_needed,
    }


def _cases(old: Json) -> Json:
    slots = {kind: dict(records) for kind, records in old["slots"]["kinds"]}
    new = old | {"slots": {"kinds": slots}}
    for table in ("open", "parked", "exhausted", "forgiven"):  # their keys were pairs
        new[table] = {f"{number} {name}": value for (name, number), value in old[table]}
    return new | {table: dict(old.get(table, ())) for table in ("habits", "detours")}


def _key(place: Json) -> str:
    return key(msgspec.convert(place, Place))


def _named(record: Any, row: Json) -> dict[str, Json]:
    return dict(zip((each.name for each in fields(record)), row, strict=False))
