"""`dagwarden ads`."""

from __future__ import annotations

import json
import os
import re

import click

from dagwarden.condor import history, tools
from dagwarden.errors import CondorError


@click.command("ads", context_settings={"ignore_unknown_options": True})  # $JOBID may be -1.-1
@click.argument("job_id", metavar="JOBID")
def command(job_id: str) -> None:
    """Print a job's ClassAd and its DAG's as JSON. For a POST script, which passes $JOBID."""
    if not (found := re.fullmatch(r"(-?\d{1,10})(?:\.(-?\d{1,10}))?", job_id)):
        raise click.BadParameter(
            "write it as CLUSTER.PROC, as $JOBID gives it.", param_hint="JOBID"
        )
    job = int(found[1]), int(found[2] or 0)
    own_dag = re.match(r"\d+", os.environ.get("CONDOR_ID", ""))
    dag = (int(own_dag[0]), 0) if own_dag else None
    ads = _find([each for each in (job, dag) if each and each[0] > 0])
    if job[0] > 0 and job not in ads:
        raise CondorError(
            "This job is in neither the queue nor the history.", "Check its id.", job_id
        )
    if dag is None and (cluster := ads.get(job, {}).get("DAGManJobId")):
        ads |= _find([dag := (cluster, 0)])
    click.echo(json.dumps({"job": ads.get(job, {}), "dag": ads.get(dag or (0, 0), {})}))


def _find(jobs: list[history.JobId]) -> dict[history.JobId, tools.Ad]:
    environment = tools.condor_environment()
    ads = history.in_queue(environment, jobs)
    since = min((ad["QDate"] for ad in ads.values()), default=0)
    return ads | history.find(environment, set(jobs) - ads.keys(), since)
