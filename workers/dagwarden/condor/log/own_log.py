"""A log of our own for plain jobs. HTCondor writes a second one for any job that names it.

The user's own may be missing, shared or XML. Ours also tells when to ask whether the jobs have
ended, so a large queue is not scanned every few seconds.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from dagwarden.condor.dagman import IS_LIVE
from dagwarden.condor.history import JobId
from dagwarden.condor.log.events import Kind
from dagwarden.condor.schedd import Schedd
from dagwarden.condor.tools import Ad
from dagwarden.job.expressions import literal
from dagwarden.job.states import HELD

NAME = "dagwarden-jobs.log"
PATH, MASK = "DAGManNodesLog", "DAGManNodesMask"
# Only with a mask does it stay text when the user's own log is XML.
EVENTS = literal(",".join(str(int(kind)) for kind in Kind if kind is not Kind.JOB_AD))
UNSTARTED = f"(NumShadowStarts ?: 0) == 0 && ({IS_LIVE}) =!= false"  # a factory has no status
OF_AN_ENDED_JOB = [
    "LastRemoteHost",
    "JobCurrentStartDate",
    "CompletionDate",
    "ExitCode",
    "ExitSignal",
    "ExitBySignal",
]


def attributes(log: Path) -> dict[str, str]:
    return {PATH: literal(str(log)), MASK: EVENTS}


def has_cluster(log: Path, cluster: int) -> bool:
    heading = b"%03d (%03d." % (Kind.SUBMIT, cluster)
    with suppress(OSError), log.open("rb") as lines:
        return any(line.startswith(heading) for line in lines)
    return False


def begin(log: Path, jobs: str, schedd: Schedd, notes: str = "") -> None:
    """For those of these queued jobs that have yet to start.

    A shadow opens its logs only once, and a log that lacks a job's first runs would miscount them.
    """
    log.touch(0o600)
    schedd.edit_with_factories(f"{jobs} && {UNSTARTED}", attributes(log))
    columns = ["ClusterId", "ProcId", "JobStatus", "HoldReasonCode ?: 0", "HoldReasonSubCode ?: 0"]
    columns.append(r'replaceAll("[[:space:]]+", HoldReason ?: "", " ")')
    logging, now, events = (
        f"{jobs} && {UNSTARTED} && {PATH} == {literal(str(log))}",
        time.time(),
        [],
    )
    for cluster, proc, status, code, subcode, reason in schedd.values(logging, columns, 0):
        events.append(_event(Kind.SUBMIT, (cluster, proc), now, f"Job submitted\n    {notes}"))
        if status == HELD:
            text = f"Job was held.\n\t{reason}\n\tCode {code} Subcode {subcode}"
            events.append(_event(Kind.HELD, (cluster, proc), now, text))
    _append(log, events)


def add_ended(log: Path, jobs: Iterable[Ad], notes: str) -> None:
    """The last run of jobs that have ended without this log, by their ads in the history."""
    _append(log, (event for ad in jobs for event in _last_run(ad, notes)))


def _last_run(ad: Ad, notes: str) -> Iterator[str]:
    job, started = (ad["ClusterId"], ad["ProcId"]), ad["JobCurrentStartDate"]
    how = f"(1) Normal termination (return value {ad.get('ExitCode', 0)})"
    if ad.get("ExitBySignal"):
        how = f"(0) Abnormal termination (signal {ad.get('ExitSignal', 0)})"
    slot = "".join(ad.get("LastRemoteHost", "").split())
    yield _event(Kind.SUBMIT, job, started, f"Job submitted\n    {notes}")
    yield _event(Kind.EXECUTE, job, started, f"Job executing\n\tSlotName: {slot}")
    yield _event(Kind.TERMINATED, job, ad["CompletionDate"], f"Job terminated.\n\t{how}")


def _event(kind: Kind, job: JobId, when: float, text: str) -> str:
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(when))
    return f"{kind:03} ({job[0]:03}.{job[1]:03}.000) {stamp} {text}\n...\n"


def _append(log: Path, events: Iterable[str]) -> None:
    with log.open("ab", buffering=0) as file:  # one write, since HTCondor writes there too
        file.write("".join(events).encode())
