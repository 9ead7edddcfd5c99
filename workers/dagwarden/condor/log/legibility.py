"""What a DAG's log should tell and never has. A format that we misread must not pass in silence."""

from __future__ import annotations

from enum import StrEnum

from dagwarden.condor import tools
from dagwarden.errors import CondorError


class Fact(StrEnum):
    EVENT = "event"
    NODE = "node name"
    KIND = "job kind"
    POOL = "pool"


class Legibility:
    def __init__(self) -> None:
        self._told: dict[Fact, bool] = {}

    def note(self, fact: Fact, is_told: object) -> None:
        self._told[fact] = self._told.get(fact) or bool(is_told)

    def missing(self) -> list[Fact] | None:
        """None until there has been something to read."""
        return [fact for fact in Fact if self._told.get(fact) is False] if self._told else None


def condor_version(environment: tools.Environment) -> str:
    try:
        return tools.run(environment, "condor_version", seconds=2).split()[1]
    except CondorError:
        return "of an unknown version"
