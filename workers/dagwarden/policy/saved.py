"""The policy's state as JSON. The fields of these records are the format."""

from __future__ import annotations

import json

import msgspec
from msgspec import Struct, field

from dagwarden.model import Place
from dagwarden.policy import migration
from dagwarden.policy.cases import Cases
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.hangs import Hangs
from dagwarden.policy.outage import Outages
from dagwarden.policy.silence import Silences
from dagwarden.policy.standings import Standings

FORMAT = 4


class PolicyState(Struct):
    format: int = FORMAT
    now: float = 0.0
    evidence: Evidence = field(default_factory=Evidence)
    standings: Standings = field(default_factory=Standings)
    cases: Cases = field(default_factory=Cases)
    hangs: Hangs = field(default_factory=Hangs)
    silences: Silences = field(default_factory=Silences)
    outages: Outages = field(default_factory=Outages)
    looks: dict[str, tuple[Place, float]] = {}  # the places under review, and when each is due
    kinds_due: dict[str, None] = {}  # for a search for silences and outages
    is_failing_everywhere: bool = False
    next_search: float = 0.0
    next_sweep: float = 0.0  # for what time alone changes
    sweep_seconds: float = 0.0


def write(state: PolicyState) -> str:
    """Always ASCII, so that any file or connection can carry it."""
    try:
        if (text := msgspec.json.encode(state)).isascii():
            return text.decode()
    except UnicodeError:  # only the slower encoder takes lone surrogates
        pass
    return json.dumps(msgspec.to_builtins(state))


def read(text: str | bytes) -> PolicyState:
    try:
        data = json.loads(text)  # msgspec's parser refuses lone surrogates
        if (found := data["format"]) in migration.FORMATS:
            data = migration.upgraded(data)
        elif found != FORMAT:
            raise ValueError(f"It has format {found}; this version reads up to {FORMAT}.")
        return msgspec.convert(data, PolicyState)
    except (ValueError, msgspec.ValidationError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"The policy's saved state cannot be read: {error}") from error
