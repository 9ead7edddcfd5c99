"""One DAG in the monitor's care. It joins the DAG's stages, and stores what each returns."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path

from msgspec.structs import asdict

from dagwarden.clock import Clock, Every
from dagwarden.condor.machines import LiveMachines
from dagwarden.condor.schedd import Schedd
from dagwarden.model import Cause
from dagwarden.patience import patiently
from dagwarden.pipeline.decide import news
from dagwarden.pipeline.decide.checkpoint import Checkpoint
from dagwarden.pipeline.decide.decider import Decided, Decider, amendments
from dagwarden.pipeline.decide.detours import Detours
from dagwarden.pipeline.decide.sharing import Entry, SharedExclusions
from dagwarden.pipeline.diagnose.casebook import Casebook
from dagwarden.pipeline.diagnose.stall import StallWatch
from dagwarden.pipeline.ingest.idle_watch import Desk, IdleWatch
from dagwarden.pipeline.ingest.log_reader import LogReader
from dagwarden.pipeline.ingest.stderr_keeper import StderrKeeper
from dagwarden.state import notices
from dagwarden.state.notices import Notice
from dagwarden.state.registration import Registration
from dagwarden.state.registry import UNCONFIRMED
from dagwarden.state.service_plan import ServicePlan
from dagwarden.state.standing_overrides import StandingOverrides
from dagwarden.store import caps, failures, hook_calls
from dagwarden.store.dag_state import DagState, Publication
from dagwarden.store.inbox import Inbox
from dagwarden.store.readings import Summary
from dagwarden.store.records import Record, encode
from dagwarden.store.service_state import ServiceState

SHORTEST_STEP = 2
LINGER_SECONDS = 3.0  # after a DAG's end, for its last records
LINGER_SECONDS_FOR_STDERR, LINGER_SECONDS_FOR_HOOKS = 30.0, 120.0  # at most
# Events read with a straggler may lead to an exclusion, which would wait behind its edit.
STRAGGLER_WAIT_SECONDS = 0.1
LATE_SECONDS = 5.0  # between the reviews of a DAG whose log grows faster than we read
log = logging.getLogger(__name__)


class Turns:
    """What DAGs do one at a time: many at once would hold up decisions, or flood the schedd."""

    def __init__(self, clock: Clock) -> None:
        self.to_save, self.to_be_forewarned = Every(clock, 0.05), Every(clock, 0.05)
        self.to_read_stderr = Every(clock, 1.0)
        self.of_transfers, self.of_matches = Desk(clock), Desk(clock)
        self.seconds_to_review = inf  # left in this step of the monitor


@dataclass(frozen=True)
class Shared:
    """What all of a monitor's DAGs use."""

    plan: ServicePlan
    inbox: Inbox
    service: ServiceState
    lookups: Executor
    exclusions: SharedExclusions
    standing: StandingOverrides
    clock: Clock
    turns: Turns


