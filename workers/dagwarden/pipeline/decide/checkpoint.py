"""Saves what a DAG's logs cannot tell again: decisions, the policy's state, overrides and refunds.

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
from dagwarden.model import Action, Decision
from dagwarden.policy.policy import Policy
from dagwarden.state import archive
from dagwarden.state.migrations import saved_policy_2
from dagwarden.state.registration import Registration
from dagwarden.state.standing_overrides import StandingOverrides
from dagwarden.state.stored import Journal, Stored
from dagwarden.store import caps
from dagwarden.store.dag_state import DagState, Left, Publication
from dagwarden.store.desired import DesiredState
from dagwarden.store.readings import Summary
from dagwarden.store.records import (
    AttemptRecord,
    Completion,
    OverrideRecord,
    Record,
    Refund,
    Spooled,
    encode,
)

RECORDS_FILE, EVIDENCE_FILE, EVIDENCE_FORMAT = "kept.jsonl", "evidence.json", 1
POLICY_FILE = "policy.json"
# In Redis's info: the time of the snapshot's last decision; whether the journal has repeats.
SAVED, REREADING = "saved", "rereading"
SNAPSHOT_RECORDS = 5000
MOST_UNSAVED_RECORDS = 4 * SNAPSHOT_RECORDS
SNAPSHOT_SECONDS = 60.0
SNAPSHOT_SHARE = 0.05  # of the time, at most
REPEAT_SECONDS = 30.0
log = logging.getLogger(__name__)


class Heading(msgspec.Struct):
    """The first line of the evidence file. The second is the policy's state."""

    format: int
    pool: str
    host: str
    rule: str
    key: str
    created: float = 0.0  # of the run


class Saved(msgspec.Struct):
    """The policy's state, and what tells which records it has taken in."""

    policy: str = ""
    desired: DesiredState = DesiredState()
    decided: float = 0.0  # the time of its last decision
    second: int = 0  # of its latest attempt
    marks: set[str] = set()  # the attempts of that second

    def note(self, record: AttemptRecord) -> None:
        second, mark = _mark(record)
        if second > self.second:
            self.second, self.marks = second, set()
        if second == self.second:
            self.marks.add(mark)

    def knows(self, record: Record) -> bool:
        match record:
            case AttemptRecord():
                second, mark = _mark(record)
                return second < self.second or (second == self.second and mark in self.marks)
            case OverrideRecord():
                return record.time < self.second or record.id in self.desired.overrides
            case Completion():
                return record.time < self.second
        return False


def _mark(record: AttemptRecord) -> tuple[int, str]:
    attempt = record.attempt
    return int(attempt.ended or attempt.started), f"{attempt.id} {attempt.ending}"


