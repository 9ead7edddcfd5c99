"""Brings one DAG's template and queued jobs in line with its verdict, by differences only."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Set
from contextlib import suppress
from pathlib import Path

from dagwarden.condor import expressions
from dagwarden.condor.log.attempts import NO_EPOCH
from dagwarden.condor.schedd import Schedd
from dagwarden.files import replace_file
from dagwarden.pipeline.dag_files import own_guard
from dagwarden.registry import Registration
from dagwarden.store.desired import DesiredState

FORMAT = 1
TEMPLATE = "template.sub"
STRAGGLER_SECONDS = 120.0  # for so long after a change, a submission may have begun before it


class Exclusions:
    def __init__(self, registration: Registration, folder: Path) -> None:
        self._registration = registration
        self._file = folder / "pushed.json"
        self._epoch, self._places = 0, expressions.any_of([])
        with suppress(FileNotFoundError):
            stored = json.loads(self._file.read_bytes())
            self._epoch, self._places = stored["epoch"], stored["places"]
        self._in_template: object = None
        self._is_unwritten = False  # the template, so that new jobs do start out behind
        self._epochs_met = {NO_EPOCH}
        self._changed = time.monotonic()
        self.jobs_are_behind = self._epoch > 0

    def want(self, desired: DesiredState, now: float) -> None:
        places = expressions.restricted(desired.restrictions, self._registration.naming, now)
        if places == self._places:
            return
        # By the clock, so that an epoch that a full disk failed to keep is not used again.
        self._epoch, self._places = max(self._epoch + 1, int(now * 1000)), places
        self._changed, self.jobs_are_behind = time.monotonic(), True
        self._epochs_met = {NO_EPOCH}
        with suppress(OSError):
            stored = {"format": FORMAT, "epoch": self._epoch, "places": places}
            replace_file(self._file, json.dumps(stored))

    def note_arrivals(self, epochs: Set[str]) -> None:
        """A factory's jobs tell of the epoch of its submission for ever, edited or not."""
        is_settled = time.monotonic() - self._changed > STRAGGLER_SECONDS and not self._is_unwritten
        if epochs - {str(self._epoch)} - (self._epochs_met if is_settled else set()):
            self.note_jobs_behind()
        self._epochs_met |= epochs

    def note_jobs_behind(self) -> None:
        self.jobs_are_behind = self._epoch > 0

    def write_template(self, attributes: Mapping[str, str]) -> None:
        guard, content = self._registration.guard, (self._epoch, self._places, attributes)
        if content != self._in_template and guard and own_guard(self._registration):
            self._is_unwritten = True
            replace_file(guard / TEMPLATE, expressions.template(*content))
            self._in_template, self._is_unwritten = content, False

    def edit_jobs(self, schedd: Schedd) -> None:
        jobs = f"{expressions.of_dag(self._registration.key)} && {expressions.behind(self._epoch)}"
        avoid = expressions.avoid(self._epoch, self._places)
        schedd.edit_with_factories(jobs, {expressions.AVOID: avoid})
        self.jobs_are_behind = False


def remove_template(registration: Registration) -> None:
    """Whoever submits the guarded copy again starts without this run's exclusions."""
    if registration.guard and own_guard(registration):
        with suppress(OSError):
            (registration.guard / TEMPLATE).unlink()
