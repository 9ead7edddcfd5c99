"""The nodes that DAGMan lists as failed in its output file, when it gives up."""

from __future__ import annotations

import re
from pathlib import Path

_START = re.compile(r"condor_scheduniv_exec\.(\d+)\.\d+ \(CONDOR_DAGMAN\) STARTING UP")
_HEADING = re.compile(r"ERROR: the following (?:job|Node)\(s\) failed:")
_FIELD = re.compile(r"  (Node Name|Error): (.*)")


def failed_nodes(output: Path, cluster: int) -> dict[str, str] | None:
    """Each with DAGMan's words for it. None if this run has listed none."""
    failed: dict[str, str] | None = None
    listing: dict[str, str] | None = None  # while we are in a list
    is_this_run, node = False, ""
    try:
        file = output.open(encoding="utf-8", errors="replace")
    except OSError:
        return None
    with file:
        for line in file:
            if "STARTING UP" in line and (start := _START.search(line)):
                is_this_run, listing = int(start[1]) == cluster, None
            elif is_this_run and "failed:" in line and _HEADING.search(line):
                failed = listing = {}
            elif listing is not None and "\t<END>" in line:
                listing = None
            elif listing is not None and (field := _FIELD.search(line)):
                node = field[2] if field[1] == "Node Name" else node
                listing[node] = field[2].strip() if field[1] == "Error" else ""
    return failed
