"""What has lately happened on one pool or host."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from itertools import islice

from msgspec import Struct, field

from dagwarden.model import Attempt, Ending, Outcome
from dagwarden.policy.tables import Starts

WINDOW_SIZE = 32  # results kept for each place
SPELL_GAP = 10.0  # seconds between a failure and the start of the next
SUCCESS, FAILURE = Outcome.SUCCESS, Outcome.FAILURE  # much quicker to look up than on the enum


class Window(Struct, array_like=True):
    """One place's latest successes and failures, oldest first."""

    results: deque[Attempt] = field(default_factory=lambda: deque(maxlen=WINDOW_SIZE))
    running: Starts = field(default_factory=Starts)  # kept for pools only
    counts_from: float = 0.0  # attempts that began earlier belong to an earlier state
    has_succeeded: bool = False
    failing_since: float | None = None  # the start of its present spell of failures
    hosts: list[str] = field(default_factory=list)  # the first few seen

    def keep(self, results: Iterable[Attempt]) -> None:
        self.results = deque(results, maxlen=self.results.maxlen)

    def add(self, result: Attempt, is_retry: bool = False) -> None:
        if result.outcome is FAILURE:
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
        for key, attempt in self.running.items():
            self.running[key] = attempt._replace(started=moved(attempt.started))
        self.counts_from = moved(self.counts_from)
        self.failing_since = self.failing_since and moved(self.failing_since)

    def failures(self) -> list[Attempt]:
        """Newest first."""
        return [result for result in reversed(self.results) if result.outcome is FAILURE]

    def latest_failure(self) -> Attempt | None:
        return next((each for each in reversed(self.results) if each.outcome is FAILURE), None)

    def has_recovered_from(self, failure: Attempt) -> bool:
        """Whether its last two results are successes that began after that failure."""
        latest = list(islice(reversed(self.results), 2))
        # A success that a POST script has yet to see proves nothing against one that it failed.
        return failure.ending is not Ending.POST and all(
            result.outcome is SUCCESS and result.started >= failure.ended for result in latest
        )

    def in_spell(self, failures: Iterable[Attempt]) -> list[Attempt]:
        """Those that belong to its present spell."""
        since = self.failing_since
        return [failure for failure in failures if failure.started >= since] if since else []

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
            if result.outcome is SUCCESS and kind in (None, result.kind):
                return True
        return False
