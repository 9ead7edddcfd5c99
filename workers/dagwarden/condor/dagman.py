"""What a DAGMan job's ad and its output file say of it."""

from __future__ import annotations

import os
import pwd
import re
from itertools import pairwise
from pathlib import Path

from dagwarden.condor.schedd import Schedd
from dagwarden.condor.tools import Ad
from dagwarden.job.expressions import literal

NODE_COUNTS = {name: f"DAG_Nodes{name.title()}" for name in ("total", "done", "failed", "queued")}
OUTCOME = ["JobStatus", "EnteredCurrentStatus", "ExitCode", *NODE_COUNTS.values()]
ATTRIBUTES = ["ClusterId", "GlobalJobId", *OUTCOME]
IDENTITY = ["Iwd", "Cmd", "Arguments", "QDate", "DAGManJobId"]
REMOVED, COMPLETED, HELD = 3, 4, 5
ACTIVE = (2, 6, 7)  # running, sending its output, suspended
IS_LIVE = f"JobStatus != {REMOVED} && JobStatus != {COMPLETED}"
SCHEDULER = 7  # the universe
OUTPUT_TAIL = 16_384

_TABLE = re.compile(r"Of (\d+) nodes total:\n.*?(Done .*)\n.*\n(.*)\n")
_DEFERRAL = re.compile(r"total (?:node|job) deferrals because of (.*)")


def of_this_user() -> str:
    return f"Owner == {literal(pwd.getpwuid(os.getuid()).pw_name)}"


def running(schedd: Schedd) -> list[Ad]:
    """This user's scheduler-universe jobs, with what tells which DAG each one runs."""
    constraint = f"JobUniverse == {SCHEDULER} && {of_this_user()} && JobStatus != {COMPLETED}"
    return schedd.query(constraint, ATTRIBUTES + IDENTITY)


def arguments_of(ad: Ad) -> list[str]:
    words = re.findall(r"(?:'(?:[^']|'')*'|[^\s'])+", ad.get("Arguments", ""))
    return [re.sub(r"'((?:[^']|'')*)'", lambda m: m[1].replace("''", "'"), w) for w in words]


def files_of(ad: Ad) -> list[Path]:
    """The DAG files that it runs, the primary one first."""
    names = [name for flag, name in pairwise(arguments_of(ad)) if flag.lower() == "-dag"]
    return [Path(ad.get("Iwd", ""), name).resolve() for name in names]


def progress_in_ad(ad: Ad) -> dict[str, int]:
    return {name: ad[attribute] for name, attribute in NODE_COUNTS.items() if attribute in ad}


def end_of_output(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(file.seek(0, 2) - OUTPUT_TAIL, 0))
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def progress_in_output(text: str) -> dict[str, int]:
    """DAGMan writes its table there at each change, and into its ad only every two minutes."""
    return {name: count for name, count in _last_table(text).items() if name in NODE_COUNTS}


def throttled(text: str) -> tuple[int, str]:
    """How many nodes are ready and have no job, and the limits that DAGMan has run into."""
    limits = dict.fromkeys(_DEFERRAL.findall(text[text.rfind(" nodes total:") :]))
    return _last_table(text).get("ready", 0) if limits else 0, " and ".join(limits)


def _last_table(text: str) -> dict[str, int]:
    if not (tables := _TABLE.findall(text)):
        return {}
    total, heads, row = tables[-1]
    cells = zip(reversed(heads.lower().split()), reversed(row.split()), strict=False)
    counts = {name: int(cell) for name, cell in cells if cell.isdigit()}
    return counts | {"total": int(total)}
