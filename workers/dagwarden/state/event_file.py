"""The file into which the monitor copies the events, so that they outlast Redis."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dagwarden.files import replace_file
from dagwarden.store import caps
from dagwarden.store.service_state import Entry, ServiceState

FORMAT = 1
BEGINNING = "0"


class EventFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        entries = load(path)
        self._lines, self._last = len(entries), entries[-1][0] if entries else BEGINNING

    def catch_up(self, service: ServiceState) -> None:
        if not (new := service.events_after(self._last)):
            return
        with self._path.open("a") as file:
            file.write(_text(new))
        self._lines, self._last = self._lines + len(new), new[-1][0]
        if self._lines > 2 * caps.EVENTS:
            replace_file(self._path, _text(load(self._path)[-caps.EVENTS :]), sync=False)
            self._lines = caps.EVENTS


def load(path: Path) -> list[Entry]:
    """Oldest first, without repeats."""
    found = {}
    with suppress(FileNotFoundError, NotADirectoryError):
        for line in path.read_bytes().split(b"\n"):
            with suppress(ValueError, LookupError, TypeError):
                if (stored := json.loads(line))["format"] == FORMAT:
                    found[stored["id"]] = stored["event"]
    return list(found.items())


def _text(entries: Sequence[Entry]) -> str:
    """Each starts a line, so that one that a full disk has cut short spoils no other."""
    lines = (json.dumps({"format": FORMAT, "id": name, "event": event}) for name, event in entries)
    return "".join(f"\n{line}" for line in lines)