class MonitoredDag:
    """After any error its memory may be ahead of Redis. Drop it then, and open it again."""

    def __init__(
        self,
        registration: Registration,
        folder: Path,
        state: DagState,
        machines: LiveMachines,
        shared: Shared,
    ) -> None:
        self.registration, self.state = registration, state
        self.has_journal = True  # counted records may wait for the policy
        self.arrivals_due = inf  # when to wake the pusher for new jobs, which may need an edit
        self.is_urgent = False  # the pusher has yet to be woken for a decision
        self._folder, self._shared, self._clock = folder, shared, shared.clock
        self._checkpoint = Checkpoint(registration, folder, shared.clock)
        stored = self._checkpoint.restore(state, state.open(shared.plan.home.id))
        seconds, turn = shared.plan.settings.schedd_seconds, shared.plan.home.schedd_turn
        schedd = partial(Schedd, registration.environment, seconds, turn)
        turns = shared.turns
        idle_watch = IdleWatch(registration, schedd, turns.of_transfers, turns.of_matches)
        self.reader = LogReader(
            registration, stored.cursors, stored.jobs, shared.lookups, shared.clock, idle_watch
        )
        load = partial(self._checkpoint.load, stored.snapshot, shared.standing)
        policy = (
            load() if stored.snapshot else patiently((registration.key, "evidence before"), load)
        )
        self._decider = Decider(
            registration, policy, machines, stored.desired, self._checkpoint.unmade
        )
        self._detours = registration.guard and Detours(registration.guard, registration.naming)
        self._cases, self._stall = Casebook(folder, shared.clock), StallWatch(shared.clock)
        self._cases.note_decisions(stored.decisions, is_outage=False)
        self._stderr = StderrKeeper(
            folder, schedd(), shared.clock, turns.to_read_stderr, self._cases.unread
        )
        self._stall_due = Every(shared.clock, 1.0)
        self._has_told_end = any(
            each.id == notices.end_id(registration.cluster) for each in notices.load(folder)
        )
        self._end: Notice | None = None
        self._was_all_counted = self._has_caught_up = self._is_confirmed = False
        self.reviewed, self._finishing_since = shared.clock.monotonic(), inf
        self._step, self._tidy = 0, Every(shared.clock, 30.0)
        self._forewarned: set[Entry] = set()
        self._forewarned_version: int | None = None
        self._consume(stored.consumed, is_repeat=True)
        self._coarsen_timeline()

    @property
    def next_review(self) -> float:
        may_review = self._is_confirmed and self.registration.ended is None
        return self._decider.policy.next_review if may_review else inf

    def ingest(self) -> bool:
        """True if there is more to do at once."""
        self.reader.read()
        if notes := self.reader.take_notes():
            self._shared.service.note(self.registration.key, **notes)
        progress = self.reader.take_progress()
        if any(progress):
            self.state.advance(progress)
        if progress.arrivals and (self._decider.desired.avoided or self.registration.is_attached):
            wait = 0.0 if self.registration.is_attached else STRAGGLER_WAIT_SECONDS
            self.arrivals_due = min(self.arrivals_due, self._clock.monotonic() + wait)
        return bool(progress.records) or self.reader.is_behind

    def decide(self, is_counting_late: bool) -> bool:
        """True if there is more to do at once."""
        if self.has_journal:
            records, self.has_journal = self.state.take_journal()
            self._consume(records)
            if self._was_all_counted and not (self.has_journal or self._has_caught_up):
                self._has_caught_up = True
                self._checkpoint.end_rereading()
        self._keep_stderr()
        self._diagnose()
        if not self._has_caught_up:  # a decision on half of an old log would be one on the past
            self._was_all_counted = self._was_all_counted or self._is_all_counted()
            self.has_journal |= self._was_all_counted
        elif self.registration.ended is not None:
            if self._decider.has_news and not self.has_journal and self._is_all_counted():
                self._conclude(self.registration.ended)
        elif not (is_counting_late or self._is_reading_late()) and self._is_known_to_run():
            if self._shared.turns.seconds_to_review <= 0:
                return True
            self._review()
        return self.has_journal

    def is_finished(self) -> bool:
        """Whether the DAG has ended and nothing of it is still on its way."""
        if self.registration.ended is None or self.reader.is_hung:
            return False
        self._finishing_since = min(self._finishing_since, self._clock.monotonic())
        waited = self._clock.monotonic() - self._finishing_since
        is_busy = self._stderr.is_busy or self._cases.is_busy
        linger = LINGER_SECONDS_FOR_STDERR if is_busy else LINGER_SECONDS
        has_more = self.has_journal or self._decider.has_news or not self._has_caught_up
        if waited <= linger or has_more or not self._is_all_counted():
            return False
        if not (self._end or self._has_told_end):
            self._end = news.of_end(self.registration, self._clock.time())
            if calls := self._hook_calls([self._end]):
                self.state.publish(Publication(calls=calls))
                self._finishing_since = self._clock.monotonic() - LINGER_SECONDS
                return False
        return waited > LINGER_SECONDS_FOR_HOOKS or not self._has_hook_calls()

    def close(self, summary: Summary, keep_seconds: float) -> None:
        if self._end:
            notices.add(self._folder, [self._end])
        self._checkpoint.close(self.registration, self._decider.policy, summary)
        if detours := self._detours:
            self.registration.in_guard("detours", lambda _: detours.remove())
        self._cases.close()
        self.state.close(keep_seconds)

    def _consume(self, records: list[Record], *, is_repeat: bool = False) -> None:
        unheard = self._checkpoint.unheard(records)
        self._checkpoint.note(unheard, is_repeat=is_repeat)
        self._cases.note_records(records)
        self._stderr.note_failures(unheard)
        self._decider.consume(unheard, is_repeat=is_repeat)
        for amendment in amendments(records):
            self.reader.amend(amendment)

    def _conclude(self, ended: float) -> None:
        decided = self._decider.conclude(ended)
        self._send_refunds(decided)
        self.state.publish(decided.publication)

    def _send_refunds(self, decided: Decided) -> None:
        self.state.send([encode(each) for each in decided.refunds])

    def _review(self) -> None:
        now, has_news = self._clock.time(), self._decider.has_news
        self._forewarn(now)
        if self._decider.wants_review(now) or self._checkpoint.is_due():
            self.reviewed = self._clock.monotonic()
            decided = self._decider.decide(now, self.reader.has_idle_jobs)
            publication, detours = decided.publication, decided.detours
            self.is_urgent |= decided.is_urgent
            self._send_refunds(decided)
            if publication.decisions:
                self._checkpoint.record(publication.decisions)
            is_outage = any(each.cause is Cause.OUTAGE for each in self._decider.desired.pauses)
            self._cases.note_decisions(publication.decisions, is_outage)
            self._stderr.note_decisions(publication.decisions)
            self._keep_stderr()
            publication.calls += self._tell(decided.notices)
            in_force = self._decider.desired.restrictions
            self._shared.exclusions.note(self.registration, publication.decisions, in_force, now)
            if detours and (files := self._detours):
                self.registration.in_guard("detours", lambda _: files.write(detours, now))
            is_due = self._checkpoint.is_due(has_decision=bool(publication.decisions))
            if is_due and self._shared.turns.to_save():
                decider = self._decider
                self._checkpoint.save(self.state, decider.policy, decider.desired, publication)
            elif has_news or publication != Publication():
                self.state.publish(publication)
            self._shared.turns.seconds_to_review -= self._clock.monotonic() - self.reviewed
        if self._tidy():
            self._coarsen_timeline()
            if tidied := self._detours:
                self.registration.in_guard("detours", lambda _: tidied.remove_lapsed(now))

    def _keep_stderr(self) -> None:
        """Before the decisions go out, on which a job may run again."""
        if (unread := self._stderr.advance(is_last=bool(self.registration.ended))) is not None:
            self.state.hold_back(unread)

    def _diagnose(self) -> None:
        run, reader = self.registration, self.reader
        self._cases.note_stderr(self._stderr.take_samples())
        if (groups := self._cases.advance(run)) is not None:
            self.state.note(failures.FIELD, encode(groups))
        is_due = self._has_caught_up and self._stall_due()
        if is_due and (
            calls := self._tell(self._stall.check(run, reader.counts, reader.unmatched))
        ):
            self.state.publish(Publication(calls=calls))

    def _hook_calls(self, told: Sequence[Notice]) -> list[hook_calls.Call]:
        key, has_hooks = self.registration.key, self.registration.settings.hooks
        return [hook_calls.of_notice(key, asdict(each)) for each in told if has_hooks]

    def _tell(self, new: Sequence[Notice]) -> list[hook_calls.Call]:
        if not new or self._has_told_end:
            return []
        try:
            if self.registration.settings.notify:
                notices.add(self._folder, new)
        except OSError as error:  # a full disk must not stop the deciding
            log.warning("%s: you will not be told of this: %s", self.registration.dag, error)
        return self._hook_calls(new)

    def _forewarn(self, now: float) -> None:
        exclusions, heard = self._shared.exclusions, self._forewarned_version
        if exclusions.version == heard:
            return
        # Its first decision must not wait, or it would undo the first template.
        if heard is None or self._shared.turns.to_be_forewarned():
            entries = exclusions.told_to(self.registration, now)
            for entry in entries:
                if entry not in self._forewarned:
                    self._decider.policy.forewarn(entry.place, now)
            self._forewarned, self._forewarned_version = set(entries), exclusions.version

    def _is_known_to_run(self) -> bool:
        """Only a plain cluster's log can tell that by itself."""
        if not self._is_confirmed:
            has_jobs = self.registration.plain and self.reader.has_open_jobs
            self._is_confirmed = has_jobs or not (self._folder / UNCONFIRMED).exists()
        return self._is_confirmed

    def _is_reading_late(self) -> bool:
        """A job whose failure we have not heard of yet would pass for one that is running well."""
        return self.reader.is_behind and self._clock.monotonic() - self.reviewed < LATE_SECONDS

    def _has_hook_calls(self) -> bool:
        if not self.registration.settings.hooks:
            return False
        return bool(self._shared.service.waiting_calls(1)) or any(self._folder.glob("calls/*.json"))

    def _is_all_counted(self) -> bool:
        return not self.reader.is_behind and self._shared.inbox.has_counted(self.state.last_sent)

    def _coarsen_timeline(self) -> None:
        age = (self.registration.ended or self._clock.time()) - self.registration.created
        step = SHORTEST_STEP
        while step * caps.TIMELINE_STEPS < age:
            step *= 2
        if step > self._step:
            self.state.coarsen_timeline(step)
            self._step = step
