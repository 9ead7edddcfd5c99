"""The `queue` hash: a DAG's jobs that are idle, running or held now, and a node of each kind.

The log reader sets it in the call that moves its cursors, so it always agrees with them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from dagwarden.store.records import encode

KIND = "kind"


class JobGroup(NamedTuple):
    jobs: int = 0
    since: float = 0.0  # when the oldest of them started or was held
    reason: str = ""  # of that hold


@dataclass(frozen=True)
class Queue:
    groups: Mapping[str, Mapping[str, JobGroup]] = field(default_factory=dict)
    kinds: Mapping[str, str] = field(default_factory=dict)  # a node of each

    @staticmethod
    def of(fields: Mapping[str, str]) -> Queue:
        groups: dict[str, dict[str, JobGroup]] = {}
        kinds = {}
        for name, text in fields.items():
            state, group = name.split("\t", 1)
            if state == KIND:
                kinds[group] = text
            else:
                groups.setdefault(state, {})[group] = msgspec.json.decode(text, type=JobGroup)
        return Queue(groups, kinds)

    def in_state(self, state: str) -> Mapping[str, JobGroup]:
        """Running jobs go by their pool, and held ones by CODE.SUBCODE."""
        return self.groups.get(state, {})


def changes(
    groups: Mapping[tuple[str, str], tuple[int, float, str] | None], kinds: Mapping[str, str]
) -> dict[str, str]:
    """The fields to set. An empty value is one to delete."""
    named = {f"{KIND}\t{kind}": node for kind, node in kinds.items()}
    return named | {"\t".join(name): encode(each) if each else "" for name, each in groups.items()}
