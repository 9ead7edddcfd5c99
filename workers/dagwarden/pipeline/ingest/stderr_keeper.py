"""Chooses the failed attempts of one DAG whose stderr is kept, and has a thread read it.

They are each pool's first few, and those that a decision cites. Of the others only the last line is
wanted, and they are read ever more seldom. So the calls to the schedd do not grow with the number
of failures, and a hung file system costs one thread.
"""

from __future__ import annotations

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from math import inf
from pathlib import Path

from dagwarden.clock import Clock, Every
from dagwarden.condor.schedd import Schedd
from dagwarden.errors import CondorError
from dagwarden.model import Attempt, Decision, Outcome, Place, try_id
from dagwarden.patience import in_background
from dagwarden.pipeline.ingest import stderr_reader
from dagwarden.state import stderr_samples
from dagwarden.state.stderr_samples import MOST_PLACES, PER_PLACE, Gap, StderrSample
from dagwarden.store.records import UNKNOWN_POOL, AttemptRecord, Record

READ_AT_ONCE, MOST_WAITING = 60, 600
HOLD_BACK_SECONDS = 10.0  # for which a job's next run waits for its stderr to be read, at most
RENEW_SECONDS = 600.0  # before a place that is blamed again gets new samples
MOST_MISSES = 6  # in one pool, that are made up for with other failures
SHORTEST_PAUSE, PAUSE_PER_LINE, LONGEST_PAUSE = 2.0, 0.03, 30.0  # between the rounds for lines
NO_FAILURES = (Outcome.RUNNING, Outcome.SUCCESS)
MISSES = (Gap.OVERWRITTEN, Gap.NOT_RETURNED)
log = logging.getLogger(__name__)


class StderrKeeper:
    """`others` gives up to so many failures whose last line is wanted."""

    def __init__(
        self,
        folder: Path,
        schedd: Schedd,
        clock: Clock,
        round_due: Every,
        others: Callable[[int], list[Attempt]] = lambda _: [],
    ) -> None:
        self._folder, self._schedd, self._clock = folder, schedd, clock
        self._others, self._others_due = others, -inf
        self._may_have_others, self._lines_read = True, 0
        self._for_lines: list[StderrSample] = []
        self._new: list[StderrSample] = []
        self._kept = stderr_samples.load(folder)
        self._before_restart = {each.attempt.id for each in self._kept}  # may be taken in again
        self._chosen = Counter(each.place for each in self._kept if each.gap not in MISSES)
        self._misses = Counter[Place]()
        self._latest: dict[Place, deque[Attempt]] = {}  # of the failures that were passed over
        self._blamed: dict[Place, float] = {}  # when each last got samples for a decision
        self._waiting: list[StderrSample] = []
        self._reading: list[StderrSample] = []
        self._round: Future[list[StderrSample]] | None = None
        self._round_due = round_due
        self._unread: dict[str, float] = {}
        self._told: dict[str, float] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting or self._round or self._may_have_others)

    def note_failures(self, records: Iterable[Record]) -> None:
        for record in records:
            if type(record) is not AttemptRecord or record.attempt.outcome in NO_FAILURES:
                continue
            self._may_have_others = True
            if record.attempt.outcome is Outcome.FAILURE:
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

    def take_samples(self) -> list[StderrSample]:
        """All that have been read since the last call."""
        new, self._new = self._new, []
        return new

    def advance(self, *, is_last: bool = False) -> dict[str, float] | None:
        """The tries whose jobs should not run again yet, each until when; None if as before."""
        if self._round and self._round.done():
            self._end_round(self._round.result())
        elif not self._round:
            is_due = is_last or self._clock.monotonic() >= self._others_due
            if is_due := is_due and self._may_have_others:
                is_due = self._may_have_others = bool(self._others(1))
            if (self._waiting or is_due) and self._round_due():
                self._begin_round(is_last)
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

    def _begin_round(self, is_last: bool) -> None:
        self._reading = self._waiting[:READ_AT_ONCE]
        del self._waiting[:READ_AT_ONCE]
        chosen, others = {each.attempt.id for each in self._reading}, self._others(READ_AT_ONCE)
        self._for_lines = [StderrSample(a, Place("")) for a in others if a.id not in chosen]
        self._may_have_others = len(others) == READ_AT_ONCE and not is_last
        self._lines_read += len(others)
        pause = min(max(SHORTEST_PAUSE, PAUSE_PER_LINE * self._lines_read), LONGEST_PAUSE)
        self._others_due, self._round = self._clock.monotonic() + pause, in_background(self._read)

    def _read(self) -> list[StderrSample]:
        try:
            new = stderr_reader.filled(self._reading + self._for_lines, self._schedd)
            if chosen := new[: len(self._reading)]:
                self._kept = stderr_samples.save(self._folder, [*self._kept, *chosen])
        except (CondorError, OSError) as error:
            log.warning("Cannot keep the stderr of some failed jobs: %s", error)
            return []
        return new

    def _end_round(self, new: list[StderrSample]) -> None:
        self._new += new
        read = {_name(each) for each in self._kept if each.gap not in MISSES}
        for each in self._reading:
            if not each.is_evidence and _name(each) not in read:
                self._misses[each.place] += 1
                self._choose(each.place)
        self._round, self._reading, self._for_lines = None, [], []
        self._unread = {name: self._unread[name] for name in map(_name, self._waiting)}


def _failures(examples: Sequence[Attempt]) -> list[Attempt]:
    return [each for each in examples if each.outcome is Outcome.FAILURE][:PER_PLACE]


def _name(sample: StderrSample) -> str:
    return try_id(*sample.attempt.id)
