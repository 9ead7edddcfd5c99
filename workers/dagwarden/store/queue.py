"""The `queue` hash: a DAG's jobs that are idle, running or held now, and a node of each kind.

The log reader sets it in the call that moves its cursors, so it always agrees with them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from dagwarden.store.records import encode

KIND = "kind"
UNMATCHED, THROTTLED = "unmatched", "throttled"  # in info: the groups that no log tells of


class JobGroup(NamedTuple):
    jobs: int = 0
    since: float = 0.0  # when the oldest of them got into this state
    reason: str = ""  # of its hold; the clause that no machine meets; the throttle
    examples: tuple[tuple[str, str], ...] = ()  # nodes with their jobs' ids, the oldest first


def groups(fields: Mapping[str, str], state: str) -> dict[str, JobGroup]:
    """Running jobs go by their pool, and held ones by CODE.SUBCODE."""
    found = under(fields, state).items()
    return {name: msgspec.json.decode(text, type=JobGroup) for name, text in found if text}


def noted(info: Mapping[str, str], name: str) -> list[JobGroup]:
    return msgspec.json.decode(info.get(name) or "[]", type=list[JobGroup])


def under(fields: Mapping[str, str], heading: str) -> dict[str, str]:
    start = f"{heading}\t"
    return {name[len(start) :]: text for name, text in fields.items() if name.startswith(start)}


def changes(
    groups: Mapping[tuple[str, str], tuple[object, ...] | None], kinds: Mapping[str, str]
) -> dict[str, str]:
    """The fields to set. An empty value is one to delete."""
    named = {f"{KIND}\t{kind}": node for kind, node in kinds.items()}
    return named | {"\t".join(name): encode(each) if each else "" for name, each in groups.items()}
