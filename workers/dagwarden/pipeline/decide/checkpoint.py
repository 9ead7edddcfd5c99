"""Saves what a DAG's logs cannot tell again: the policy's state, overrides and refunds.

A full disk costs only these copies, so no error here stops the deciding.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from pathlib import Path

import msgspec

from dagwarden.clock import Clock
from dagwarden.errors import ServiceError
from dagwarden.files import replace_file
from dagwarden.model import Action
from dagwarden.policy.policy import Policy
from dagwarden.registry import Registration
from dagwarden.standing_overrides import StandingOverrides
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
    created: float = 0.0  # of the run


class Checkpoint:
    def __init__(self, registration: Registration, folder: Path, clock: Clock) -> None:
        self._registration, self._settings = registration, registration.settings
        self._records = folder / RECORDS_FILE
        self._clock = clock
        self._unsaved, self._has_unsaved_decision = 0, False
        # DAGs that were opened together must not all be saved in the same moment.
        self._saved = clock.monotonic() - int(registration.key[:2], 16) / 512 * SNAPSHOT_SECONDS
        self._saving_seconds = 0.0

    def load(self, snapshot: str | None, standing: StandingOverrides) -> Policy:
        """From Redis's snapshot. Or else from the user's standing overrides, and from what the run
        before knew, if that is still of use."""
        policy, since = Policy(self._settings), inf
        try:
            if snapshot:
                return Policy.load(self._settings, snapshot)
            policy, since = self._inherit() or (policy, since)
        except (OSError, ValueError) as error:
            log.warning("%s: starting without its evidence: %r", self._registration.dag, error)
        try:
            overrides = standing.of(self._registration.dag, self._clock.time())
        except ServiceError as error:
            log.warning("%s", error)
            return policy
        for each in overrides:
            # A readmission ends what is inherited, unless that may have been decided after it.
            if each.action is not Action.READMIT or each.time > since:
                policy.override(replace(each, time=self._registration.created, vacate=False))
        return policy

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
                text = f"{encode(self._heading(self._registration))}\n{snapshot}\n"
                replace_file(guard / EVIDENCE_FILE, text, mode=0o600, sync=False)
        self._saved = self._clock.monotonic()
        self._saving_seconds = self._saved - began
        self._unsaved, self._has_unsaved_decision = 0, False
        return snapshot

    def discard(self) -> None:
        if guard := self._registration.own_guard():
            (guard / EVIDENCE_FILE).unlink(missing_ok=True)

    def _inherit(self) -> tuple[Policy, float] | None:
        """And when the run before began."""
        guard = self._registration.guard
        if not (guard and (guard / EVIDENCE_FILE).exists()):
            return None
        first_line, snapshot = (guard / EVIDENCE_FILE).read_bytes().splitlines()
        found = msgspec.json.decode(first_line, type=Heading)
        # This run's own evidence is in its logs, and would be taken in twice.
        if found.key == self._registration.key or found != self._heading(found):
            return None
        return Policy.inherit(self._settings, snapshot, self._clock.time()), found.created

    def _heading(self, run: Registration | Heading) -> Heading:
        naming, rule = self._registration.naming, self._settings.rule
        return Heading(EVIDENCE_FORMAT, naming.pool, naming.host, rule, run.key, run.created)
