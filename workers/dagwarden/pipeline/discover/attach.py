"""Gives jobs that were submitted without our lines, as they appear, what those would have."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from cachetools import FIFOCache

from dagwarden.condor import history
from dagwarden.condor.history import JOBS_AT_ONCE
from dagwarden.condor.schedd import Schedd
from dagwarden.job import expressions, queued
from dagwarden.job.any_tool import GATE, SEEN_TO_END_BY_A_FILE
from dagwarden.job.queued import REWRITTEN
from dagwarden.job.second_opinion import POLICIES, REQUESTS, HeadStart
from dagwarden.job.states import OFF_THE_POOLS
from dagwarden.state.registration import Registration

EDITS_AT_ONCE = 20
MOST_NODES = 200_000
COMMANDS = ("ulog_execute_attrs", "job_machine_attrs", "retry_until", *POLICIES.values())
DIGEST = "JobMaterializeDigestFile"  # the submit file, with only the macros that vary left in it
ON_A_POOL = f"!member(JobUniverse, {expressions.list_of(OFF_THE_POOLS)})"


class Attacher:
    def __init__(self, registration: Registration) -> None:
        self._registration, self._terms = registration, registration.terms
        self._first_tries: FIFOCache[str, str] = FIFOCache(MOST_NODES)  # each node's cluster

    def attach(self, schedd: Schedd, extra: Mapping[str, str]) -> bool:
        """True if more jobs may wait. A job gets its mark in one transaction with the rest."""
        registration = self._registration
        new = f"{registration.jobs} && {ON_A_POOL} && !({expressions.of_dag(registration.key)})"
        wanted = ["ClusterId", "DAGNodeName", "Cmd", GATE, *REWRITTEN, *REQUESTS]
        jobs = schedd.query_texts(new, [*wanted, "ProcId"], JOBS_AT_ONCE)
        if not jobs:
            return False
        is_full = len(jobs) == JOBS_AT_ONCE
        listed = registration.naming.matching(registration.settings.exclude, "TARGET.")
        common = {expressions.AVOID: expressions.avoid(0, "false", listed), **extra}
        common[expressions.DAG] = expressions.literal(registration.key)
        for factory in schedd.factories(new, [*wanted, DIGEST]):
            if is_uniform(factory, REWRITTEN + COMMANDS):
                # A request may vary from job to job.
                rest = {n: v for n, v in factory.items() if not n.startswith("request")}
                has_one = is_uniform(factory, [*REQUESTS, *REQUESTS.values()])
                schedd.edit(
                    [factory["clusterid"]], self._edits(factory if has_one else rest) | common
                )
                jobs = [job for job in jobs if job["clusterid"] != factory["clusterid"]]
        alike: dict[tuple[tuple[str, str], ...], list[history.JobId]] = defaultdict(list)
        for job in jobs:
            edits = tuple(self._edits(job).items())
            alike[edits].append((int(job["clusterid"]), int(job["procid"])))
        for edits, ids in islice(alike.items(), EDITS_AT_ONCE):
            schedd.edit(history.these(ids), dict(edits) | common, forward=True)
        return is_full or len(alike) > EDITS_AT_ONCE

    def _edits(self, job: Mapping[str, str]) -> dict[str, str]:
        registration, cluster = self._registration, job["clusterid"]
        # DAGMan has the schedd keep a slot for the next job, which starts before we can edit it.
        edits = {} if registration.plain else {"KeepClaimIdle": "0"}
        edits |= queued.placing(job, self._terms)
        edits |= {GATE: "true"} if GATE.lower() in job else {}
        if not self._terms.allows_reruns or re.search(SEEN_TO_END_BY_A_FILE, job.get("cmd", "")):
            return edits
        is_first = self._first_tries.setdefault(job.get("dagnodename", cluster), cluster) == cluster
        head_start = HeadStart.NONE if is_first else HeadStart.RETRIED
        return edits | queued.rerunning(job, self._terms, registration.final_codes, head_start)


def is_uniform(factory: Mapping[str, str], names: Sequence[str]) -> bool:
    """An edit of a cluster overrides what its submit file computes for each job still to come.

    So late jobs that differ are edited one by one, after they have appeared.
    """
    try:
        digest = Path(factory.get(DIGEST.lower(), "").strip('"')).read_text(errors="replace")
    except OSError:
        return False
    varying = rf"^(MY\.|\+)?({'|'.join(names)})\s*(@=|=.*\$)"
    return not re.search(varying, digest, re.IGNORECASE | re.MULTILINE)
