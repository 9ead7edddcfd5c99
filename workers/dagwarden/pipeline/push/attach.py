"""Gives a watched DAG's jobs, as they appear, what the guarded copy would have given them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from dagwarden.condor import expressions, history
from dagwarden.condor.schedd import Schedd
from dagwarden.registry import Registration

JOBS_AT_ONCE = 2000  # their ids must fit in one argument, of 128 KiB
EDITS_AT_ONCE = 20
LISTS = ("UserLogExecuteEventAttrs", "JobMachineAttrs")
REWRITTEN = ("Requirements", *LISTS)
DIGEST = "JobMaterializeDigestFile"  # the submit file, with only the macros that vary left in it
_VARYING = re.compile(
    rf"^(MY\.|\+)?({'|'.join(REWRITTEN)}|ulog_execute_attrs|job_machine_attrs)\s*(@=|=.*\$)",
    re.IGNORECASE | re.MULTILINE,
)
ON_A_POOL = "JobUniverse != 7 && JobUniverse != 9 && JobUniverse != 12"


def attach(registration: Registration, schedd: Schedd, extra: Mapping[str, str]) -> bool:
    """True if more jobs may wait. A job gets its mark in one transaction with the rest."""
    new = f"DAGManJobId == {registration.cluster} && {ON_A_POOL}"
    new += f" && !({expressions.of_dag(registration.key)})"
    jobs = schedd.query_texts(new, ["ClusterId", "ProcId", *REWRITTEN], JOBS_AT_ONCE)
    if not jobs:
        return False
    is_full = len(jobs) == JOBS_AT_ONCE
    common = {**extra, expressions.DAG: expressions.literal(registration.key)}
    for factory in schedd.factories(new, ["ClusterId", DIGEST, *REWRITTEN]):
        if _is_uniform(factory):
            schedd.edit([factory["clusterid"]], _edits_of(factory, registration) | common)
            jobs = [job for job in jobs if job["clusterid"] != factory["clusterid"]]
    alike: dict[tuple[tuple[str, str], ...], list[history.JobId]] = defaultdict(list)
    for job in jobs:
        edits = tuple(_edits_of(job, registration).items())
        alike[edits].append((int(job["clusterid"]), int(job["procid"])))
    for edits, ids in islice(alike.items(), EDITS_AT_ONCE):
        schedd.edit(history.these(ids), dict(edits) | common)
    return is_full or len(alike) > EDITS_AT_ONCE


def _is_uniform(factory: Mapping[str, str]) -> bool:
    """An edit of a cluster overrides what its submit file computes for each job still to come."""
    try:
        digest = Path(factory.get(DIGEST.lower(), "").strip('"')).read_text(errors="replace")
    except OSError:
        return False
    return not _VARYING.search(digest)


def _edits_of(job: Mapping[str, str], registration: Registration) -> dict[str, str]:
    # DAGMan has the schedd keep a slot for the next job, which then starts before we can edit it.
    edits = {"KeepClaimIdle": "0"}
    requirements = job.get("requirements", "true")
    if expressions.AVOID not in requirements:
        edits["Requirements"] = f"({requirements}) && {expressions.CLAUSE}"
    wanted = (registration.pool_attribute, registration.settings.host_attribute)
    for attribute in LISTS:
        names = re.findall(r"\w+", job.get(attribute.lower(), ""))
        if missing := [name for name in dict.fromkeys(wanted) if name not in names]:
            edits[attribute] = expressions.literal(",".join(names + missing))
    return edits
