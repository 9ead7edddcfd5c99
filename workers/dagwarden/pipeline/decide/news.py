"""Which decisions the user should hear of: each as an event, and some as a notice once a day."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

from dagwarden.job.expressions import requirements_line
from dagwarden.model import Cause, Decision, Decisions, Place, Restriction, Silence, State
from dagwarden.state.notices import Notice, NoticeKind, end_id
from dagwarden.state.registration import Registration
from dagwarden.store.desired import DesiredState
from dagwarden.store.service_state import event

DAY_SECONDS = 86400
MOST_REMEMBERED, MOST_NODES = 10_000, 5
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
                text = f"{each.place.in_full} {verb} excluded. {_reason(each)}"
                yield self._notice(
                    "trait" if each.place.is_trait else "excluded", now, text, each.place
                )
        if outage := _new_outage(decisions, before):
            text = f"Work {verb} held back for {(outage.until or now) - now:,.0f} s at most."
            yield self._notice("outage", now, f"{text} {outage.reason}")
        for silence in _new_silences(decisions, before):
            text = f"Check what ran on {silence.place.in_full}. {_of_silence(silence)}"
            yield self._notice("silence", now, text, silence.place)
        for pause in decisions.pauses:
            if pause.cause is Cause.HANG and pause not in before.pauses:
                text = f"Jobs hang on {pause.place.in_full}. {pause.reason}"
                yield self._notice("stuck", now, text, pause.place)
        if decisions.failing_everywhere and not before.failing_everywhere:
            yield self._notice("failing_everywhere", now, FAILING_EVERYWHERE)

    def _began_with(self, place: Place, decisions: Decisions) -> bool:
        """An exclusion that stood before the run, by the user's word or an earlier run's."""
        created = self._registration.created
        return any(each.place == place and each.since <= created for each in decisions.restrictions)

    def _notice(
        self,
        kind: NoticeKind,
        now: float,
        text: str,
        place: Place | None = None,
    ) -> Notice:
        day = int(max(now - self._registration.created, 0) // DAY_SECONDS)
        mark = hashlib.sha256(ascii(place and tuple(place)).encode()).hexdigest()[:12]
        pool, host = place[:2] if place and not place.is_trait else (None, None)
        return Notice(f"{kind}-{day}-{mark}", kind, now, text, pool, host)


def events(cluster: int | None, decisions: Decisions, before: DesiredState) -> Iterator[str]:
    for each in decisions.decisions:
        if each.place.trait and each.place.is_trait:
            details = {**each.place.trait._asdict(), "state": each.state, "until": each.until}
            yield event("trait", cluster, _reason(each), **details)
        else:
            yield event(each.state, cluster, each.reason, **each.place.as_json(), until=each.until)
    if outage := _new_outage(decisions, before):
        yield event("outage", cluster, outage.reason, until=outage.until)
    for silence in _new_silences(decisions, before):
        yield event("silence", cluster, _of_silence(silence), **silence.place.as_json())
    if decisions.failing_everywhere and not before.failing_everywhere:
        yield event("failing_everywhere", cluster, FAILING_EVERYWHERE)


def _reason(decision: Decision) -> str:
    place = decision.place
    if place.trait and place.is_trait and decision.state is State.EXCLUDED:
        return (
            f"{decision.reason} To mend it for good, submit with: {requirements_line(place.trait)}"
        )
    return decision.reason


def _new_outage(decisions: Decisions, before: DesiredState) -> Restriction | None:
    if any(each.cause is Cause.OUTAGE for each in before.avoided):
        return None
    avoided = decisions.restrictions + decisions.pauses
    return next((each for each in avoided if each.cause is Cause.OUTAGE), None)


def _new_silences(decisions: Decisions, before: DesiredState) -> list[Silence]:
    known = {each.place for each in before.silences}
    return [each for each in decisions.silences if each.place not in known]


def _of_silence(silence: Silence) -> str:
    return f"{silence.reason} The first were {', '.join(silence.nodes[:MOST_NODES])}."


def of_end(registration: Registration, now: float) -> Notice:
    code = registration.exit_code
    text = "It has ended." if code is None else f"It has ended with exit code {code}."
    text = "It was removed." if registration.removed else text
    return Notice(end_id(registration.cluster), "ended", now, text, exit_code=code)
