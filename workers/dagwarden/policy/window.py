"""What has lately happened on one pool or host."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from msgspec import Struct, field

from dagwarden.model import Attempt, Outcome
from dagwarden.policy.tables import Starts
from dagwarden.policy.tuning import WINDOW

# Much quicker to look up than on the enum. The only neutral results kept are evictions.
SUCCESS, FAILURE, EVICTION = Outcome.SUCCESS, Outcome.FAILURE, Outcome.NEUTRAL


def duration(attempt: Attempt) -> float:
    return max(0.0, attempt.ended - attempt.started)


class Window(Struct, array_like=True):
    results: deque[Attempt] = field(default_factory=lambda: deque(maxlen=WINDOW))  # oldest first
    running: Starts = field(default_factory=Starts)  # kept for pools only
    counts_from: float = 0.0  # attempts that began earlier belong to an earlier state
    has_succeeded: bool = False
    failing_since: float | None = None  # when the first failure since a success began
    hosts: list[str] = field(default_factory=list)  # the first few seen
    is_needed: bool = False  # jobs came in spite of a pause, so they have nowhere else to go

    def keep(self, results: Iterable[Attempt]) -> None:
        self.results = deque(results, maxlen=self.results.maxlen)

    def add(self, result: Attempt) -> None:
        if result.outcome is EVICTION:
            # To clear out a pool is one act of preemption, however many jobs it hits.
            if any(result.started < each.ended for each in self.latest(EVICTION)):
                return
        elif result.outcome is FAILURE:
            self.failing_since = self.failing_since or result.started
        elif self.failing_since and result.started >= self.failing_since:
            self.failing_since = None
        self.results.append(result)

    def latest(self, outcome: Outcome) -> list[Attempt]:
        """Newest first."""
        return [result for result in reversed(self.results) if result.outcome is outcome]

    def without(self, host: str) -> Window:
        running = Starts((key, run) for key, run in self.running.items() if run.host != host)
        return Window(deque((a for a in self.results if a.host != host), WINDOW), running)

    @property
    def is_full(self) -> bool:
        return len(self.results) == self.results.maxlen

    def step_back(self, now: float, seconds: float) -> None:
        def moved(time: float) -> float:
            return time - seconds if time > now else time

        self.keep(a._replace(started=moved(a.started), ended=moved(a.ended)) for a in self.results)
        for key, attempt in self.running.items():
            self.running[key] = attempt._replace(started=moved(attempt.started))
        self.counts_from = moved(self.counts_from)
        self.failing_since = self.failing_since and moved(self.failing_since)
