"""What the user should hear of one run. The monitor adds to the file, and the notifier reads it.

They go by disk, so that losing Redis loses none and repeats none.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from dagwarden.files import replace_file

FILE, TOLD_FILE = "notices.jsonl", "told.json"
MOST_BYTES = 2_000_000  # past this, only the end is added
# However short keep_days and idle_seconds are, an ended run gets so long to be told of.
TELLING_SECONDS = 4 * 3600.0


class Notice(msgspec.Struct, frozen=True):
    id: str  # a notice with an earlier one's id is a repeat
    kind: Literal["excluded", "failing_everywhere", "stuck", "ended"]
    time: float
    text: str
    pool: str | None = None
    host: str | None = None
    exit_code: int | None = None
    format: Literal[1] = 1


class Told(msgspec.Struct):
    """How far the notifier has come. Each number counts notices, from the first."""

    format: Literal[1] = 1
    receivers: dict[int, int] = {}  # by position in the `notify` setting
    reports: dict[str, str] = {}  # by the id of an end: where its report is; empty if nowhere
    finished: int = 0  # nothing is left to do for these


def end_id(cluster: int | None) -> str:
    return f"ended-{cluster}"


def add(folder: Path, notices: Sequence[Notice]) -> None:
    with open(folder / FILE, "ab") as file:
        kept = [each for each in notices if each.kind == "ended" or file.tell() < MOST_BYTES]
        # Each starts a line, so that one that a full disk has cut short spoils no other.
        file.write(b"".join(b"\n" + msgspec.json.encode(each) for each in kept))


def load(folder: Path) -> list[Notice]:
    """Oldest first, without repeats."""
    found: dict[str, Notice] = {}
    with suppress(OSError):
        for line in (folder / FILE).read_bytes().split(b"\n"):
            with suppress(ValueError):
                notice = msgspec.json.decode(line, type=Notice)
                found.setdefault(notice.id, notice)
    return list(found.values())


def load_told(folder: Path) -> Told:
    try:
        return msgspec.json.decode((folder / TOLD_FILE).read_bytes(), type=Told)
    except (OSError, ValueError):
        return Told()


def save_told(folder: Path, told: Told) -> None:
    replace_file(folder / TOLD_FILE, msgspec.json.encode(told))


def unfinished(folder: Path) -> list[Notice]:
    return load(folder)[load_told(folder).finished :]
