"""One DAG in the sentry's care, from its first event to its summary."""

from __future__ import annotations

import time
from concurrent.futures import Executor
from pathlib import Path

from dagwarden.condor.fleet import LiveFleet
from dagwarden.condor.log.legibility import Fact, condor_version
from dagwarden.registry import Registration
from dagwarden.service.court import Court
from dagwarden.service.follower import Follower
from dagwarden.service.keepsakes import Keepsakes
from dagwarden.service.pacing import Every
from dagwarden.store import caps
from dagwarden.store.board import Board
from dagwarden.store.inbox import Inbox
from dagwarden.store.ledger import Ledger

SHORTEST_STEP = 2
LINGER_SECONDS = 3.0  # after a DAG's end, for its last records
LINGER_SECONDS_FOR_HOOKS = 120.0  # at most
SEND_AT_ONCE = 1000
RIPENING_SECONDS = 3.0  # after an event, a verdict may come of jobs elsewhere just running on
ALARM_SECONDS = 1.5
LATE_SECONDS = 5.0  # between the verdicts of a DAG whose log grows faster than we read


class Case:
    """After any error its memory may be ahead of Redis. Drop it then, and open it again."""

    def __init__(
        self,
        registration: Registration,
        folder: Path,
        ledger: Ledger,
        inbox: Inbox,
        board: Board,
        fleet: LiveFleet,
        lookups: Executor,
    ) -> None:
        self.registration = registration
        self.ledger = ledger
        self._folder = folder
        self._inbox = inbox
        self._board = board
        keepsakes = Keepsakes(registration, folder)
        self._follower = Follower(registration, ledger, lookups)
        self._court = Court(registration, ledger, self._follower, keepsakes, fleet)
        self._decide_soon, self._decide_anyway = Every(0.08), Every(1.0)
        self._tidy = Every(30.0)
        self._heard = self._decided = time.monotonic()
        self._step = 0
        self._read_error: str | None = None
        self._missing: list[Fact] | None = None
        self._over_since: float | None = None
        self._was_all_counted = self._has_caught_up = self._has_heard = False
        self.has_verdict = False  # that the pusher has not been woken for
        self.has_journal = True
        self._coarsen_timeline(time.time())
        if ledger.standing is None:  # a new DAG, or Redis has lost this one
            kept = keepsakes.kept()
            for first in range(0, len(kept), SEND_AT_ONCE):
                inbox.send(*kept[first : first + SEND_AT_ONCE])

    @property
    def is_behind(self) -> bool:
        return self._follower.is_behind

    @property
    def is_alarmed(self) -> bool:
        """Whether a new pool has just failed. If it is a hole, each moment costs attempts."""
        return time.monotonic() - self._court.alarmed < ALARM_SECONDS

    def read(self, now: float) -> bool:
        """True if there is more to do at once."""
        sent = self._follower.read(now)
        if self._follower.error != self._read_error:
            self._read_error = self._follower.error
            self._board.note(self.registration.key, read_error=self._read_error)
        if (missing := self._follower.missing_facts()) != self._missing:
            self._missing = missing
            version = condor_version(self.registration.environment) if missing else ""
            self._board.note(self.registration.key, missing=",".join(missing or ()), condor=version)
        return sent or self.is_behind

    def judge(self, now: float, is_counting_late: bool) -> bool:
        """True if there is more to do at once."""
        if self.has_journal:
            self.has_journal, self._has_heard = self._court.hear(), True
            self._has_caught_up |= self._was_all_counted and not self.has_journal
        # A verdict on the first half of an old log would be one on the past.
        if not self._has_caught_up:
            self._was_all_counted = self._was_all_counted or self._is_all_counted()
            self.has_journal |= self._was_all_counted
            return self.has_journal
        # A job whose failure we have not heard of yet would pass for one that is running well.
        if is_counting_late or (self.is_behind and time.monotonic() - self._decided < LATE_SECONDS):
            return self.has_journal
        thorough = self._decide_anyway()
        if self._has_heard:
            self._heard = time.monotonic()
        is_ripening = time.monotonic() - self._heard < RIPENING_SECONDS
        if thorough or self.is_alarmed or (is_ripening and self._decide_soon()):
            self._has_heard, self._decided = False, time.monotonic()
            self.has_verdict |= self._court.decide(now, thorough)
        if self._tidy():
            self._coarsen_timeline(now)
            if self._court.detours:
                self._court.detours.remove_lapsed(now)
        return self.has_journal

    def take_arrivals(self) -> bool:
        """Whether jobs have been submitted that may need an edit."""
        arrived, self._follower.has_arrivals = self._follower.has_arrivals, False
        return arrived and (not self.registration.guard or bool(self._court.standing.restrictions))

    def is_finished(self) -> bool:
        """Whether the DAG has ended and nothing of it is still on its way."""
        if self.registration.ended is None:
            return False
        self._over_since = self._over_since or time.monotonic()
        linger = LINGER_SECONDS_FOR_HOOKS if self._has_hook_calls() else LINGER_SECONDS
        waited = time.monotonic() - self._over_since > linger
        return waited and not (self.has_journal or self._has_heard) and self._is_all_counted()

    def close(self, keep_seconds: float) -> None:
        self._court.adjourn(succeeded=self.registration.exit_code == 0)
        self.ledger.close(keep_seconds)

    def _has_hook_calls(self) -> bool:
        if not self.registration.settings.hooks:
            return False
        return bool(self._board.waiting_calls(1)) or any(self._folder.glob("calls/*.json"))

    def _is_all_counted(self) -> bool:
        return not self.is_behind and self._inbox.has_counted(self.ledger.last_sent)

    def _coarsen_timeline(self, now: float) -> None:
        step = SHORTEST_STEP
        while (
            step * caps.TIMELINE_STEPS
            < (self.registration.ended or now) - self.registration.created
        ):
            step *= 2
        if step > self._step:
            self.ledger.coarsen_timeline(step)
            self._step = step
