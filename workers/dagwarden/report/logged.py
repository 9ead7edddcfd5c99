"""What a DAG's own files tell, read from their start: its failed nodes, and its counts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path

from dagwarden.clock import Clock
from dagwarden.condor import dagman, dagman_end
from dagwarden.condor.log import tail
from dagwarden.condor.log.attempts import News
from dagwarden.condor.log.events import Event, Kind
from dagwarden.condor.log.locator import Locator
from dagwarden.model import Amendment, Attempt
from dagwarden.report.account import FailedNode
from dagwarden.report.failed_nodes import FailedNodes
from dagwarden.report.job_runs import JobRuns
from dagwarden.state.registration import Registration
from dagwarden.store import caps, counters, queue
from dagwarden.store.readings import Summary
from dagwarden.store.records import VERSION, AttemptRecord

MOST_LOOKUPS = 10  # each may read HTCondor's whole history


class Logged:
    """It holds a chunk of a log at a time, the jobs in the queue then, and the jobs that failed."""

    def __init__(self, registration: Registration, clock: Clock) -> None:
        self.failed_nodes: list[FailedNode] = []
        self.has_events, self.runs = False, JobRuns()
        self.summary = Summary()  # what Redis would hold, but for decisions and refunds
        self._registration, self._now = registration, clock.time()
        self._locator = Locator(
            registration.environment, registration.naming, clock, watched=registration.is_attached
        )
        self._tracker = registration.tracker(self._locator)
        self._lookups = 0
        age = (registration.ended or self._now) - registration.created
        self._step = max(int(age // caps.TIMELINE_STEPS) + 1, 2)
        listed = dagman_end.failed_nodes(registration.dag, registration.cluster)
        logs = dict(registration.logs())
        for scope in logs or [""]:  # DAGMan's list outlasts the log
            failed = FailedNodes(scope, registration.plain and registration.removed)
            for event in self._events(logs[scope]) if logs else ():
                self._tracker.feed(event, scope)
                failed.feed(event, self._take_news())
            self.failed_nodes += failed.all(None if scope else listed)
        self._tracker.settle(inf)
        self._take_news()
        self._sum_up()

    def _sum_up(self) -> None:
        self._tracker.take_changes()
        self.summary.queue = queue.changes(self._tracker.counts.take_groups(), {})
        self.summary.info["step"] = str(self._step)
        if self.has_events and not self._registration.plain:
            output = dagman.end_of_output(Path(f"{self._registration.dag}.dagman.out"))
            nodes = dagman.progress_in_output(output)
            self.summary.info |= {f"nodes_{name}": str(number) for name, number in nodes.items()}

    def _events(self, path: Path) -> Iterator[Event]:
        cursor, has_more = tail.Cursor(), True
        with suppress(OSError):  # the rest of the account still stands
            while has_more:
                reading = tail.read(path, cursor, self._now)
                cursor, has_more = reading.cursor, reading.more
                self.has_events |= bool(reading.events)
                self._place_failures(reading.events)
                yield from reading.events
                self._tracker.take_changes()

    def _place_failures(self, events: Sequence[Event]) -> None:
        """A job that began before `watch` has no pool in the log."""
        failed = {(e.cluster, e.proc) for e in events if e.kind == Kind.TERMINATED and e.code}
        theirs = [each for each in events if (each.cluster, each.proc) in failed]
        question = self._locator.question(theirs, self._tracker.unplaced_slot)
        if question and self._lookups < MOST_LOOKUPS:
            self._lookups += 1
            self._locator.learn(question, self._locator.look_up(question))

    def _take_news(self) -> list[News]:
        news = self._tracker.take_news()
        for each in news:
            if isinstance(each, Amendment):
                self._count(each.after, each.before)
            elif isinstance(each, Attempt):
                self._count(each, None)
        return news

    def _count(self, attempt: Attempt, was: Attempt | None) -> None:
        self.runs.add(attempt, was)
        for each in counters.increments(AttemptRecord(VERSION, "", attempt, was)):
            self.summary.add(each, int(attempt.ended - attempt.ended % self._step))
