"""Ads of jobs that have left the queue. condor_history reads its file and spares the schedd."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby

from dagwarden.condor import tools
from dagwarden.job.expressions import any_of

JobId = tuple[int, int]
JOBS_AT_ONCE = 2000  # their ids must fit in one argument, of 128 KiB
# The history is in the order of leaving, which can trail a job's last event by a while.
SLACK_SECONDS = 600


def these(jobs: Collection[JobId]) -> str:
    """The schedd tries each term on each job, so a run of one cluster's jobs shares a term."""
    runs = groupby(enumerate(sorted(set(jobs))), lambda each: (each[1][0], each[1][1] - each[0]))
    terms = []
    for (cluster, _), run in runs:
        first, *rest = (proc for _, (_, proc) in run)
        procs = f"ProcId >= {first} && ProcId <= {rest[-1]}" if rest else f"ProcId == {first}"
        terms.append(f"ClusterId == {cluster} && {procs}")
    return any_of(terms)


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
