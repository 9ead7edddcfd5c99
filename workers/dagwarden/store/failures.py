"""A workflow's failures in groups, each with whose fault it is. They hold no text of any stderr."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum

import msgspec

FIELD = "failures"  # in info


class Fault(StrEnum):
    """What the user must see to comes first."""

    YOURS = "yours"
    UNKNOWN = "unknown"
    TRAIT = "trait"
    SITE = "site"


class Evidence(StrEnum):
    ALIKE = "alike"  # they failed in the same way in several places
    NO_MACHINE = "no_machine"  # no execution point had a part in it
    NAMED_CODE = "named_code"  # HTCondor's hold code or the user's settings blame the job
    ONE_PLACE = "one_place"  # each has failed in too few places to tell
    OUTAGE = "outage"
    PASSING = "passing"  # they succeeded later, but so did jobs where they had failed
    TRAIT = "trait"
    PLACE = "place"  # they succeeded elsewhere, or the place was found bad by other jobs

    @property
    def fault(self) -> Fault:
        if self in (Evidence.ALIKE, Evidence.NO_MACHINE, Evidence.NAMED_CODE):
            return Fault.YOURS
        return {Evidence.TRAIT: Fault.TRAIT, Evidence.PLACE: Fault.SITE}.get(self, Fault.UNKNOWN)


class FailureGroup(msgspec.Struct, kw_only=True):
    """The nodes that have ended in the same way, with the same last line of stderr."""

    evidence: Evidence
    ending: str  # such as "exit 1"
    nodes: int
    examples: list[str]  # of those
    saved: int = 0  # of those: they have succeeded since
    pending: int = 0  # of those: they are to run again
    places: list[str] = []  # where they failed, the commonest first
    more_places: int = 0
    others_succeed: bool = False  # in some of those places
    # Of one of the nodes
    run: str = ""  # CLUSTER.PROC.RUN
    reason: str = ""  # HTCondor's words
    stderr_file: str | None = None
    stderr_gap: str = ""  # why its text is not known


def groups(info: Mapping[str, str]) -> list[FailureGroup]:
    return msgspec.json.decode(info.get(FIELD, "[]"), type=list[FailureGroup])
