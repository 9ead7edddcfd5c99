"""What was decided for a DAG: the decide stage stores it, and the push stage acts on it."""

from __future__ import annotations

from itertools import product

import msgspec

from dagwarden.model import Bug, Place, Restriction

# Jobs that differ in any attribute are matched apart, so detours share a few end times.
DETOUR_STEP = 120


class DesiredState(
    msgspec.Struct, frozen=True, rename={"suspects": "in_doubt", "overrides": "orders"}
):
    restrictions: tuple[Restriction, ...] = ()
    trusted: tuple[Place, ...] = ()
    suspects: tuple[str, ...] = ()  # pools on whose decision failed nodes may be waiting
    failing_everywhere: bool = False
    detours_until: float = 0.0  # until then, some retry may be avoiding a pool
    overrides: tuple[str, ...] = ()  # the ids of the last ones that the policy has taken in
    decided: float = 0.0  # when the restrictions or the pauses last changed
    requeued: float = 0.0  # when there was last news of a job that stays in the queue
    pauses: tuple[Restriction, ...] = ()
    has_holds: bool = False  # some attempt has ended in one
    bug: Bug | None = None

    @property
    def avoided(self) -> tuple[Restriction, ...]:
        """All that keeps jobs away from a place."""
        return self.restrictions + self.pauses

    def avoids_more_than(self, other: DesiredState) -> bool:
        """Whether some job that `other` lets into a place is kept out of it here."""
        closed = {(each.place, kind) for each in other.avoided for kind in each.kinds or [None]}
        return any(
            closed.isdisjoint(product((each.place, Place(each.place.pool)), (kind, None)))
            for each in self.avoided
            for kind in each.kinds or [None]
        )

    @staticmethod
    def from_json(text: str | None) -> DesiredState:
        return msgspec.json.decode(text or "{}", type=DesiredState)


def detour_end(now: float) -> int:
    return int(now // DETOUR_STEP + 2) * DETOUR_STEP
