"""What was decided for a workflow and, once it has ended, all that was counted.

Redis holds a working copy. This one outlasts it, and answers while the service is away.
"""

from __future__ import annotations

from pathlib import Path

import msgspec

from dagwarden.state.stored import Stored
from dagwarden.store.readings import Summary

FILE = "record.json"


class Record(msgspec.Struct):
    summary: Summary = msgspec.field(default_factory=Summary)  # until the end, only decisions
    ended: float | None = None  # a guarded copy may be submitted again, and end again


def load(folder: Path) -> Record:
    """Empty if there is none to read."""
    return Stored(folder / FILE, Record).load_if_sound() or Record()


def final(folder: Path, ended: float | None) -> Summary | None:
    """None unless the run that ended then is counted to its end."""
    return record.summary if ended and (record := load(folder)).ended == ended else None


def save(folder: Path, summary: Summary, ended: float | None = None) -> None:
    """No decision waits for the disk: until the end, Redis's own file covers a power cut."""
    Stored(folder / FILE, Record, sync=bool(ended)).save(Record(summary, ended))
