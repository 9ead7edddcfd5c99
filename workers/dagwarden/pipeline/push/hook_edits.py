"""Makes the edits that hooks have asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from dagwarden.condor import history
from dagwarden.condor.dagman import HELD
from dagwarden.condor.log import tail
from dagwarden.condor.schedd import Schedd
from dagwarden.errors import CondorError
from dagwarden.job import expressions
from dagwarden.state import edit_queue
from dagwarden.state.edit_queue import Edit
from dagwarden.state.registration import Registration

MOST_TRIES = 5  # of an edit, since the schedd refuses some attributes for good


class HookEdits:
    def __init__(self, registration: Registration, folder: Path) -> None:
        self._registration = registration
        self._folder = folder
        self._stamp: object = None
        self._waiting: list[Edit] = []
        self._failures = 0
        self.template: Mapping[str, str] = {}

    def refresh(self) -> None:
        if self._registration.settings.hooks:
            stamp = tail.stamp(edit_queue.file_in(self._folder).path)
            if stamp != self._stamp:
                queue = edit_queue.file_in(self._folder).load() or edit_queue.EditQueue()
                self._stamp, self.template, self._waiting = stamp, queue.template, queue.waiting

    def apply(self, schedd: Schedd, is_time_up: Callable[[], bool]) -> None:
        while self._waiting:
            try:
                self._make(self._waiting[0], schedd)
            except CondorError:
                self._failures += 1
                if self._failures >= MOST_TRIES:
                    self._strike_first()
                raise
            self._strike_first()
            if is_time_up():
                return

    def _make(self, edit: Edit, schedd: Schedd) -> None:
        jobs = expressions.of_dag(self._registration.key)
        change: Callable[[str, Mapping[str, str]], None] = schedd.edit
        if edit.on == "SetOnDag":
            jobs = f"ClusterId == {self._registration.cluster}"
        elif edit.job:
            jobs += f" && {history.these([edit.job])}"
        else:
            change = schedd.edit_with_factories
        if edit.values:
            change(jobs, edit.values)
        if edit.release:
            schedd.release(f"{jobs} && JobStatus == {HELD}")

    def _strike_first(self) -> None:
        done, self._failures = self._waiting.pop(0), 0
        with edit_queue.file_in(self._folder).changing() as queue, suppress(ValueError):
            queue.waiting.remove(done)
