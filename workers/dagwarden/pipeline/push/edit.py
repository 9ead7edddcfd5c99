"""What a plan is made of, and how each step reaches the schedd."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from dagwarden.condor.schedd import Schedd
from dagwarden.job.states import HELD
from dagwarden.model import Place


class Edit(NamedTuple):
    jobs: str | Sequence[str]  # a constraint, or ids
    values: Mapping[str, str]
    forward: bool = False  # to the shadows of running jobs
    factories: bool = False  # also to the jobs that are yet to materialize
    release: bool = False
    vacate: tuple[Place, int] | None = None  # from where, and how many jobs

    def apply(self, schedd: Schedd) -> None:
        if self.factories:
            schedd.edit_with_factories(str(self.jobs), self.values)
        elif self.values:
            schedd.edit(self.jobs, self.values, forward=self.forward)
        if self.release:
            schedd.release(f"{self.jobs} && JobStatus == {HELD}")
        if self.vacate:
            schedd.vacate(str(self.jobs))


class Signal(Enum):
    BREAK = auto()  # the next step may be slow to work out, so let more urgent work come first
    LOOK_AGAIN = auto()  # soon: this plan will not be enough
    SURVEY_AGAIN = auto()  # the same, at the idle jobs


Plan = Iterator[Edit | Signal]
