"""The traits on which a workflow's jobs fail. Each is the user's to fix, and no site's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dagwarden.job.expressions import requirements_line
from dagwarden.model import Attempt, Decision, Outcome, Restriction, State, Trait
from dagwarden.store.counters import cause_of


class TraitStatus(NamedTuple):
    trait: Trait
    restriction: Restriction | None  # its exclusion or probation
    pause: Restriction | None
    decisions: Sequence[Decision]  # oldest first

    @property
    def state(self) -> State:
        return self.restriction.state if self.restriction else State.HEALTHY

    @property
    def requirements(self) -> str:
        return requirements_line(self.trait)

    @property
    def causes(self) -> set[str]:
        """How jobs have ended by it, as a pool's counters name that."""
        jobs = (each for decision in self.decisions for each in decision.examples)
        return {cause_of(each) for each in jobs if each.outcome is Outcome.FAILURE}

    def explains(self, attempt: Attempt) -> bool:
        """A host that has the trait can still fail jobs in another way, by its own fault."""
        is_bound = self.restriction is not None and self.restriction.binds(attempt.kind)
        return is_bound and self.trait in attempt.traits and cause_of(attempt) in self.causes


def traits(avoided: Iterable[Restriction], decisions: Iterable[Decision]) -> list[TraitStatus]:
    """By name, each that is avoided now or has been decided on."""
    now = {(r.place, r.state is State.PAUSED): r for r in avoided if r.place.is_trait}
    past = [each for each in decisions if each.place.is_trait]
    return [
        TraitStatus(
            place.trait,
            restriction=now.get((place, False)),
            pause=now.get((place, True)),
            decisions=[each for each in past if each.place == place],
        )
        for place in sorted({place for place, _ in now} | {each.place for each in past}, key=str)
        if place.trait
    ]
