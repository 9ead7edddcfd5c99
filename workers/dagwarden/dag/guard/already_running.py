"""Tells whether a DAG is already in the queue, guarded or plain."""

from __future__ import annotations

import fcntl
import os
import re
import struct
from contextlib import suppress
from pathlib import Path

from dagwarden.dag.invocation import Invocation
from dagwarden.dag.layout import copies_of
from dagwarden.dag.parse.settings import run_tool
from dagwarden.errors import DagError

FLOCK = struct.Struct("hhqqi")  # type, whence, start, length and process id


def refuse_if_running(invocation: Invocation) -> None:
    """A held or idle DAGMan has no process to show for it, so the schedd is asked as well."""
    copies = copies_of(invocation.dags[0])
    dags = (invocation.dags[0], *copies)
    locks = (invocation.lock, *(Path(f"{copy}.lock") for copy in copies))
    remedy = "Wait for it to end, or remove it with condor_rm."
    # Not Path.exists, which raises in a folder that another user has closed.
    if not any(map(os.path.exists, (*locks, *(Path(f"{dag}.condor.sub") for dag in dags)))):
        return
    queued = _queued_dagmans(invocation)
    for dag in dags:
        if cluster := (queued or {}).get(os.path.realpath(f"{dag}.dagman.log")):
            problem = f"This DAG is already in the queue, as job {cluster}."
            raise DagError(problem, remedy, invocation.names[0])
    for lock in locks:
        if (pid := _live_holder(lock)) is not None:
            raise DagError(f"This DAG already runs, as process {pid}.", remedy, invocation.names[0])
        if queued is None and os.path.exists(lock):
            raise DagError(
                "This DAG has a lock file, and the schedd does not say whether it still runs.",
                "Try again when condor_q answers.",
                str(lock),
            )


def _queued_dagmans(invocation: Invocation) -> dict[str, str] | None:
    """Each DAGMan's cluster id by its own event log, or None if the schedd does not answer."""
    env = os.environ | invocation.schedd_environment
    query = ("-allusers", "-constraint", "JobUniverse == 7", "-af:t", "ClusterId", "Iwd", "UserLog")
    if (listing := run_tool("condor_q", *query, env=env)) is None:
        return None
    rows = (row.split("\t") for row in listing.splitlines())
    return {os.path.realpath(os.path.join(*row[1:])): row[0] for row in rows if len(row) == 3}


def _live_holder(lock: Path) -> int | None:
    """A newer DAGMan holds a lock on the file. An older one writes its process id there."""
    with suppress(OSError, IndexError), lock.open("rb") as file:
        answer = fcntl.fcntl(file, fcntl.F_GETLK, FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
        kind, *_, holder = FLOCK.unpack(answer)
        if kind != fcntl.F_UNLCK:
            return int(holder)
        pid = int(re.findall(rb"(?m)^PID = (\d+)", file.read())[0])
        if os.fsencode(lock.name) + b"\0" in Path(f"/proc/{pid}/cmdline").read_bytes():
            return pid
    return None
