"""Reading a growing event log from where we left off, whatever has happened to the file."""

from __future__ import annotations

import errno
import os
import stat
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

import msgspec

from dagwarden.condor.log.events import SEPARATOR, Event, Kind, begins_with_an_event, parse, time_of

CHUNK = 128 * 1024  # about 300 events: one DAG's turn
FINGERPRINT = 1024
MOST_MARKS = 2000
FRESH_SECONDS = 60
ZONE_STEP = 900  # time zones differ by multiples of this many seconds


class Cursor(msgspec.Struct):
    offset: int = 0
    fingerprint: int = 0  # of the bytes before the offset: if they change, the file is another
    second: int = 0  # the latest event's
    marks: list[int] = msgspec.field(default_factory=list)  # checksums of that second's events
    rereading: bool = False  # and so passing over events until one is new
    zone: int = 0  # what to add to the log's local times, if its writers' zone is not ours

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str | None) -> Self:
        return msgspec.json.decode(text or "{}", type=cls)


@dataclass(frozen=True)
class Reading:
    events: list[Event]
    cursor: Cursor  # after them
    more: bool
    is_foreign: bool  # the file does not begin as an event log does


def stamp(path: Path) -> tuple[int, int, int] | None:
    """Changes when the file does."""
    try:
        found = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


def read(path: Path, start: Cursor, now: float) -> Reading:
    """The next whole events. One that is still being written waits for a later call."""
    cursor = msgspec.structs.replace(start, marks=list(start.marks))
    with open_regular(path) as file:
        if _fingerprint(file, cursor.offset) != cursor.fingerprint:
            cursor.offset, cursor.rereading = 0, True
        file.seek(cursor.offset)
        data = file.read(CHUNK)
        first_line, newline, _ = data.partition(b"\n") if cursor.offset == 0 else (b"", b"", b"")
        *blocks, rest = data.split(SEPARATOR)
        more = len(data) == CHUNK
        # No event is as long as a chunk, so a chunk without a separator is mostly debris.
        cursor.offset += CHUNK // 2 if more and not blocks else len(data) - len(rest)
        cursor.fingerprint = _fingerprint(file, cursor.offset)
        written = os.fstat(file.fileno()).st_mtime
    events = [event for block in blocks if (event := _if_new(block, cursor))]
    if blocks and not (more or rest) and abs(now - written) < FRESH_SECONDS:
        cursor.zone = _zone(blocks[-1], written, cursor.zone)
    for event in events:
        event.time = _sharpened(event.time + cursor.zone, now)
    is_foreign = bool(newline) and not begins_with_an_event(first_line.decode(errors="replace"))
    return Reading(events, cursor, more, is_foreign)


def open_regular(path: Path) -> BinaryIO:
    """Opening a pipe would wait for a writer, even after a file has taken its place."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file", str(path))
    return path.open("rb")


def _zone(last: bytes, written: float, known: int) -> int:
    """Only the file's very last event, of whatever type, was written at the file's time."""
    if (logged := time_of(last.decode(errors="replace"))) is None:
        return known
    zone = round((written - logged) / ZONE_STEP) * ZONE_STEP
    # Any other gap is that of a file that was touched or copied.
    is_a_zone = abs(written - logged - zone) < FRESH_SECONDS and abs(zone) <= 26 * 3600
    return zone if is_a_zone else known


def _fingerprint(file: BinaryIO, offset: int) -> int:
    first = max(offset - FINGERPRINT, 0)
    file.seek(first)
    before = file.read(offset - first)
    return zlib.crc32(before) if len(before) == offset - first else -1


def _if_new(block: bytes, cursor: Cursor) -> Event | None:
    event = parse(block.decode(errors="replace"))
    if event is None or not event.is_of_a_job:
        return None
    if event.kind == Kind.POST_SCRIPT:  # harmless twice, and in DAGMan's time zone
        return event
    second, mark = int(event.time), zlib.crc32(block)
    if cursor.rereading:
        if second < cursor.second or (second == cursor.second and mark in cursor.marks):
            return None
        cursor.rereading = False
    # Writers race, so an event may be a moment older than the last. More than that is a clock step.
    if not cursor.second - 2 <= second <= cursor.second:
        cursor.second, cursor.marks = second, []
    if second == cursor.second and len(cursor.marks) < MOST_MARKS:
        cursor.marks.append(mark)
    return event


def _sharpened(logged: float, now: float) -> float:
    """The log has whole seconds. When we read an event within its second, we know better."""
    return min(max(now, logged), logged + 0.999) if logged.is_integer() else logged
