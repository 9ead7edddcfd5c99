"""The policy's state as JSON, in format 2. Format 1 is read too."""

from __future__ import annotations

import json
from typing import Any

from msgspec import Struct, ValidationError, field

from dagwarden import tables
from dagwarden.model import Place
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.places import PlaceStates
from dagwarden.policy.refunds import Look, Tries

FORMAT = 2


class PolicyState(Struct):
    format: int
    now: float
    evidence: Evidence
    states: PlaceStates = field(name="standings")
    tries: Tries = field(name="docket")
    looks: tables.FlatTable[Place, Look]  # the places under review
    next_round: float = 0.0  # of the tries that wait
    next_sweep: float = 0.0  # for stuck jobs
    is_busy: bool = False  # some job runs, or has yet to


def read(text: str | bytes) -> PolicyState:
    try:
        data = json.loads(text)  # msgspec's parser refuses lone surrogates
        if data["format"] == 1:
            _upgrade(data)
        if (found := data["format"]) != FORMAT:
            raise ValueError(f"It has format {found}; this version reads up to {FORMAT}.")
        return tables.decode(data, PolicyState)
    except (ValueError, ValidationError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"The policy's saved state cannot be read: {error}") from error


def _upgrade(data: dict[str, Any]) -> None:
    """Format 1 had fewer fields, but for those dropped here. Each place gets a new review."""
    tries = data["docket"]
    tries["waiting"] += tries.get("in_doubt", [])
    for _, backoff in data["standings"]["pasts"]:
        del backoff[7:]
    places = [[pool, None] for pool, _ in data["evidence"]["pools"]]
    places += [host for host, _ in data["evidence"]["hosts"]]
    data |= {"format": FORMAT, "looks": [[*place, 0.0, True, 0.0] for place in places]}
