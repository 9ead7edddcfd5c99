"""Keeps one workflow's cases, and has a thread sum them up: there may be 100,000."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from math import inf
from pathlib import Path

from dagwarden.clock import Clock
from dagwarden.condor import dagman_end
from dagwarden.model import Attempt, Decision, Outcome
from dagwarden.patience import in_background
from dagwarden.pipeline.diagnose.cases import Cases
from dagwarden.pipeline.diagnose.verdicts import grouped
from dagwarden.state import quotes
from dagwarden.state.registration import Registration
from dagwarden.state.stderr_samples import StderrSample
from dagwarden.state.stored import Stored
from dagwarden.store.failures import FailureGroup
from dagwarden.store.records import AttemptRecord, Record

FILE = "cases.json"
SHORTEST_PAUSE, PAUSE_PER_SECOND_TAKEN = 1.0, 50
log = logging.getLogger(__name__)


class Casebook:
    def __init__(self, folder: Path, clock: Clock) -> None:
        self._folder, self._clock = folder, clock
        self._file = Stored(folder / FILE, Cases, sync=False)
        self._cases = self._file.load_if_sound() or Cases()
        self._has_news, self._is_outage, self._has_end = bool(self._cases.jobs), False, False
        self._summing: Future[list[FailureGroup]] | None = None
        self._due, self._seconds_taken = -inf, 0.0

    @property
    def is_busy(self) -> bool:
        return self._has_news or self._summing is not None

    def note_records(self, records: Iterable[Record]) -> None:
        for each in records:
            if type(each) is AttemptRecord and each.attempt.outcome is not Outcome.RUNNING:
                self._has_news |= self._cases.take_attempt(each.attempt, each.was)

    def note_decisions(self, decisions: Iterable[Decision], is_outage: bool) -> None:
        before = set(self._cases.blamed), self._is_outage
        self._cases.take_decisions(decisions)
        self._is_outage = is_outage
        self._has_news |= before != (self._cases.blamed, is_outage)

    def note_stderr(self, samples: Iterable[StderrSample]) -> None:
        for each in samples:
            self._cases.take_stderr(each)
            self._has_news = True

    def unread(self, most: int) -> list[Attempt]:
        return self._cases.unread(most)

    def advance(self, run: Registration) -> list[FailureGroup] | None:
        """It never waits. None: the groups are as before."""
        now = self._clock.monotonic()
        if run.ended and not self._has_end:
            self._has_end, self._is_outage = True, False
            self._has_news |= bool(run.exit_code or self._cases.jobs)
        if summing := self._summing:
            if not summing.done():
                return None
            self._summing = None
            self._due = now + max(SHORTEST_PAUSE, PAUSE_PER_SECOND_TAKEN * self._seconds_taken)
            return summing.result()
        if self._has_news and (now >= self._due or self._has_end):
            self._has_news = False
            self._summing = in_background(partial(self._sum_up, self._cases.copy(), run))
        return None

    def close(self) -> None:
        with suppress(OSError):
            self._file.remove()

    def _sum_up(self, cases: Cases, run: Registration) -> list[FailureGroup]:
        began = time.thread_time()
        if run.ended and not run.plain:
            cases.take_failed_nodes(dagman_end.failed_nodes(run.dag, run.cluster) or {})
        groups, lines = grouped(cases, self._is_outage)
        try:
            quotes.save(self._folder, lines)
            self._file.save(cases)
        except OSError as error:
            log.warning("%s: its failures will not be quoted: %s", run.dag, error)
        self._seconds_taken = time.thread_time() - began
        return groups
