"""Ads of jobs that have left the queue. condor_history reads its file and spares the schedd."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from dagwarden.condor import tools

JobId = tuple[int, int]
JOBS_AT_ONCE = 1000  # their ids must fit in one argument, of 128 KiB
SEARCH_DEPTH = 4
# The history is in the order of leaving, which can trail a job's last event by a while.
SLACK_SECONDS = 600


def these(jobs: Collection[JobId]) -> str:
    """For each job and each edited attribute, the schedd walks the whole of this expression, and
    then evaluates it. So it has few nodes, and is a search by halves down to short lists."""
    return _search(sorted(set(jobs)), SEARCH_DEPTH) if jobs else "false"


def _search(jobs: Sequence[JobId], depth: int) -> str:
    (cluster, first), (last_cluster, last) = jobs[0], jobs[-1]
    if cluster == last_cluster and last - first < len(jobs):
        procs = f"ProcId == {first}" if first == last else f"ProcId >= {first} && ProcId <= {last}"
        return f"ClusterId == {cluster} && {procs}"
    if not depth:
        ids = ",".join(f"{cluster}.{proc}" for cluster, proc in jobs)
        return f'stringListMember(strcat(ClusterId, ".", ProcId), "{ids}")'
    cluster, proc = jobs[half := len(jobs) // 2]
    is_before = f"ClusterId < {cluster} || ClusterId == {cluster} && ProcId < {proc}"
    return f"({is_before} ? {_search(jobs[:half], depth - 1)} : {_search(jobs[half:], depth - 1)})"


def find(
    environment: tools.Environment,
    jobs: Collection[JobId],
    since: float,
    attributes: Sequence[str] = (),
) -> dict[JobId, tools.Ad]:
    """One query, which reads back no further than `since`, when the first of them ended."""
    if not jobs:
        return {}
    older = f"CompletionDate > 0 && CompletionDate < {int(since) - SLACK_SECONDS}"
    command = ["condor_history", "-match", str(len(jobs)), "-since", older]
    projection = ["ClusterId", "ProcId", *attributes] if attributes else []
    found = tools.ads(environment, command, these(jobs), projection)
    return {(ad["ClusterId"], ad["ProcId"]): ad for ad in found}


def in_queue(environment: tools.Environment, jobs: Collection[JobId]) -> dict[JobId, tools.Ad]:
    """Ask this before `find`, or a job that leaves in between is missed by both."""
    found = tools.ads(environment, ["condor_q", "-allusers"], these(jobs)) if jobs else []
    return {(ad["ClusterId"], ad["ProcId"]): ad for ad in found}
