"""All that a plan goes by, besides the queue."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dagwarden.condor.tools import Texts
from dagwarden.config import Settings
from dagwarden.job import expressions
from dagwarden.job.expressions import Naming
from dagwarden.model import Cause, Restriction
from dagwarden.store.desired import DesiredState


@dataclass(frozen=True)
class Wanted:
    desired: DesiredState
    now: int
    ours: str  # a constraint for the workflow's jobs
    naming: Naming
    settings: Settings
    has_machine: Callable[[Texts, str], bool]  # that would run this job, and meets this constraint

    @property
    def listed(self) -> str:
        """The machines that the `exclude` setting rules out."""
        return self.naming.matching(self.settings.exclude)

    def binding(self, kind: str | None) -> list[Restriction]:
        """Not an outage: no job is let off that, and it says nothing of where to go."""
        places = (each for each in self.desired.avoided if each.cause is not Cause.OUTAGE)
        return [each for each in places if expressions.binds(each, kind)]

    def within(self, restrictions: Iterable[Restriction]) -> str:
        return self.naming.within(each.place for each in restrictions)

    def can_run(self, job: Texts, where: str) -> bool:
        return self.has_machine(job, f"({where}) && !({self.listed})")
