"""A log of our own for a plain cluster. HTCondor writes a second one for any job that names it."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

from dagwarden.condor.dagman import IS_LIVE
from dagwarden.condor.log.events import Kind
from dagwarden.condor.schedd import Schedd
from dagwarden.job.expressions import literal
from dagwarden.job.states import HELD

NAME = "dagwarden-jobs.log"
PATH, MASK = "DAGManNodesLog", "DAGManNodesMask"
# Only with a mask does it stay text when the user's own log is XML.
EVENTS = literal(",".join(str(int(kind)) for kind in Kind if kind is not Kind.JOB_AD))
UNSTARTED = f"(NumShadowStarts ?: 0) == 0 && ({IS_LIVE}) =!= false"  # a factory has no status


def attributes(log: Path) -> dict[str, str]:
    return {PATH: literal(str(log)), MASK: EVENTS}


def has_cluster(log: Path, cluster: int) -> bool:
    heading = b"%03d (%03d." % (Kind.SUBMIT, cluster)
    with suppress(OSError), log.open("rb") as lines:
        return any(line.startswith(heading) for line in lines)
    return False


def begin(log: Path, cluster: int, schedd: Schedd) -> None:
    """For a cluster that is in the queue already, and so for its jobs that have yet to start.

    A shadow opens its logs only once, and a log that lacks a job's first runs would miscount them.
    """
    log.touch(0o600)
    jobs, path = f"ClusterId == {cluster} && {UNSTARTED}", literal(str(log))
    schedd.edit_with_factories(jobs, attributes(log))
    columns = ["ProcId", "JobStatus", "HoldReasonCode ?: 0", "HoldReasonSubCode ?: 0"]
    columns.append(r'replaceAll("[[:space:]]+", HoldReason ?: "", " ")')
    now, events = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), []
    for proc, status, code, subcode, reason in schedd.values(
        f"{jobs} && {PATH} == {path}", columns, 0
    ):
        job = f"({cluster}.{proc}.0) {now}"
        events.append(f"{Kind.SUBMIT:03} {job} Job submitted\n...\n")
        if status == HELD:
            codes = f"Code {code} Subcode {subcode}"
            events.append(f"{Kind.HELD:03} {job} Job was held.\n\t{reason}\n\t{codes}\n...\n")
    with log.open("ab", buffering=0) as file:  # one write, since HTCondor writes there too
        file.write("".join(events).encode())
