"""Ads of jobs that have left the queue. condor_history reads its file and spares the schedd."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby

from dagwarden.condor import tools

JobId = tuple[int, int]
JOBS_AT_ONCE = 1000  # their ids must fit in one argument, of 128 KiB
# The history is in the order of leaving, which can trail a job's last event by a while.
SLACK_SECONDS = 600


def these(jobs: Collection[JobId]) -> str:
    """The schedd tries it on each job, so it is a search by halves, over runs of one cluster."""
    runs = groupby(enumerate(sorted(set(jobs))), lambda each: (each[1][0], each[1][1] - each[0]))
    spans = [(cluster, [proc for _, (_, proc) in run]) for (cluster, _), run in runs]
    return _search([(cluster, procs[0], procs[-1]) for cluster, procs in spans])


def _search(spans: Sequence[tuple[int, int, int]]) -> str:
    if not spans:
        return "false"
    cluster, first, last = spans[half := len(spans) // 2]
    if not half:
        procs = f"ProcId == {first}" if first == last else f"ProcId >= {first} && ProcId <= {last}"
        return f"ClusterId == {cluster} && {procs}"
    is_before = f"ProcId < {first}" if spans[0][0] == spans[-1][0] else f"ClusterId < {cluster}"
    if spans[0][0] != spans[-1][0] and spans[half - 1][0] == cluster:
        is_before += f" || ClusterId == {cluster} && ProcId < {first}"
    return f"({is_before} ? {_search(spans[:half])} : {_search(spans[half:])})"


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
