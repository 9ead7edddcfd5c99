"""Chooses the failed attempts of one DAG whose stderr is kept, and has a thread read it.

They are each pool's first few, and those that a decision cites. So the calls to the schedd do not
grow with the number of failures, and a hung file system costs one thread.
"""

from __future__ import annotations

import logging
import threading
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from math import inf
from pathlib import Path

from dagwarden.clock import Clock, Every
from dagwarden.condor.schedd import Schedd
from dagwarden.errors import CondorError
from dagwarden.model import Attempt, Decision, Outcome, Place, try_id
from dagwarden.pipeline.ingest import stderr_reader
from dagwarden.state import stderr_samples
from dagwarden.state.stderr_samples import MOST_PLACES, PER_PLACE, Gap, StderrSample
from dagwarden.store.records import UNKNOWN_POOL, AttemptRecord, Record

READ_AT_ONCE, MOST_WAITING = 60, 600
HOLD_BACK_SECONDS = 10.0  # for which a job's next run waits for its stderr to be read, at most
RENEW_SECONDS = 600.0  # before a place that is blamed again gets new samples
MOST_MISSES = 6  # in one pool, that are made up for with other failures
MISSES = (Gap.OVERWRITTEN, Gap.NOT_RETURNED)
log = logging.getLogger(__name__)


class StderrKeeper:
    def __init__(self, folder: Path, schedd: Schedd, clock: Clock, round_due: Every) -> None:
        self._folder, self._schedd, self._clock = folder, schedd, clock
        self._kept = stderr_samples.load(folder)
        self._before_restart = {each.attempt.id for each in self._kept}  # may be taken in again
        self._chosen = Counter(each.place for each in self._kept if each.gap not in MISSES)
        self._misses = Counter[Place]()
        self._latest: dict[Place, deque[Attempt]] = {}  # of the failures that were passed over
        self._blamed: dict[Place, float] = {}  # when each last got samples for a decision
        self._waiting: list[StderrSample] = []
        self._reading: list[StderrSample] = []
        self._thread = threading.Thread()
        self._round_due = round_due
        self._unread: dict[str, float] = {}
        self._told: dict[str, float] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting or self._reading)

    def note_failures(self, records: Iterable[Record]) -> None:
        for record in records:
            if type(record) is AttemptRecord and record.attempt.outcome is Outcome.FAILURE:
                place = Place(record.attempt.pool or UNKNOWN_POOL)
                if place not in self._latest and len(self._latest) < MOST_PLACES:
                    self._latest[place] = deque(maxlen=PER_PLACE)
                if place in self._latest and record.attempt.id not in self._before_restart:
                    self._latest[place].append(record.attempt)
                    self._choose(place)

    def note_decisions(self, decisions: Iterable[Decision]) -> None:
        now = self._clock.monotonic()
        for decision in decisions:
            place, cited = decision.place, _failures(decision.examples)
            if cited and now - self._blamed.get(place, -inf) > RENEW_SECONDS:
                self._blamed = {p: t for p, t in self._blamed.items() if now - t <= RENEW_SECONDS}
                self._blamed[place] = now
                for attempt in cited:
                    self._want(StderrSample(attempt, place, is_evidence=True))

    def advance(self) -> dict[str, float] | None:
        """The tries whose jobs should not run again yet, each until when; None if as before."""
        if self._reading and not self._thread.is_alive():
            self._end_round()
        if self._waiting and not self._reading and self._round_due():
            self._reading = self._waiting[:READ_AT_ONCE]
            del self._waiting[:READ_AT_ONCE]
            self._thread = threading.Thread(target=self._read, daemon=True)
            self._thread.start()
        if self._unread == self._told:
            return None
        self._told = dict(self._unread)
        return self._told

    def _choose(self, place: Place) -> None:
        allowed = PER_PLACE + min(self._misses[place], MOST_MISSES)
        while self._latest[place] and self._chosen[place] < allowed:
            self._chosen[place] += 1
            self._want(StderrSample(self._latest[place].pop(), place))

    def _want(self, sample: StderrSample) -> None:
        if len(self._waiting) < MOST_WAITING:
            self._waiting.append(sample)
            self._unread.setdefault(_name(sample), self._clock.time() + HOLD_BACK_SECONDS)

    def _read(self) -> None:
        try:
            new = stderr_reader.filled(self._reading, self._schedd)
            self._kept = stderr_samples.save(self._folder, [*self._kept, *new])
        except (CondorError, OSError) as error:
            log.warning("Cannot keep the stderr of some failed jobs: %s", error)

    def _end_round(self) -> None:
        read = {_name(each) for each in self._kept if each.gap not in MISSES}
        for each in self._reading:
            if not each.is_evidence and _name(each) not in read:
                self._misses[each.place] += 1
                self._choose(each.place)
        self._reading = []
        self._unread = {name: self._unread[name] for name in map(_name, self._waiting)}


def _failures(examples: Sequence[Attempt]) -> list[Attempt]:
    return [each for each in examples if each.outcome is Outcome.FAILURE][:PER_PLACE]


def _name(sample: StderrSample) -> str:
    return try_id(*sample.attempt.id)
