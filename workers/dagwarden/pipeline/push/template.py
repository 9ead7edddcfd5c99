"""What every job of a workflow should carry, with its version. New jobs get it by the template."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from dagwarden.dag.layout import TEMPLATE
from dagwarden.files import replace_file
from dagwarden.job import avoided, expressions
from dagwarden.job.second_opinion import OWN_RESULTS
from dagwarden.state.registration import Registration
from dagwarden.state.stored import Stored
from dagwarden.store.desired import DesiredState


class Pushed(msgspec.Struct):
    epoch: int = 0  # the version of the rest: only jobs with an older one are edited
    places: str = "false"  # true on the machines to avoid
    own_results: str = ""  # once there have been any
    listed: str = "false"  # true on the pools of the user's standing list

    @property
    def attributes(self) -> dict[str, str]:
        avoid = {expressions.AVOID: expressions.avoid(self.epoch, self.places, self.listed)}
        return avoid | ({OWN_RESULTS: self.own_results} if self.own_results else {})


class Template:
    def __init__(self, registration: Registration, folder: Path) -> None:
        self._registration = registration
        self._listed = registration.naming.matching(registration.settings.exclude, "TARGET.")
        self._file = Stored(folder / "pushed.json", Pushed)
        self.pushed = self._file.load_if_sound() or Pushed()
        self.is_unwritten = False  # so new jobs start out behind
        self._written: object = None

    def want(self, desired: DesiredState, now: float) -> None:
        places = avoided.restricted(desired.avoided, self._registration.naming, now)
        pushed, marked = self.pushed, desired.own_results
        own = expressions.own_results(marked) if marked else pushed.own_results and "undefined"
        if Pushed(pushed.epoch, places, own, self._listed) != pushed:
            # By the clock, so that an epoch that a full disk failed to keep is not used again.
            self.pushed = Pushed(max(pushed.epoch + 1, int(now * 1000)), places, own, self._listed)
            with suppress(OSError):
                self._file.save(self.pushed)

    def lacks(self, more: Mapping[str, str]) -> bool:
        return not self._registration.is_attached and (self.pushed, more) != self._written

    def write(self, more: Mapping[str, str]) -> None:
        pushed, self.is_unwritten = self.pushed, True
        if guard := self._registration.own_guard():
            text = expressions.template(pushed.epoch, {**more, **pushed.attributes})
            replace_file(guard / TEMPLATE, text)
            self._written, self.is_unwritten = (pushed, more), False
