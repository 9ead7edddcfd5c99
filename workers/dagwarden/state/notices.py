"""What the user should hear of one run. The monitor adds to the file, and the notifier reads it.

They go by disk, so that losing Redis loses none and repeats none.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from dagwarden.state.stored import Journal, Stored

FILE, TOLD_FILE = "notices.jsonl", "told.json"
MOST_BYTES = 2_000_000  # past this, only the end is added
# However short keep_days and idle_seconds are, an ended run gets so long to be told of.
TELLING_SECONDS = 4 * 3600.0
NoticeKind = Literal[
    "excluded", "trait", "outage", "silence", "failing_everywhere", "stuck", "stalled", "ended"
]


class Notice(msgspec.Struct, frozen=True):
    id: str  # a notice with an earlier one's id is a repeat
    kind: NoticeKind
    time: float
    text: str
    pool: str | None = None
    host: str | None = None
    exit_code: int | None = None


class Told(msgspec.Struct):
    """How far the notifier has come. Each number counts notices, from the first."""

    receivers: dict[int, int] = {}  # by position in the `notify` setting
    reports: dict[str, str] = {}  # by the id of an end: where its report is; empty if nowhere
    finished: int = 0  # nothing is left to do for these


def end_id(cluster: int | None) -> str:
    return f"ended-{cluster}"


def add(folder: Path, notices: Sequence[Notice]) -> None:
    path = folder / FILE
    has_room = not path.exists() or path.stat().st_size < MOST_BYTES
    Journal(path, Notice).append(each for each in notices if has_room or each.kind == "ended")


def load(folder: Path) -> list[Notice]:
    """Oldest first, without repeats."""
    found: dict[str, Notice] = {}
    for notice in Journal(folder / FILE, Notice).load():
        found.setdefault(notice.id, notice)
    return list(found.values())


def load_told(folder: Path) -> Told:
    return Stored(folder / TOLD_FILE, Told).load_if_sound() or Told()


def save_told(folder: Path, told: Told) -> None:
    Stored(folder / TOLD_FILE, Told).save(told)


def unfinished(folder: Path) -> list[Notice]:
    return load(folder)[load_told(folder).finished :]
