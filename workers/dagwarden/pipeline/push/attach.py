"""Gives a watched DAG's jobs, as they appear, what the guarded copy would have given them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from dagwarden import parking
from dagwarden.condor import expressions, history
from dagwarden.condor.schedd import Schedd
from dagwarden.registry import Registration

JOBS_AT_ONCE = 2000  # their ids must fit in one argument, of 128 KiB
EDITS_AT_ONCE = 20
LISTS = ("UserLogExecuteEventAttrs", "JobMachineAttrs")
POLICIES = {"on_exit_remove": parking.ON_EXIT_REMOVE, **parking.POLICIES}
REWRITTEN = ("Requirements", *LISTS, *POLICIES.values())
COMMANDS = ("ulog_execute_attrs", "job_machine_attrs", "retry_until", *POLICIES)
EXITS = "NumJobCompletions"
DIGEST = "JobMaterializeDigestFile"  # the submit file, with only the macros that vary left in it
_VARYING = re.compile(
    rf"^(MY\.|\+)?({'|'.join(REWRITTEN + COMMANDS)})\s*(@=|=.*\$)",
    re.IGNORECASE | re.MULTILINE,
)
ON_A_POOL = "JobUniverse != 7 && JobUniverse != 9 && JobUniverse != 12"


def attach(registration: Registration, schedd: Schedd, extra: Mapping[str, str]) -> bool:
    """True if more jobs may wait. A job gets its mark in one transaction with the rest."""
    new = f"DAGManJobId == {registration.cluster} && {ON_A_POOL}"
    new += f" && !({expressions.of_dag(registration.key)})"
    jobs = schedd.query_texts(new, ["ClusterId", "ProcId", EXITS, *REWRITTEN], JOBS_AT_ONCE)
    if not jobs:
        return False
    is_full = len(jobs) == JOBS_AT_ONCE
    common = {**extra, expressions.DAG: expressions.literal(registration.key)}
    common[expressions.AVOID] = expressions.avoid(0, "false")
    for factory in schedd.factories(new, ["ClusterId", DIGEST, *REWRITTEN]):
        if _is_uniform(factory):
            schedd.edit([factory["clusterid"]], _edits_of(factory, registration) | common)
            jobs = [job for job in jobs if job["clusterid"] != factory["clusterid"]]
    alike: dict[tuple[tuple[str, str], ...], list[history.JobId]] = defaultdict(list)
    for job in jobs:
        edits = tuple(_edits_of(job, registration).items())
        alike[edits].append((int(job["clusterid"]), int(job["procid"])))
    for edits, ids in islice(alike.items(), EDITS_AT_ONCE):
        schedd.edit(history.these(ids), dict(edits) | common, forward=True)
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
    return edits | _parking_of(job, registration)


def _parking_of(job: Mapping[str, str], registration: Registration) -> dict[str, str]:
    settings, own = registration.settings, job.get(parking.ON_EXIT_REMOVE.lower(), "true")
    if not settings.max_refunds or parking.UNANSWERED in own:
        return {}
    final = parking.codes({*settings.job_fault_exit_codes, *registration.final_codes})
    ends = parking.on_exit_remove(parking.without_refunds(own), settings.max_refunds, final)
    policies = {name: job.get(name.lower(), "false") for name in parking.POLICIES.values()}
    return {
        **parking.attributes(settings.park_seconds),
        **{
            name: parking.policy(name, text, settings.max_refunds)
            for name, text in policies.items()
            if text != "false"
        },
        parking.ON_EXIT_REMOVE: ends,
        parking.SETTLED: job.get(EXITS.lower(), "0"),
    }
