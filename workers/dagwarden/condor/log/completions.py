"""Takes the completions of nodes that have no POST shim from the log."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from dagwarden.condor.log.events import Event, Kind, Notes
from dagwarden.condor.log.saved_table import SavedTable

REMOVED = -1002  # DAGMan's result for a job that was removed
MOST_OPEN = 200_000


class Try(msgspec.Struct, array_like=True):
    """One try of a node: a cluster of jobs, and then perhaps its POST script."""

    node: str = ""
    ends_with: str = ""  # "job" or "post"
    retry: int = 0
    open: int = 0  # its jobs in the queue, and the factory that may make more
    proc: int = 0
    job_result: int = 0
    result: int = 0


class Completions:
    def __init__(self, key: str, stored: Mapping[str, str]) -> None:
        self._key = key
        self.tries: SavedTable[int, Try] = SavedTable("try {}", Try, stored)

    def feed(self, event: Event, scope: str) -> Try | None:
        """Returns the try that this event ends."""
        if event.kind in (Kind.SUBMIT, Kind.CLUSTER_SUBMIT):
            self._open(event, scope)
        elif event.kind in _ENDS and (under_way := self.tries.get(event.cluster)):
            self.tries.changed.add(event.cluster)
            if _advance(under_way, event):
                del self.tries[event.cluster]
                return under_way if under_way.ends_with else None
        return None

    def _open(self, event: Event, scope: str) -> None:
        notes = Notes.of(event)
        is_wanted = notes and notes.key == self._key and notes.ends_with in ("job", "post")
        is_factory = event.kind == Kind.CLUSTER_SUBMIT
        if (is_wanted or is_factory) and len(self.tries) < MOST_OPEN:
            self.tries.setdefault(event.cluster, Try())
        if under_way := self.tries.get(event.cluster):
            self.tries.changed.add(event.cluster)
            under_way.open += 1
            if notes and is_wanted:
                under_way.node, under_way.retry = scope + event.node, notes.retry
                under_way.ends_with = notes.ends_with


def _advance(under_way: Try, event: Event) -> bool:
    """True once the try has ended."""
    if event.kind == Kind.POST_SCRIPT:
        under_way.result = event.code
        return True
    under_way.open -= 1
    if event.kind != Kind.CLUSTER_REMOVE:
        result = REMOVED if event.kind == Kind.ABORTED else event.code
        under_way.result = under_way.job_result = under_way.job_result or result
        under_way.proc = max(under_way.proc, event.proc)
    return under_way.open <= 0 and under_way.ends_with != "post"


_ENDS = (Kind.TERMINATED, Kind.ABORTED, Kind.CLUSTER_REMOVE, Kind.POST_SCRIPT)
