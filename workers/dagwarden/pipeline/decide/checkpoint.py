"""Saves what a DAG's logs cannot tell again: the policy's state, overrides and refunds.

A full disk costs only these copies, so no error here stops the deciding.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from dagwarden.clock import Clock
from dagwarden.files import replace_file
from dagwarden.policy.policy import Policy
from dagwarden.registry import Registration
from dagwarden.store.records import OverrideRecord, Record, Refund, encode

RECORDS_FILE, EVIDENCE_FILE, EVIDENCE_FORMAT = "kept.jsonl", "evidence.json", 1
SNAPSHOT_RECORDS = 5000
MOST_UNSAVED_RECORDS = 4 * SNAPSHOT_RECORDS
SNAPSHOT_SECONDS = 60.0
SNAPSHOT_SHARE = 0.05  # of the time, at most
log = logging.getLogger(__name__)


class Heading(msgspec.Struct):
    """The first line of the evidence file. The second is the policy's state."""

    format: int
    pool: str
    host: str
    rule: str
    key: str


class Checkpoint:
    def __init__(self, registration: Registration, folder: Path, clock: Clock) -> None:
        self._registration, self._settings = registration, registration.settings
        self._records = folder / RECORDS_FILE
        self._clock = clock
        self._unsaved, self._has_unsaved_decision = 0, False
        # DAGs that were opened together must not all be saved in the same moment.
        self._saved = clock.monotonic() - int(registration.key[:2], 16) / 512 * SNAPSHOT_SECONDS
        self._saving_seconds = 0.0

    def load(self, snapshot: str | None) -> Policy:
        """From Redis's snapshot, or else from what the run before knew, if that is still of use."""
        try:
            policy = Policy.load(self._settings, snapshot) if snapshot else self._inherit()
        except (OSError, ValueError) as error:
            log.warning("%s: starting without its evidence: %r", self._registration.dag, error)
            policy = None
        return policy or Policy(self._settings)

    def load_records(self) -> list[str]:
        with suppress(OSError):
            return list(dict.fromkeys(self._records.read_bytes().decode().split("\n")[:-1]))
        return []

    def note(self, records: Sequence[Record], *, is_repeat: bool = False) -> None:
        """Count records that the policy has taken in, and keep those that no log has."""
        self._unsaved += len(records)
        kept = [each for each in records if type(each) in (OverrideRecord, Refund)]
        self._has_unsaved_decision |= any(type(each) is OverrideRecord for each in kept)
        if kept and not is_repeat:
            try:
                with self._records.open("ab") as file:
                    file.write(msgspec.json.Encoder().encode_lines(kept))
            except OSError as error:
                log.warning("These records will not outlast Redis: %s", error)

    def is_due(self, *, has_decision: bool = False) -> bool:
        self._has_unsaved_decision |= has_decision
        # A decision should not wait for the snapshot, but only a snapshot shortens the journal.
        if has_decision and self._unsaved < MOST_UNSAVED_RECORDS:
            return False
        age = self._clock.monotonic() - self._saved
        is_wanted = self._has_unsaved_decision or self._unsaved >= SNAPSHOT_RECORDS
        is_old = self._unsaved > 0 and age > SNAPSHOT_SECONDS
        return is_old or (is_wanted and age * SNAPSHOT_SHARE >= self._saving_seconds)

    def save(self, policy: Policy) -> str:
        """Leaves the evidence for a rescue run, and returns the snapshot for Redis."""
        began, snapshot = self._clock.monotonic(), policy.save()
        if guard := self._registration.own_guard():
            with suppress(OSError):
                text = f"{encode(self._heading(self._registration.key))}\n{snapshot}\n"
                replace_file(guard / EVIDENCE_FILE, text, mode=0o600, sync=False)
        self._saved = self._clock.monotonic()
        self._saving_seconds = self._saved - began
        self._unsaved, self._has_unsaved_decision = 0, False
        return snapshot

    def discard(self) -> None:
        if guard := self._registration.own_guard():
            (guard / EVIDENCE_FILE).unlink(missing_ok=True)

    def _inherit(self) -> Policy | None:
        guard = self._registration.guard
        if not (guard and (guard / EVIDENCE_FILE).exists()):
            return None
        first_line, snapshot = (guard / EVIDENCE_FILE).read_bytes().splitlines()
        found = msgspec.json.decode(first_line, type=Heading)
        # This run's own evidence is in its logs, and would be taken in twice.
        if found.key == self._registration.key or found != self._heading(found.key):
            return None
        return Policy.inherit(self._settings, snapshot, self._clock.time())

    def _heading(self, key: str) -> Heading:
        naming = self._registration.naming
        return Heading(EVIDENCE_FORMAT, naming.pool, naming.host, self._settings.rule, key)
