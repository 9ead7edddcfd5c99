"""Takes one edit to all of a DAG's queued jobs, in transactions that the schedd hardly feels.

A transaction holds a parsed copy of its value for each job. So the oldest jobs, which are matched
next, get it at once, and the others in batches. Those of a large cluster get it by its one ad.
"""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Mapping

from dagwarden.condor.history import JobId
from dagwarden.errors import CondorError
from dagwarden.job.expressions import list_of
from dagwarden.pipeline.push.session import ScheddSession

BATCH_BYTES = 2_000_000
EACH_JOB_BYTES = 1000  # besides the text
LARGE_CLUSTER = 10  # jobs, on average
log = logging.getLogger(__name__)


class Sweep:
    """`jobs` is a constraint that the edit makes false, so a repeat costs nothing."""

    def __init__(self, session: ScheddSession, jobs: str, values: Mapping[str, str]) -> None:
        self._session, self._schedd = session, session.schedd
        self._jobs, self._values = jobs, values
        self._batch = max(BATCH_BYTES // (sum(map(len, values.values())) + EACH_JOB_BYTES), 1)
        self._ends: list[JobId] = []  # the last job of each batch but the last, the first last
        self.is_done = False

    def begin(self, *, is_repeat: bool, logged: int = 0) -> None:
        """If few jobs are logged, we do not ask: a hole eats while its pause is on the way."""
        is_short = 0 < logged <= self._batch and not is_repeat
        found = [] if is_short else self._behind(self._batch + 1)
        if len(found) > self._batch:
            is_clustered = len({cluster for cluster, _ in found}) * LARGE_CLUSTER <= len(found)
            found = self._behind(0)
            if is_clustered and self._edit_clusters(found):
                found = self._behind(0)
            self._ends = sorted(found)[self._batch - 1 : -1 : self._batch][::-1]
        if found or not is_repeat:
            self.go_on()
        else:
            self.is_done = True

    def go_on(self) -> None:
        if self._ends:
            cluster, proc = self._ends[-1]
            oldest = f"(ClusterId < {cluster} || ClusterId == {cluster} && ProcId <= {proc})"
            self._schedd.edit(f"{oldest} && {self._jobs}", self._values)
            self._ends.pop()
        else:
            self._schedd.edit_with_factories(self._jobs, self._values)
            self.is_done = True

    def _behind(self, most: int) -> list[JobId]:
        return [(c, p) for c, p in self._schedd.values(self._jobs, ["ClusterId", "ProcId"], most)]

    def _edit_clusters(self, jobs: list[JobId]) -> bool:
        """Only the bindings can, and a schedd of another version may refuse them."""
        sizes = Counter(cluster for cluster, _ in jobs)
        large = [cluster for cluster, size in sizes.most_common(self._batch) if size > 1]
        clusters = f"ProcId is undefined && member(ClusterId, {list_of(large)}) && {self._jobs}"
        try:
            with self._schedd.in_turn():
                self._session.bindings.edit_clusters(clusters, self._values)
        except CondorError as error:
            log.warning("Editing a cluster's jobs one batch at a time: %s", error)
            return False
        return True
