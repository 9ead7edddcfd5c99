"""Reads the end of some failed attempts' stderr. All of it may block. The hard cases:

- The file may hold a later run's text, an earlier run's, or that of another job with the same file.
  So we read first, and then ask who has run.
- Merely to open a FIFO would wake its writer.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dagwarden.condor import stderr_files
from dagwarden.condor.schedd import Schedd
from dagwarden.condor.stderr_files import StderrFile, Writer
from dagwarden.model import Attempt, Ending
from dagwarden.state.stderr_samples import SAMPLE_BYTES, Gap, StderrSample

SLACK_SECONDS = 2.0  # the log has whole seconds, and a file server its own clock
EXITS = (Ending.EXIT, Ending.REQUEUE, Ending.POST)
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class Tail(NamedTuple):
    text: str
    is_cut: bool
    written: float


def filled(wanted: Sequence[StderrSample], schedd: Schedd) -> list[StderrSample]:
    """Each with its text or its gap."""
    since = min(each.attempt.ended for each in wanted)
    files = stderr_files.files_of(schedd, {each.attempt.id[:2] for each in wanted}, since)
    tails = {file: read_tail(os.path.join(*file)) for file in set(files.values())}
    readable = [file for file, tail in tails.items() if isinstance(tail, Tail)]
    writers = stderr_files.writers(schedd, readable, since)

    def fill(sample: StderrSample, file: StderrFile | None) -> StderrSample:
        if file is None:  # HTCondor has forgotten the job
            return replace(sample, gap=Gap.NOT_RETURNED)
        sample = replace(sample, file=os.path.join(*file))
        if isinstance(tail := tails[file], Gap):
            return replace(sample, gap=tail)
        if gap := gap_in(tail, sample.attempt, writers[file]):
            return replace(sample, gap=gap)
        return replace(sample, text=tail.text, is_cut=tail.is_cut)

    return [fill(each, files.get(each.attempt.id[:2])) for each in wanted]


def read_tail(path: str) -> Tail | Gap:
    if path == os.devnull:
        return Gap.NO_FILE
    try:
        # /dev/stderr would be our own log.
        if path.startswith(("/dev/std", "/dev/fd/")) or not stat.S_ISREG(os.stat(path).st_mode):
            return Gap.UNREADABLE
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            first = max(os.fstat(file.fileno()).st_size - SAMPLE_BYTES, 0)
            data = os.pread(file.fileno(), SAMPLE_BYTES, first)
            return Tail(_plain(data, is_cut=first > 0), first > 0, os.fstat(file.fileno()).st_mtime)
    except FileNotFoundError:
        return Gap.NOT_RETURNED
    except (OSError, ValueError):
        return Gap.UNREADABLE


def gap_in(tail: Tail, attempt: Attempt, writers: Sequence[Writer]) -> Gap | None:
    """None only if the text is this attempt's own."""
    own = next((each for each in writers if each.job == attempt.id[:2]), None)
    # A start that fails early is counted in the job's ad, and is no attempt.
    if own is None or (own.runs > attempt.run and own.last_start >= int(attempt.ended)):
        return Gap.OVERWRITTEN
    others = (each for each in writers if each is not own and each.first_start <= tail.written)
    if any(each.last_end >= own.last_start for each in others):
        return Gap.SHARED
    if tail.written > attempt.ended + SLACK_SECONDS:
        return Gap.OVERWRITTEN
    # Only an exit is sure to bring stderr back, and the run before may have ended in this second.
    is_unsure = attempt.run > 1 and attempt.ending not in EXITS
    if tail.written < own.last_start + is_unsure:
        return Gap.NOT_RETURNED
    return None if tail.text else Gap.EMPTY


def _plain(data: bytes, *, is_cut: bool) -> str:
    text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig", "replace")).rstrip()
    if is_cut and "\n" in text[: len(text) // 2]:
        text = text.partition("\n")[2]
    return _CONTROLS.sub("\ufffd", _COLOURS.sub("", text)).strip("\n")
