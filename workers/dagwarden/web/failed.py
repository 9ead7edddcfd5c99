"""An ended workflow's failed nodes, from the report that was kept: its log may be long, or gone."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from dagwarden.condor.log import tail
from dagwarden.report.account import FILE, FailedNode
from dagwarden.state.registration import Registration
from dagwarden.state.stored import Stored


class Public(Struct):
    """Of an account, the part that may be served. The rest quotes stderr."""

    id: int
    ended: float | None
    failed_nodes: list[FailedNode]


def failed_nodes(run: Registration, folder: Path) -> list[FailedNode]:
    kept = _load(folder / FILE, tail.stamp(folder / FILE)) if run.ended else None
    return kept.failed_nodes if kept and (kept.id, kept.ended) == (run.cluster, run.ended) else []


@lru_cache(maxsize=2)
def _load(path: Path, _stamp: object) -> Public | None:
    return Stored(path, Public).load_if_sound()
