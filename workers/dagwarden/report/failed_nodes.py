"""Which nodes' last tries failed, and how and where, by their jobs' own events.

DAGMan knows only the last script's result, and not the place.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from dagwarden.condor.log.attempts import News
from dagwarden.condor.log.events import Event, Kind
from dagwarden.model import Amendment, Attempt, Ending, Outcome, Removal
from dagwarden.report.account import FailedNode
from dagwarden.status.words import job_id
from dagwarden.store.counters import cause_of

_WITH_ITS_DAG = re.compile("DAG Removed|DAG Abort|Removed by DAGMan|OtherJobRemoveRequirements")


class FailedNodes:
    """Of one log. Jobs that were removed with their whole DAG or cluster have not failed."""

    def __init__(self, scope: str, is_removed_cluster: bool) -> None:
        self._scope, self._is_removed_cluster = scope, is_removed_cluster
        self._last: dict[tuple[int, int], Attempt] = {}  # of each job in the queue
        self._failed: dict[str, tuple[int, FailedNode]] = {}  # each with its try's cluster
        self._nodes: dict[int, str] = {}  # by those clusters

    def feed(self, event: Event, news: Sequence[News]) -> None:
        """An event, and what the tracker has made of it."""
        job = event.cluster, event.proc
        for each in news:
            if isinstance(each, Attempt) and each.outcome is not Outcome.RUNNING:
                self._last[each.cluster, each.proc] = each
            elif isinstance(each, Amendment) and each.after.outcome is Outcome.FAILURE:
                self._fail(event.cluster, _overruled(each))
            elif isinstance(each, Removal) and self._was_removed_alone(each, event.reason):
                self._fail(event.cluster, _removed(each, self._last.get(job), event.reason))
        if event.kind == Kind.SUBMIT:
            earlier, _ = self._failed.get(self._scope + event.node, (event.cluster, None))
            if earlier != event.cluster:
                self._forget(earlier)
        elif event.kind == Kind.POST_SCRIPT and event.code == 0:
            self._forget(event.cluster)
        elif event.kind in (Kind.TERMINATED, Kind.ABORTED):
            attempt = self._last.pop(job, None)
            if attempt and event.kind == Kind.TERMINATED and attempt.outcome is not Outcome.SUCCESS:
                self._fail(event.cluster, _of(attempt, cause_of(attempt)))

    def all(self, listed: Mapping[str, str] | None = None) -> list[FailedNode]:
        """DAGMan's list has the last word on which they are: a node may fail with no job."""
        found = {node: failure for node, (_, failure) in self._failed.items()}
        if listed is None:
            return list(found.values())
        return [found.get(node) or FailedNode(node, error) for node, error in listed.items()]

    def _was_removed_alone(self, removal: Removal, reason: str) -> bool:
        return removal.by_policy or not (self._is_removed_cluster or _WITH_ITS_DAG.search(reason))

    def _fail(self, cluster: int, failure: FailedNode) -> None:
        """A node's first failed job is its cause: DAGMan then removes the others."""
        self._failed.setdefault(failure.node, (cluster, failure))
        self._nodes[cluster] = failure.node

    def _forget(self, cluster: int) -> None:
        self._failed.pop(self._nodes.pop(cluster, ""), None)


def _of(attempt: Attempt, cause: str) -> FailedNode:
    exited, code = attempt.ending in (Ending.EXIT, Ending.REQUEUE), attempt.code
    return FailedNode(
        node=attempt.node,
        cause=cause,
        job=job_id(attempt),
        exit_code=code if exited and code >= 0 else None,
        signal=-code if exited and code < 0 else None,
        pool=attempt.pool or None,
        host=attempt.host or None,
    )


def _overruled(amendment: Amendment) -> FailedNode:
    job, script = amendment.before, amendment.after._replace(ending=Ending.EXIT)
    return _of(job, f"{cause_of(job)}, then its POST script failed with {cause_of(script)}")


def _removed(removal: Removal, last: Attempt | None, reason: str) -> FailedNode:
    if last and last.ending is not Ending.REMOVE:
        return _of(last, f"removed after {cause_of(last)}: {last.reason or reason}")
    if last:
        return _of(last, f"removed: {reason}")
    return FailedNode(removal.node, f"removed: {reason}", job_id(removal))
