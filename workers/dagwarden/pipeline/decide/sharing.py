"""The places that a user's DAGs have excluded lately. Their other DAGs start them on probation.

They are in a file, to outlast Redis and the service. Only the monitor writes it, and no error here
stops the deciding.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

import msgspec

from dagwarden.model import Cause, Decision, Place, Restriction, State
from dagwarden.state.registration import Registration
from dagwarden.state.stored import Stored

KEEP_SECONDS = 3600.0  # after an exclusion's end
MOST_ENTRIES = 200  # each costs every new DAG a probe, and a term in its jobs' ads
_UNPROVEN = Cause.UNUSED, Cause.UNFOUNDED  # such an end says nothing good of the place
log = logging.getLogger(__name__)


class Entry(msgspec.Struct, frozen=True):
    attributes: tuple[str, ...]  # those that name the place: the pool's, and perhaps the host's
    place: Place
    since: float
    expires: float
    dag: str  # its key


class Entries(msgspec.Struct):
    entries: list[Entry] = []


class SharedExclusions:
    def __init__(self, file: Path) -> None:
        self.version = 0  # moves when the entries do
        self._file = Stored(file, Entries, sync=False)
        self._entries = (self._file.load_if_sound() or Entries()).entries

    def told_to(self, dag: Registration, now: float) -> list[Entry]:
        if not _shares(dag):
            return []
        live = (each for each in self._entries if each.expires > now and each.dag != dag.key)
        return [each for each in live if each.attributes == _attributes(dag, each.place)]

    def note(
        self,
        dag: Registration,
        decisions: Sequence[Decision],
        restrictions: Sequence[Restriction],
        now: float,
    ) -> None:
        """`restrictions` are those in force after the decisions."""
        if not (decisions and _shares(dag)) or dag.settings.observe:
            return
        entries = {(each.attributes, each.place): each for each in self._entries}
        in_force = {each.place: each for each in restrictions if _is_shared(each)}
        for decision in decisions:
            name = _attributes(dag, decision.place), decision.place
            if decision.state is State.EXCLUDED and (excluded := in_force.get(decision.place)):
                expires = (excluded.until or now) + KEEP_SECONDS
                entries[name] = Entry(*name, excluded.since, expires, dag.key)
            # After the loss of Redis, old overrides are taken in again.
            entry = entries.get(name)
            if entry and decision.time >= entry.since and _refutes(decision, dag, entry):
                del entries[name]
        live = (each for each in entries.values() if each.expires > now)
        self._store(sorted(live, key=lambda each: (each.place.host is not None, -each.since)))

    def _store(self, entries: list[Entry]) -> None:
        if entries[:MOST_ENTRIES] == self._entries:
            return
        self._entries, self.version = entries[:MOST_ENTRIES], self.version + 1
        try:
            self._file.save(Entries(self._entries))
        except (OSError, ValueError) as error:
            log.warning("Later DAGs may not hear of these exclusions: %s", error)


def _refutes(decision: Decision, dag: Registration, entry: Entry) -> bool:
    is_taken_back = decision.cause is Cause.UNFOUNDED and entry.dag == dag.key
    return decision.state is State.HEALTHY and (is_taken_back or decision.cause not in _UNPROVEN)


def _shares(dag: Registration) -> bool:
    """The threshold rule cannot tell a bad place from bad jobs, and has no use for a prior."""
    return dag.settings.share_exclusions and dag.settings.rule != "threshold"


def _is_shared(restriction: Restriction) -> bool:
    """A trait is bad only for the program that needs more."""
    return not (restriction.manual or restriction.kinds or restriction.place.is_trait)


def _attributes(dag: Registration, place: Place) -> tuple[str, ...]:
    naming = dag.naming
    return (naming.pool.lower(), *([naming.host.lower()] if place.host else []))
