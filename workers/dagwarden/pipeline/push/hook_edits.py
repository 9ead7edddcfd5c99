"""The edits that hooks have asked for. Each waits in a file until it has been made."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from dagwarden.condor import history
from dagwarden.condor.log import tail
from dagwarden.condor.schedd import Schedd
from dagwarden.job import expressions
from dagwarden.pipeline.push.edit import Edit
from dagwarden.state import edit_queue
from dagwarden.state.registration import Registration

MOST_TRIES = 5  # of an edit, since the schedd refuses some attributes for good


class HookEdits:
    def __init__(self, registration: Registration, folder: Path) -> None:
        self._registration, self._file = registration, edit_queue.file_in(folder)
        self.queue = edit_queue.EditQueue()
        self._stamp: object = None
        self._tries = 0

    def refresh(self) -> None:
        if (
            self._registration.settings.hooks
            and (stamp := tail.stamp(self._file.path)) != self._stamp
        ):
            self.queue, self._stamp = self._file.load() or edit_queue.EditQueue(), stamp

    def make_first(self, schedd: Schedd) -> None:
        self._tries += 1
        if self._tries <= MOST_TRIES:
            self._edit(self.queue.waiting[0]).apply(schedd)
        done, self._tries = self.queue.waiting.pop(0), 0
        with self._file.changing() as queue, suppress(ValueError):
            queue.waiting.remove(done)

    def _edit(self, asked: edit_queue.Edit) -> Edit:
        if asked.on == "SetOnDag":
            return Edit(f"ClusterId == {self._registration.cluster}", asked.values)
        jobs = expressions.of_dag(self._registration.key)
        if asked.job:
            return Edit(
                f"{jobs} && {history.these([asked.job])}", asked.values, release=asked.release
            )
        return Edit(jobs, asked.values, factories=bool(asked.values), release=asked.release)
