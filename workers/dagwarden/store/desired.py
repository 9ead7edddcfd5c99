"""What was decided for a DAG: the decide stage stores it, and the push stage acts on it."""

from __future__ import annotations

import msgspec

from dagwarden.model import Advice, OwnResult, Place, Restriction, Silence, State

# Jobs that differ in any attribute are matched apart, so detours share a few end times.
DETOUR_STEP = 120


class DesiredState(msgspec.Struct, frozen=True):
    restrictions: tuple[Restriction, ...] = ()
    trusted: tuple[Place, ...] = ()
    in_doubt: tuple[str, ...] = ()  # the pools on which parked jobs have failed
    failing_everywhere: bool = False
    detours_until: float = 0.0  # until then, some retry may be avoiding a pool
    overrides: tuple[str, ...] = ()  # the ids of the last ones that the policy has taken in
    decided: float = 0.0  # when the restrictions or the pauses last changed
    pauses: tuple[Restriction, ...] = ()
    advice: tuple[Advice, ...] = ()
    own_results: tuple[OwnResult, ...] = ()
    clean_pools: tuple[str, ...] = ()
    silences: tuple[Silence, ...] = ()

    @property
    def avoided(self) -> tuple[Restriction, ...]:
        """All that keeps jobs away from a place."""
        return self.restrictions + self.pauses

    @property
    def vacating(self) -> list[Restriction]:
        return [each for each in self.avoided if each.vacate and each.state is not State.PROBATION]

    @staticmethod
    def from_json(text: str | None) -> DesiredState:
        return msgspec.json.decode(text or "{}", type=DesiredState)


def detour_end(now: float) -> int:
    return int(now // DETOUR_STEP + 2) * DETOUR_STEP
