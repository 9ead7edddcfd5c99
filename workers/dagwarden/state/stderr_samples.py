"""The end of stderr of a few failed attempts in each place.

It is private: show it on the user's terminal or write it to a 0600 file, and nowhere else.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

import msgspec

from dagwarden.model import Attempt, Place
from dagwarden.state.stored import Stored

FILE = "stderr.json"
SAMPLE_BYTES, PER_PLACE, MOST_PLACES = 2000, 3, 100


class Gap(StrEnum):
    """Why a sample has no text. The file holds the values."""

    EMPTY = "empty"
    NO_FILE = "no file"
    UNREADABLE = "unreadable"
    NOT_RETURNED = "not returned"
    OVERWRITTEN = "overwritten"
    SHARED = "shared"

    @property
    def sentence(self) -> str:
        return _SENTENCES[self]


_SENTENCES = {
    Gap.EMPTY: "The job wrote nothing to stderr.",
    Gap.NO_FILE: "The job keeps no stderr. Name a file with `error =` in its submit file.",
    Gap.UNREADABLE: "The job's stderr is not an ordinary file that can be read.",
    Gap.NOT_RETURNED: "The job's stderr did not come back.",
    Gap.OVERWRITTEN: "The job ran again, or its stderr changed, before it could be read.",
    Gap.SHARED: "Several jobs write to one stderr file. Put $(Cluster).$(Process) in its name.",
}


class StderrSample(msgspec.Struct, frozen=True):
    attempt: Attempt
    place: Place  # for which it is kept; the pool is empty if it is not known
    text: str = ""  # with no control characters but tab and newline
    gap: Gap | None = None  # set if there is no text
    is_cut: bool = False  # the file held more before this
    is_evidence: bool = False  # a decision against the place cites the attempt
    file: str = ""


class Samples(msgspec.Struct):
    samples: list[StderrSample] = []


def load(folder: Path) -> list[StderrSample]:
    """`folder` is the registry's for this run."""
    return (Stored(folder / FILE, Samples).load_if_sound() or Samples()).samples


def of_place(samples: Iterable[StderrSample], place: Place) -> list[StderrSample]:
    """The best few of a pool or a host: those with text first, and then the newest."""
    return _best(
        each
        for each in samples
        if each.place.pool == place.pool and place.host in (None, each.attempt.host)
    )


def save(folder: Path, samples: Iterable[StderrSample]) -> list[StderrSample]:
    """Returns those that fit. Places that a decision blames are the last to go."""
    by_place = defaultdict(list)
    for each in samples:
        by_place[each.place].append(each)
    groups = sorted(map(_best, by_place.values()), key=_worth_of_group, reverse=True)
    kept = [each for group in groups[:MOST_PLACES] for each in group]
    Stored(folder / FILE, Samples).save(Samples(kept))
    return kept


def _best(samples: Iterable[StderrSample]) -> list[StderrSample]:
    best: dict[tuple[int, int, int], StderrSample] = {}
    for each in sorted(samples, key=_worth, reverse=True):
        best.setdefault(each.attempt.id, each)
    return list(best.values())[:PER_PLACE]


def _worth(sample: StderrSample) -> tuple[bool, float, bool]:
    return bool(sample.text), sample.attempt.ended, sample.is_evidence


def _worth_of_group(group: list[StderrSample]) -> tuple[bool, tuple[bool, float, bool]]:
    return any(each.is_evidence for each in group), _worth(group[0])
