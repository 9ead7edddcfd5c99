"""Which decisions the user should hear of. Each matter is told once a day at most."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Literal

from dagwarden.model import Cause, Decisions, Place, State
from dagwarden.state.notices import Notice, end_id
from dagwarden.state.registration import Registration
from dagwarden.store.desired import DesiredState

DAY_SECONDS = 86400
MOST_REMEMBERED = 10_000
FAILING_EVERYWHERE = "Jobs fail on every pool. Look at the jobs themselves."


class News:
    def __init__(self, registration: Registration) -> None:
        self._registration = registration
        self._told: set[str] = set()

    def of(self, decisions: Decisions, before: DesiredState, now: float) -> list[Notice]:
        found = {each.id: each for each in self._all(decisions, before, now)}
        new = [each for each in found.values() if each.id not in self._told]
        if len(self._told) > MOST_REMEMBERED:
            self._told.clear()
        self._told.update(found)
        return new

    def _all(self, decisions: Decisions, before: DesiredState, now: float) -> Iterator[Notice]:
        verb = "would be" if self._registration.settings.observe else "is"
        for each in decisions.decisions:
            if each.state is State.EXCLUDED and not self._began_with(each.place, decisions):
                text = f"{each.place} {verb} excluded. {each.reason}"
                yield self._notice("excluded", now, text, each.place)
        for pause in decisions.pauses:
            if pause.cause is Cause.HANG and pause not in before.pauses:
                text = f"Jobs hang on {pause.place}. {pause.reason}"
                yield self._notice("stuck", now, text, pause.place)
        if decisions.failing_everywhere and not before.failing_everywhere:
            yield self._notice("failing_everywhere", now, FAILING_EVERYWHERE)

    def _began_with(self, place: Place, decisions: Decisions) -> bool:
        """An exclusion that stood before the run, by the user's word or an earlier run's."""
        created = self._registration.created
        return any(each.place == place and each.since <= created for each in decisions.restrictions)

    def _notice(
        self,
        kind: Literal["excluded", "failing_everywhere", "stuck"],
        now: float,
        text: str,
        place: Place | None = None,
    ) -> Notice:
        day = int(max(now - self._registration.created, 0) // DAY_SECONDS)
        mark = hashlib.sha256(ascii(place and tuple(place)).encode()).hexdigest()[:12]
        pool, host = place or (None, None)
        return Notice(f"{kind}-{day}-{mark}", kind, now, text, pool, host)


def of_end(registration: Registration, now: float) -> Notice:
    code = registration.exit_code
    text = "It has ended." if code is None else f"It has ended with exit code {code}."
    text = "It was removed." if registration.removed else text
    return Notice(end_id(registration.cluster), "ended", now, text, exit_code=code)
