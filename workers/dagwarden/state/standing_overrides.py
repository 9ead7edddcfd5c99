"""The overrides that outlast a run: those for a DAG file's later runs, and those for all DAGs.

Only the commands write the file. Each run reads it as it starts.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import msgspec

from dagwarden.errors import ServiceError
from dagwarden.model import Action, Override, Place
from dagwarden.state.home import Home
from dagwarden.state.stored import Stored

MOST_ENTRIES = 500
READMISSION_SECONDS = 30 * 86400.0  # for the rescue run that would inherit what it ends


class Entry(msgspec.Struct, frozen=True):
    dag: str | None  # the file, as a URI, which any path has. None: every DAG
    override: Override


class Entries(msgspec.Struct):
    entries: list[Entry] = []  # oldest first


class StandingOverrides:
    def __init__(self, home: Home) -> None:
        remedy = "Remove this file, and give your standing overrides again."
        self._file = Stored(home.state / "overrides.json", Entries, remedy)

    def of(self, dag: Path, now: float) -> list[Override]:
        """The latest word on each place, of those for this DAG file and those for all."""
        name, stored = _name(dag), self._file.load() or Entries()
        entries = (each for each in _live(stored.entries, now) if each.dag in (None, name))
        return list({each.override.place: each.override for each in entries}.values())

    def names(self, dag: Path, place: Place, now: float) -> bool:
        return any(each.place == place for each in self.of(dag, now))

    def add(self, dag: Path | None, override: Override) -> None:
        """One for all DAGs replaces those for single DAGs too."""
        new = Entry(_name(dag), override)
        with self._file.changing() as stored:
            entries = [
                each
                for each in _live(stored.entries, override.time)
                if each.override.place != override.place or new.dag not in (None, each.dag)
            ]
            in_force = sum(each.override.action is not Action.READMIT for each in entries)
            if in_force >= MOST_ENTRIES and override.action is not Action.READMIT:
                raise ServiceError(
                    f"There are {MOST_ENTRIES} standing overrides already.",
                    "Readmit some places, or list pools under `exclude` in the settings.",
                    str(self._file.path),
                )
            stored.entries = [*entries, new]


def _live(entries: list[Entry], now: float) -> Iterator[Entry]:
    for_all = {
        each.override.place
        for each in entries
        if each.dag is None and each.override.action is not Action.READMIT
    }
    for each in entries:
        given = each.override
        # One DAG's exception to an override for all lasts as long as that does.
        is_spent = given.action is Action.READMIT and given.place not in for_all
        until = given.time + READMISSION_SECONDS if is_spent else given.until
        if until is None or until > now:
            yield each


def _name(dag: Path | None) -> str | None:
    return None if dag is None else dag.resolve().as_uri()