class Checkpoint:
    def __init__(self, registration: Registration, folder: Path, clock: Clock) -> None:
        self._registration, self._settings = registration, registration.settings
        self._folder = folder
        self._kept: Journal[Record] = Journal(folder / RECORDS_FILE, Record)  # type: ignore[arg-type]  # a union
        self._saved_file = Stored(
            folder / POLICY_FILE, Saved, migrations=(saved_policy_2,), sync=False
        )
        self._decisions: list[Decision] = []
        self._unknown_to_policy: list[Decision] = []  # made after its snapshot: it will repeat them
        self._latest = Saved()
        self._before_loss: Saved | None = None  # while the logs are read again
        self._sent_again: set[str] = set()
        self._clock = clock
        self._unsaved, self._has_unsaved_decision = 0, False
        # DAGs that were opened together must not all be saved in the same moment.
        self._saved = clock.monotonic() - int(registration.key[:2], 16) / 512 * SNAPSHOT_SECONDS
        self._saving_seconds, self._caught_up = 0.0, inf

    def restore(self, state: DagState, stored: Left) -> Left:
        """Give Redis back what it has lost, or never had. The logs bring back the counts."""
        present = {(each.time, each.place, each.state) for each in stored.decisions}
        recorded = archive.load(self._folder).summary.decisions
        lost = [each for each in recorded if (each.time, each.place, each.state) not in present]
        self._decisions = sorted([*stored.decisions, *lost], key=lambda each: each.time)
        saved = self._saved_file.load_if_sound()
        decided = float(stored.info.get(SAVED, inf if stored.snapshot else 0))
        if stored.desired is None:
            self._send_kept_records(state)
        if stored.desired is None and saved:
            stored = stored._replace(snapshot=saved.policy, desired=saved.desired)
            state.note(REREADING, 1)
            state.note(SAVED, decided := saved.decided)
            state.publish(Publication(saved.desired, lost), saved.policy)
            self._before_loss = saved
        else:
            state.publish(Publication(decisions=lost))
            self._before_loss = saved if stored.info.get(REREADING) else None
        if "closed" not in stored.info:  # or this run has a new policy
            self._unknown_to_policy = [each for each in self._decisions if each.time > decided]
        if saved:
            self._latest = Saved(second=saved.second, marks=set(saved.marks))
        elif stored.snapshot:
            self._latest.second, self._has_unsaved_decision = int(self._clock.time()), True
        if len(self._decisions) > len(recorded):
            self.record([])
        return stored

    def load(self, snapshot: str | None, standing: StandingOverrides) -> Policy:
        """From its snapshot. Or else from the user's standing overrides, and from what the run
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

    def unheard(self, records: list[Record]) -> list[Record]:
        """Less those that are only being counted again."""
        if before := self._before_loss:
            records = [each for each in records if not before.knows(each)]
        if again := self._sent_again:
            records = [each for each in records if type(each) is not Refund or each.id not in again]
        return records

    def end_rereading(self) -> None:
        self._has_unsaved_decision |= bool(self._before_loss)  # only a snapshot clears the journal
        self._before_loss, self._caught_up = None, self._clock.monotonic()

    def unmade(self, decision: Decision) -> bool:
        """False if the policy has only arrived once more where it was before a crash."""
        is_soon = self._clock.monotonic() - self._caught_up < REPEAT_SECONDS
        for made in self._unknown_to_policy if is_soon else ():
            if (made.place, made.state) == (decision.place, decision.state):
                self._unknown_to_policy.remove(made)
                return False
        return True

    def record(self, decisions: Sequence[Decision]) -> None:
        """Before anybody hears of them."""
        self._decisions = [*self._decisions, *decisions][-caps.DECISIONS :]
        try:
            archive.save(self._folder, Summary(decisions=self._decisions))
        except OSError as error:
            log.warning("These decisions may not outlast Redis: %s", error)

    def note(self, records: Sequence[Record], *, is_repeat: bool = False) -> None:
        """Count records that the policy has taken in, and keep those that no log has."""
        self._unsaved += len(records)
        for each in records:
            if type(each) is AttemptRecord:
                self._latest.note(each)
        kept = [each for each in records if type(each) in (OverrideRecord, Refund)]
        self._has_unsaved_decision |= any(type(each) is OverrideRecord for each in kept)
        if kept and not is_repeat:
            try:
                self._kept.append(kept)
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

    def save(
        self, state: DagState, policy: Policy, desired: DesiredState, publication: Publication
    ) -> None:
        began, snapshot = self._clock.monotonic(), policy.save()
        decided = self._decisions[-1].time if self._decisions else 0.0
        saved = Saved(snapshot, desired, decided, self._latest.second, self._latest.marks)
        with suppress(OSError):
            self._saved_file.save(saved)
        state.publish(publication, snapshot)
        state.note(SAVED, decided)
        state.note(REREADING, "")
        self._leave_evidence(snapshot)
        self._saved = self._clock.monotonic()
        self._saving_seconds = self._saved - began
        self._unsaved, self._has_unsaved_decision = 0, False

    def close(self, run: Registration, policy: Policy, summary: Summary) -> None:
        archive.save(self._folder, summary, run.ended)
        self._saved_file.remove()
        self._leave_evidence(None if run.exit_code == 0 else policy.save())

    def _send_kept_records(self, state: DagState) -> None:
        kept = {each.id: each for each in self._kept.load() if isinstance(each, Spooled)}
        state.send(list(map(encode, kept.values())))
        self._sent_again = set(kept)

    def _leave_evidence(self, snapshot: str | None) -> None:
        """For a rescue run."""

        def leave(guard: Path) -> None:
            if snapshot is None:
                return (guard / EVIDENCE_FILE).unlink(missing_ok=True)
            text = f"{encode(self._heading(self._registration))}\n{snapshot}\n"
            return replace_file(guard / EVIDENCE_FILE, text, mode=0o600, sync=False)

        self._registration.in_guard("evidence", leave)

    def _inherit(self) -> tuple[Policy, float] | None:
        """And when the run before began."""
        guard = self._registration.guard
        if not (guard and (guard / EVIDENCE_FILE).is_file()):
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
