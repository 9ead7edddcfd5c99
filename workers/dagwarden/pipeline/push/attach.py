"""Gives watched jobs, as they appear, what the guard would have given them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from dagwarden import parking
from dagwarden.condor import expressions, history
from dagwarden.condor.log import own_log
from dagwarden.condor.parked import JOBS_AT_ONCE
from dagwarden.condor.schedd import Schedd
from dagwarden.registry import Coverage, Registration

EDITS_AT_ONCE = 20
LISTS = ("UserLogExecuteEventAttrs", "JobMachineAttrs")
POLICIES = {"on_exit_remove": parking.ON_EXIT_REMOVE, **parking.POLICIES}
REWRITTEN = ("Requirements", *LISTS, *POLICIES.values())
COMMANDS = ("ulog_execute_attrs", "job_machine_attrs", "retry_until", *POLICIES)
EXITS = "NumJobCompletions"
DIGEST = "JobMaterializeDigestFile"  # the submit file, with only the macros that vary left in it
OFF_THE_POOLS = (7, 9, 12)  # the scheduler, grid and local universes
ON_A_POOL = f"!member(JobUniverse, {expressions.list_of(OFF_THE_POOLS)})"


def attach(registration: Registration, schedd: Schedd, extra: Mapping[str, str]) -> bool:
    """True if more jobs may wait. A job gets its mark in one transaction with the rest."""
    new = f"{registration.jobs} && {ON_A_POOL} && !({expressions.of_dag(registration.key)})"
    wanted = ["ClusterId", own_log.PATH, *REWRITTEN]
    jobs = schedd.query_texts(new, [*wanted, "ProcId", EXITS], JOBS_AT_ONCE)
    if not jobs:
        return False
    is_full = len(jobs) == JOBS_AT_ONCE
    common = {**extra, expressions.DAG: expressions.literal(registration.key)}
    listed = registration.naming.matching(registration.settings.exclude, "TARGET.")
    common[expressions.AVOID] = expressions.avoid(0, "false", listed)
    for factory in schedd.factories(new, [*wanted, DIGEST]):
        if is_uniform(factory, REWRITTEN + COMMANDS):
            schedd.edit([factory["clusterid"]], _edits_of(factory, registration) | common)
            jobs = [job for job in jobs if job["clusterid"] != factory["clusterid"]]
    alike: dict[tuple[tuple[str, str], ...], list[history.JobId]] = defaultdict(list)
    for job in jobs:
        edits = tuple(_edits_of(job, registration).items())
        alike[edits].append((int(job["clusterid"]), int(job["procid"])))
    for edits, ids in islice(alike.items(), EDITS_AT_ONCE):
        schedd.edit(history.these(ids), dict(edits) | common, forward=True)
    return is_full or len(alike) > EDITS_AT_ONCE


def is_uniform(factory: Mapping[str, str], names: Sequence[str]) -> bool:
    """An edit of a cluster overrides what its submit file computes for each job still to come."""
    try:
        digest = Path(factory.get(DIGEST.lower(), "").strip('"')).read_text(errors="replace")
    except OSError:
        return False
    varying = rf"^(MY\.|\+)?({'|'.join(names)})\s*(@=|=.*\$)"
    return not re.search(varying, digest, re.IGNORECASE | re.MULTILINE)


def _edits_of(job: Mapping[str, str], registration: Registration) -> dict[str, str]:
    # DAGMan has the schedd keep a slot for the next job, which then starts before we can edit it.
    edits = {} if registration.plain else {"KeepClaimIdle": "0"}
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
    # No one would answer a job that is in no log of ours.
    is_logged = registration.coverage is Coverage.WHOLE or own_log.PATH.lower() in job
    if not (settings.max_refunds and is_logged) or parking.UNANSWERED in own:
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
