"""One run of a DAG or a cluster, with its notices and how far they have been told."""

from __future__ import annotations

import logging
from pathlib import Path

from dagwarden.condor.log import tail
from dagwarden.state import notices
from dagwarden.state.notices import Notice
from dagwarden.state.registration import Registration

REPORT_SECONDS = 120.0  # for which the message of an end waits for its report
log = logging.getLogger(__name__)


class Run:
    def __init__(self, registration: Registration, folder: Path) -> None:
        self.registration, self._folder = registration, folder
        self.told = notices.load_told(folder)
        self.notices: list[Notice] = []
        self.has_tried_report = False
        self._stamp: object = None

    def refresh(self) -> None:
        if (stamp := tail.stamp(self._folder / notices.FILE)) != self._stamp:
            self.notices, self._stamp = notices.load(self._folder), stamp

    @property
    def end(self) -> Notice | None:
        """A guarded copy can be submitted again, so there may be earlier ones."""
        name = notices.end_id(self.registration.cluster)
        return next((each for each in reversed(self.notices) if each.id == name), None)

    @property
    def owes_report(self) -> bool:
        return bool(self.end and self.end.id not in self.told.reports)

    @property
    def report(self) -> str:
        return self.told.reports.get(self.end.id, "") if self.end else ""

    @property
    def is_finished(self) -> bool:
        return bool(self.end) and self.told.finished >= len(self.notices)

    def is_over(self, now: float) -> bool:
        """Whether its end can be told."""
        if not self.end:
            return False
        return not self.owes_report or self.has_tried_report or now - self.end.time > REPORT_SECONDS

    def untold(self, receiver: str, now: float) -> list[Notice]:
        first = self.told.receivers.get(self._position(receiver), 0)
        is_early = self.end and not self.is_over(now)
        return [] if is_early else self.notices[first:]

    def note_told(self, receiver: str, count: int) -> None:
        position = self._position(receiver)
        self.told.receivers[position] = self.told.receivers.get(position, 0) + count
        self._save()

    def note_report(self, path: str) -> None:
        self.told.reports[notices.end_id(self.registration.cluster)] = path
        self._save()

    def _position(self, receiver: str) -> int:
        return self.registration.settings.notify.index(receiver)

    def _save(self) -> None:
        positions = map(self._position, self.registration.settings.notify)
        if not self.owes_report:
            counts = (self.told.receivers.get(each, 0) for each in positions)
            self.told.finished = min(counts, default=len(self.notices))
        try:
            notices.save_told(self._folder, self.told)
        except OSError as error:
            log.warning("A restart may repeat what was just told: %s", error)
