"""Brings one DAG's template and queued jobs in line with its exclusions, by differences only."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from dagwarden.clock import Clock
from dagwarden.condor.log.attempts import NO_EPOCH
from dagwarden.files import replace_file
from dagwarden.job import avoided, expressions
from dagwarden.job.second_opinion import OWN_RESULTS
from dagwarden.pipeline.push.session import ScheddSession
from dagwarden.pipeline.push.sweep import Sweep
from dagwarden.state.registration import Registration
from dagwarden.store.desired import DesiredState

TEMPLATE = "template.sub"
STRAGGLER_SECONDS = 120.0  # for so long after a change, a submission may have begun before it


class Pushed(msgspec.Struct):
    format: Literal[1] = 1
    epoch: int = 0  # the version of `places`: only jobs with an older one are edited
    places: str = "false"  # true on the machines to avoid
    own_results: str = ""  # once there have been any
    listed: str = "false"  # true on the pools of the user's standing list

    @property
    def attributes(self) -> dict[str, str]:
        avoid = {expressions.AVOID: expressions.avoid(self.epoch, self.places, self.listed)}
        return avoid | ({OWN_RESULTS: self.own_results} if self.own_results else {})


class Exclusions:
    def __init__(self, registration: Registration, folder: Path, clock: Clock) -> None:
        self._registration, self._clock = registration, clock
        self._listed = registration.naming.matching(registration.settings.exclude, "TARGET.")
        self._file = folder / "pushed.json"
        self._pushed = Pushed()
        with suppress(OSError, ValueError):
            self._pushed = msgspec.json.decode(self._file.read_bytes(), type=Pushed)
        self._in_template: object = None
        self._epoch_in_queue = 0
        self._sweep: Sweep | None = None
        self._is_unwritten = False  # the template, so that new jobs do start out behind
        self._epochs_met = {NO_EPOCH}
        self._changed = self._clock.monotonic()
        self.jobs_are_behind = self._pushed.epoch > 0

    def want(self, desired: DesiredState) -> None:
        now = self._clock.time()
        places = avoided.restricted(desired.avoided, self._registration.naming, now)
        pushed, marked = self._pushed, desired.own_results
        own = expressions.own_results(marked) if marked else pushed.own_results and "undefined"
        if (places, own, self._listed) == (pushed.places, pushed.own_results, pushed.listed):
            return
        # By the clock, so that an epoch that a full disk failed to keep is not used again.
        epoch = max(self._pushed.epoch + 1, int(now * 1000))
        self._pushed = Pushed(epoch=epoch, places=places, own_results=own, listed=self._listed)
        self._changed, self.jobs_are_behind = self._clock.monotonic(), True
        self._epochs_met = {NO_EPOCH}
        with suppress(OSError):
            replace_file(self._file, msgspec.json.encode(self._pushed))

    def note_arrivals(self, epochs: Set[str]) -> None:
        """A factory's jobs tell of the epoch of its submission for ever, edited or not."""
        is_settled = (
            self._clock.monotonic() - self._changed > STRAGGLER_SECONDS and not self._is_unwritten
        )
        if epochs - {str(self._pushed.epoch)} - (self._epochs_met if is_settled else set()):
            self.note_jobs_behind()
        self._epochs_met |= epochs

    def note_jobs_behind(self) -> None:
        self.jobs_are_behind = self._pushed.epoch > 0

    def write_template(self, attributes: Mapping[str, str]) -> None:
        content = self._pushed.epoch, {**attributes, **self._pushed.attributes}
        if content != self._in_template and (guard := self._registration.own_guard()):
            self._is_unwritten = True
            replace_file(guard / TEMPLATE, expressions.template(*content))
            self._in_template, self._is_unwritten = content, False

    def edit_jobs(self, session: ScheddSession, logged: int) -> None:
        """Those that are matched next. `edit_more_jobs` reaches the rest of a long queue."""
        epoch = self._pushed.epoch
        jobs = f"{expressions.of_dag(self._registration.key)} && {expressions.behind(epoch)}"
        is_repeat = epoch == self._epoch_in_queue
        # New jobs stand behind those that the sweep has yet to reach.
        if not (is_repeat and self._sweep and not self._sweep.is_done):
            sweep = Sweep(session, jobs, self._pushed.attributes)
            sweep.begin(is_repeat=is_repeat, logged=logged)
            self._sweep = sweep
        self.jobs_are_behind, self._epoch_in_queue = False, epoch

    def edit_more_jobs(self, is_time_up: Callable[[], bool]) -> None:
        while self._sweep and not (self._sweep.is_done or self.jobs_are_behind or is_time_up()):
            self._sweep.go_on()


def remove_template(registration: Registration) -> None:
    """Whoever submits the guarded copy again starts without this run's exclusions."""
    if guard := registration.own_guard():
        with suppress(OSError):
            (guard / TEMPLATE).unlink()
