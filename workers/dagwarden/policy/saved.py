"""The policy's state as JSON, in format 3. The earlier ones are read too."""

from __future__ import annotations

import json
from typing import Any

from msgspec import Struct, ValidationError, field

from dagwarden.model import Place
from dagwarden.policy import tables
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.opinions import Cases
from dagwarden.policy.places import PlaceStates

FORMAT = 3


class PolicyState(Struct):
    format: int
    now: float
    evidence: Evidence
    states: PlaceStates = field(name="standings")
    looks: tables.Table[Place, float]  # the places under review, and when each is due
    cases: Cases = field(default_factory=Cases)
    next_round: float = 0.0  # of the places under review
    next_sweep: float = 0.0  # for stuck jobs
    is_busy: bool = False  # some job runs, or has yet to


def read(text: str | bytes) -> PolicyState:
    try:
        data = json.loads(text)  # msgspec's parser refuses lone surrogates
        if data["format"] in (1, 2):
            _upgrade(data)
        if (found := data["format"]) != FORMAT:
            raise ValueError(f"It has format {found}; this version reads up to {FORMAT}.")
        return tables.decode(data, PolicyState)
    except (ValueError, ValidationError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"The policy's saved state cannot be read: {error}") from error


def _upgrade(data: dict[str, Any]) -> None:
    """Format 1 ended each back-off with other fields. Each place gets a new review."""
    for _, backoff in data["standings"]["pasts"] if data["format"] == 1 else ():
        del backoff[7:]
    places = [[pool, None] for pool, _ in data["evidence"]["pools"]]
    places += [host for host, _ in data["evidence"]["hosts"]]
    data |= {"format": FORMAT, "looks": [[place, 0.0] for place in places]}
