"""What DAGMan leaves beside a DAG as it ends: its metrics, and a list of the failed nodes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

REMOVED = 4  # a DAG's status
_HEADING = re.compile(r"ERROR: the following (?:job|Node)\(s\) failed:")
_FIELD = re.compile(r"  (Node Name|Error): (.*)")


class End(msgspec.Struct, rename={"time": "end_time", "exit_code": "exitcode"}):
    dagman_id: str
    time: float
    exit_code: int
    status: int = msgspec.field(default=0, name="DagStatus")


def end_of(dag: Path, cluster: int | None) -> End | None:
    """None unless this run is the last that has ended."""
    try:
        end = msgspec.json.decode(Path(f"{dag}.metrics").read_bytes(), type=End)
    except (OSError, ValueError):
        return None
    return end if end.dagman_id == str(cluster) else None


def failed_nodes(dag: Path, cluster: int | None) -> dict[str, str] | None:
    """Each with DAGMan's words for it. None if this run has listed none."""
    if not end_of(dag, cluster):  # the output file does not say which run it tells of
        return None
    try:
        with open(f"{dag}.dagman.out", encoding="utf-8", errors="replace") as file:
            return _last_runs_list(file)
    except OSError:
        return None


def _last_runs_list(lines: Iterable[str]) -> dict[str, str] | None:
    failed: dict[str, str] | None = None
    is_listing, node = False, ""
    for line in lines:
        if "(CONDOR_DAGMAN) STARTING UP" in line:
            failed, is_listing = None, False
        elif "failed:" in line and _HEADING.search(line):
            failed, is_listing = {}, True
        elif "\t<END>" in line:
            is_listing = False
        elif is_listing and failed is not None and (field := _FIELD.search(line)):
            node = field[2] if field[1] == "Node Name" else node
            failed[node] = field[2].strip() if field[1] == "Error" else ""
    return failed
