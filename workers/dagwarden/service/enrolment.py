"""Gives a watched DAG's jobs, as they appear, what the guarded copy would have given them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping

from dagwarden.condor import expressions
from dagwarden.condor.schedd import Schedd
from dagwarden.registry import Registration

JOBS_AT_ONCE = 2000
EDITS_AT_ONCE = 20
LISTS = ("UserLogExecuteEventAttrs", "JobMachineAttrs")
ON_A_POOL = "JobUniverse != 7 && JobUniverse != 9 && JobUniverse != 12"


def enrol(registration: Registration, schedd: Schedd, extra: Mapping[str, str]) -> bool:
    """True if more jobs may wait. Any step can be taken twice, and the mark comes last."""
    new = f"DAGManJobId == {registration.cluster} && {ON_A_POOL}"
    new += f" && !({expressions.of_dag(registration.key)})"
    jobs = schedd.query_texts(new, ["ClusterId", "ProcId", "Requirements", *LISTS], JOBS_AT_ONCE)
    edits: dict[tuple[str, str], list[str]] = defaultdict(list)
    ids = []
    for job in jobs:
        ids.append(f"{job['clusterid']}.{job['procid']}")
        for edit in (_edits_of(job, registration) | dict(extra)).items():
            edits[edit].append(ids[-1])
        if len(edits) >= EDITS_AT_ONCE:
            break
    if ids:
        edits[expressions.DAG, expressions.literal(registration.key)] = ids
    for (attribute, value), some in edits.items():
        schedd.edit(some, attribute, value)
    return len(ids) < len(jobs) or len(jobs) == JOBS_AT_ONCE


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
