"""What was decided for a workflow and, once it has ended, all that was counted.

Redis holds a working copy. This one outlasts it, and answers while the service is away.
"""

from __future__ import annotations

from pathlib import Path
from typing import Literal

import msgspec

from dagwarden.files import replace_file
from dagwarden.store.readings import Summary

FILE = "record.json"


class Record(msgspec.Struct):
    summary: Summary = msgspec.field(default_factory=Summary)  # until the end, only decisions
    ended: float | None = None  # a guarded copy may be submitted again, and end again
    format: Literal[1] = 1


def load(folder: Path) -> Record:
    """Empty if there is none to read."""
    try:
        return msgspec.json.decode((folder / FILE).read_bytes(), type=Record)
    except (OSError, ValueError):
        return Record()


def final(folder: Path, ended: float | None) -> Summary | None:
    """None unless the run that ended then is counted to its end."""
    return record.summary if ended and (record := load(folder)).ended == ended else None


def save(folder: Path, summary: Summary, ended: float | None = None) -> None:
    """No decision waits for the disk: until the end, Redis's own file covers a power cut."""
    replace_file(folder / FILE, msgspec.json.encode(Record(summary, ended)), sync=bool(ended))
