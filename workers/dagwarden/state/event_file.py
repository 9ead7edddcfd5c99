"""The file into which the monitor copies the events, so that they outlast Redis."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import msgspec

from dagwarden.state.stored import Journal
from dagwarden.store import caps
from dagwarden.store.service_state import Entry, ServiceState

BEGINNING = "0"


class Line(msgspec.Struct):
    id: str
    event: dict[str, Any]


class EventFile:
    def __init__(self, path: Path) -> None:
        self._journal = Journal(path, Line, sync=False)
        entries = load(path)
        self._lines, self._last = len(entries), entries[-1][0] if entries else BEGINNING

    def catch_up(self, service: ServiceState) -> None:
        if not (new := service.events_after(self._last)):
            return
        self._journal.append(Line(*each) for each in new)
        self._lines, self._last = self._lines + len(new), new[-1][0]
        if self._lines > 2 * caps.EVENTS:
            self._journal.replace(self._journal.load()[-caps.EVENTS :])
            self._lines = caps.EVENTS


def load(path: Path) -> list[Entry]:
    """Oldest first, without repeats."""
    return list({line.id: line.event for line in Journal(path, Line).load()}.items())
