"""What has lately happened on one pool or host."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from dagwarden.model import Attempt, Ending, Outcome

WINDOW = 32  # results kept for each place
SPELL_GAP = 10.0  # seconds between a failure and the start of the next

AttemptId = tuple[int, int, int]


@dataclass(slots=True)
class Record:
    """One place's latest successes and failures, oldest first."""

    results: deque[Attempt] = field(default_factory=lambda: deque(maxlen=WINDOW))
    running: dict[AttemptId, Attempt] = field(default_factory=dict)  # kept for pools only
    counts_from: float = 0.0  # attempts that began earlier belong to an earlier verdict
    has_succeeded: bool = False
    failing_since: float | None = None  # the start of its present spell of failures
    hosts: list[str] = field(default_factory=list)  # the first few seen

    def dump(self) -> list[Any]:
        results = list(map(list, self.results))
        starts = [list(attempt[:8]) for attempt in self.running.values()]
        marks = self.counts_from, self.has_succeeded, self.failing_since
        return [results, starts, *marks, list(self.hosts)]

    @classmethod
    def load(cls, row: list[Any], window: int) -> Record:
        results = deque(map(Attempt.from_fields, row[0]), maxlen=window)
        running = {attempt.id: attempt for attempt in (Attempt(*start) for start in row[1])}
        return cls(results, running, row[2], row[3], row[4], list(row[5]))

    def keep(self, results: Iterable[Attempt]) -> None:
        self.results = deque(results, maxlen=self.results.maxlen)

    def add(self, result: Attempt, is_retry: bool = False) -> None:
        if result.outcome is Outcome.FAILURE:
            previous = self.latest_failure()
            is_new_spell = previous is None or result.started - previous.ended > SPELL_GAP
            if is_new_spell and is_retry and previous:  # DAGMan sends its retries in waves
                is_new_spell = self.has_lately_succeeded()
            if is_new_spell or not self.failing_since:
                self.failing_since = result.started
        elif self.failing_since and result.started >= self.failing_since:
            self.failing_since = None
        self.results.append(result)

    def step_back(self, now: float, seconds: float) -> None:
        def moved(time: float) -> float:
            return time - seconds if time > now else time

        self.keep(a._replace(started=moved(a.started), ended=moved(a.ended)) for a in self.results)
        self.running = {
            key: a._replace(started=moved(a.started)) for key, a in self.running.items()
        }
        self.counts_from = moved(self.counts_from)
        self.failing_since = self.failing_since and moved(self.failing_since)

    def failures(self) -> list[Attempt]:
        """Newest first."""
        failure = Outcome.FAILURE
        return [result for result in reversed(self.results) if result.outcome is failure]

    def latest_failure(self) -> Attempt | None:
        return next((a for a in reversed(self.results) if a.outcome is Outcome.FAILURE), None)

    def has_recovered_from(self, failure: Attempt) -> bool:
        """Whether its last two results are successes that began after that failure."""
        latest = list(islice(reversed(self.results), 2))
        # A success that a POST script has yet to see proves nothing against one that it failed.
        return failure.ending is not Ending.POST and all(
            result.outcome is Outcome.SUCCESS and result.started >= failure.ended
            for result in latest
        )

    def spell(self) -> list[Attempt]:
        """The failures of its present spell, newest first."""
        since = self.failing_since
        return [failure for failure in self.failures() if failure.started >= since] if since else []

    def has_forgotten_before(self, result: Attempt) -> bool:
        """Whether the results just before this one have made room for later ones."""
        return len(self.results) == self.results.maxlen and result is self.results[0]

    def has_survivor(self, begun_from: float, begun_by: float) -> bool:
        """Whether a job that began between these times still runs."""
        for attempt in reversed(self.running.values()):
            if attempt.started <= begun_by:
                return attempt.started >= begun_from
        return False

    def has_lately_succeeded(self, kind: str | None = None) -> bool:
        for result in islice(reversed(self.results), 3):
            if result.outcome is Outcome.SUCCESS and kind in (None, result.kind):
                return True
        return False
