"""Takes one edit to all of a workflow's queued jobs, in transactions that the schedd hardly feels.

A transaction holds a parsed copy of its value for each job. So the oldest jobs, which are matched
next, get it at once, and the others in batches. Those of a large cluster get it by its one ad.
"""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Mapping

from dagwarden.condor.history import JobId
from dagwarden.condor.session import Session
from dagwarden.errors import CondorError
from dagwarden.job.expressions import list_of
from dagwarden.pipeline.push.edit import Edit

BATCH_BYTES = 2_000_000
EACH_JOB_BYTES = 1000  # besides the text
LARGE_CLUSTER = 10  # jobs, on average
log = logging.getLogger(__name__)


def batches(
    session: Session, jobs: str, values: Mapping[str, str], logged: int | None
) -> list[Edit]:
    """`jobs` is a constraint that the edit makes false. `logged` is None if they have had it once.

    If few jobs are logged, we do not ask: a hole eats while its pause is on the way.
    """

    def behind(most: int) -> list[JobId]:
        return [(c, p) for c, p in session.schedd.values(jobs, ["ClusterId", "ProcId"], most)]

    size = max(BATCH_BYTES // (sum(map(len, values.values())) + EACH_JOB_BYTES), 1)
    found = [] if logged and logged <= size else behind(size + 1)
    if logged is None and not found:
        return []
    if len(found) > size:
        is_clustered = len({cluster for cluster, _ in found}) * LARGE_CLUSTER <= len(found)
        found = behind(0)
        if is_clustered and _edit_clusters(session, jobs, values, _largest(found, size)):
            found = behind(0)
    ends = sorted(found)[size - 1 : -1 : size]
    oldest = (f"(ClusterId < {c} || ClusterId == {c} && ProcId <= {p})" for c, p in ends)
    return [
        *(Edit(f"{some} && {jobs}", values) for some in oldest),
        Edit(jobs, values, factories=True),
    ]


def _largest(jobs: list[JobId], most: int) -> list[int]:
    sizes = Counter(cluster for cluster, _ in jobs)
    return [cluster for cluster, size in sizes.most_common(most) if size > 1]


def _edit_clusters(
    session: Session, jobs: str, values: Mapping[str, str], large: list[int]
) -> bool:
    """Only the bindings can, and a schedd of another version may refuse them."""
    clusters = f"ProcId is undefined && member(ClusterId, {list_of(large)}) && {jobs}"
    try:
        with session.schedd.in_turn():
            session.bindings.edit_clusters(clusters, values)
    except CondorError as error:
        log.warning("Editing a cluster's jobs one batch at a time: %s", error)
        return False
    return True
