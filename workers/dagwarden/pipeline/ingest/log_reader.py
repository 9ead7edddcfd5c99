"""Follows one DAG's logs, and turns what is new in them into records."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from math import inf
from pathlib import Path

from dagwarden.clock import Clock, Every
from dagwarden.condor.log import tail
from dagwarden.condor.log.attempts import Where
from dagwarden.condor.log.cluster_progress import ClusterProgress
from dagwarden.condor.log.completions import Completions, Try
from dagwarden.condor.log.events import Event
from dagwarden.condor.log.legibility import Fact, condor_version
from dagwarden.condor.log.locator import Locator, Question
from dagwarden.dag.guard import service_nodes
from dagwarden.model import Outcome
from dagwarden.patience import patiently
from dagwarden.pipeline.ingest.idle_watch import IdleWatch
from dagwarden.state.registration import Registration
from dagwarden.store import queue, records
from dagwarden.store.dag_state import Progress

LOGS_POLLED_QUICKLY = 50  # of a DAG with many sub-DAGs, those that were written last
LOGS_AT_ONCE = 50
IDLE_LINGER_SECONDS = 2.0  # the policy hears of a job's start only once that has been counted


@dataclass
class Log:
    scope: str
    path: Path
    cursor: tail.Cursor
    read_to_end_at: tuple[int, int, int] | None = None  # the file's stamp then
    changed: float = 0.0
    services: frozenset[str] | None = None  # read once its DAGMan has logged something


@dataclass(frozen=True)
class Lookup:
    """A reading that waits for the pools of some of its slots."""

    log: Log
    reading: tail.Reading
    question: Question
    answers: Future[dict[str, Where]]


class LogReader:
    """`cursors` and `jobs` are where an earlier reader's progress left them."""

    def __init__(
        self,
        registration: Registration,
        cursors: Mapping[str, str],
        jobs: Mapping[str, str],
        lookups: Executor,
        clock: Clock,
        idle_watch: IdleWatch | None = None,
    ) -> None:
        self.is_behind, self.is_hung = True, False
        self._registration = registration
        self._cursors = dict(cursors)
        self._lookups, self._clock, self._idle_watch = lookups, clock, idle_watch
        self._locator = Locator(
            registration.environment, registration.naming, clock, watched=registration.is_attached
        )
        self._tracker = registration.tracker(self._locator, jobs)
        self.counts, self.unmatched = self._tracker.counts, list[queue.JobGroup]()
        self._cluster = ClusterProgress(jobs)
        self._completions = Completions(registration.key, jobs)
        self._completed: list[str] = []
        self._logs: dict[str, Log] = {}
        self._quick: list[Log] = []
        self._list_logs = Every(clock, 1.0)
        self._fetched: deque[tuple[Log, tail.Reading]] = deque()
        self._has_more = True  # than was fetched
        self._lookup: Lookup | None = None
        self._early_results: dict[int, int] = {}
        self._moved: dict[str, str] = {}
        self._error, self._noted = "", dict[str, str]()
        self._noted_progress: dict[str, str] = {}
        self._last_idle = -inf

    @property
    def has_idle_jobs(self) -> bool:
        """Whether some job waits for its first run."""
        is_recent = self._clock.monotonic() - self._last_idle < IDLE_LINGER_SECONDS
        return is_recent or self._tracker.has_idle_jobs

    @property
    def has_open_jobs(self) -> bool:
        return bool(self._tracker.jobs)

    def read(self) -> None:
        """Take one chunk from each log that has grown."""
        now = self._clock.time()
        if self._lookup is None:
            self._read_logs(now)
        elif self._lookup.answers.done():
            lookup, self._lookup = self._lookup, None
            self._locator.learn(lookup.question, lookup.answers.result())
            self._feed(lookup.log, lookup.reading)
        if not self.is_behind:
            self._tracker.settle(now)
            for cluster, result in self._early_results.items():
                self._tracker.exits.overrule(cluster, result)
            self._early_results.clear()
            if self._idle_watch and not self.is_hung:
                self.unmatched = self._idle_watch.advance(self._tracker)

    def amend(self, record: records.Completion | records.Reclassification) -> None:
        """Take a POST script's or a hook's word on a job. The amended attempt is counted anew."""
        if isinstance(record, records.Reclassification):
            self._tracker.exits.reclassify(record.cluster, Outcome(record.outcome))
        elif not self._tracker.exits.overrule(record.cluster, record.result):
            self._early_results[record.cluster] = record.result  # we have yet to read of its end

    def take_progress(self) -> Progress:
        tracker, key = self._tracker, self._registration.key
        texts = [records.from_log(key, news) for news in tracker.take_news()]
        texts, self._completed = texts + self._completed, []
        moved, self._moved = self._moved, {}
        changes = tracker.take_changes() | self._completions.tries.take_changes()
        changes |= self._cluster.take_changes()
        counts = queue.changes(tracker.counts.take_groups(), tracker.counts.take_kinds())
        return Progress(texts, moved, changes, tracker.take_arrivals(), counts)

    def take_notes(self) -> dict[str, str]:
        """What `status` should say of the logs, if that has changed."""
        return self._take_troubles() | self._take_progress_notes()

    def _take_progress_notes(self) -> dict[str, str]:
        if not self._registration.plain:
            return {}
        ends, queued = self._cluster.ends, len(self._tracker.jobs)
        seen = ends.done + ends.failed + ends.removed + queued
        numbers = {
            "nodes_total": max(self._registration.size, seen),
            "nodes_queued": queued,
            "nodes_done": ends.done,
            "nodes_failed": ends.failed,
            "nodes_removed": ends.removed,
            "held": int(0 < queued == self._tracker.counts.in_state("held")),
            "last_end": ends.last,
            "by_condor_rm": int(ends.by_condor_rm),
            "read_to": sum(log.cursor.offset for log in self._logs.values()),
        }
        before, self._noted_progress = self._noted_progress, {n: str(v) for n, v in numbers.items()}
        return {} if self._noted_progress == before else self._noted_progress

    def _take_troubles(self) -> dict[str, str]:
        notes = {"read_error": self._error, queue.UNMATCHED: records.encode(self.unmatched)}
        if (missing := self._tracker.legibility.missing()) is not None:
            notes["missing"] = ",".join(missing)
        if notes == self._noted:
            return {}
        self._noted = notes
        return (
            notes | {"condor": condor_version(self._registration.environment)} if missing else notes
        )

    def _read_logs(self, now: float) -> None:
        if not self._fetched:
            self._fetch(now)
        while self._fetched and not self._lookup:
            log, reading = self._fetched.popleft()
            if question := self._locator.question(reading.events, self._tracker.unplaced_slot):
                answers = self._lookups.submit(self._locator.look_up, question)
                self._lookup = Lookup(log, reading, question, answers)
            else:
                self._feed(log, reading)
        self.is_behind = self._has_more or bool(self._lookup)

    def _fetch(self, now: float) -> None:
        self.is_hung = False
        try:
            self._fetched, self._has_more, self._error = patiently(self, lambda: self._chunks(now))
        except BlockingIOError:
            self._has_more = True
        except TimeoutError as error:  # overrides and expiries go on without it
            self._has_more, self.is_hung = False, True
            self._error = f"{self._registration.dag}: {error.strerror}."

    def _chunks(self, now: float) -> tuple[deque[tuple[Log, tail.Reading]], bool, str]:
        """All that touches the workflow's files. Also whether more waits, and what went wrong."""
        chunks, problem = deque[tuple[Log, tail.Reading]](), ""
        for log in self._all_logs() if self._list_logs() or self.is_behind else self._quick:
            try:
                if reading := self._read_log(log, now):
                    chunks.append((log, reading))
            except OSError as error:
                problem = f"{log.path}: cannot read it ({error.strerror})."
            if len(chunks) == LOGS_AT_ONCE:
                return chunks, True, problem
        return chunks, any(reading.more for _, reading in chunks), problem

    def _all_logs(self) -> list[Log]:
        found = {}
        for scope, path in self._registration.logs():
            stored = self._cursors.get(scope)
            found[scope] = self._logs.get(scope) or Log(scope, path, tail.Cursor.from_json(stored))
            found[scope].path = path
        self._logs, logs = found, list(found.values())
        self._quick = sorted(logs, key=lambda log: -log.changed)[:LOGS_POLLED_QUICKLY]
        return logs

    def _read_log(self, log: Log, now: float) -> tail.Reading | None:
        stamp = tail.stamp(log.path)
        if stamp is None or stamp == log.read_to_end_at:
            return None
        reading = tail.read(log.path, log.cursor, now)
        log.read_to_end_at, log.changed = None if reading.more else stamp, self._clock.monotonic()
        if log.services is None and reading.events and self._registration.guard:
            log.services = service_nodes(self._registration.guard, log.scope)
        return reading

    def _feed(self, log: Log, reading: tail.Reading) -> None:
        if reading.events or reading.is_foreign:
            self._tracker.legibility.note(Fact.EVENT, reading.events)
        now = self._clock.monotonic()
        for event in reading.events:
            if self._tracker.has_idle_jobs:
                self._last_idle = now
            if ended := self._take_in(event, log):
                self._completed.append(records.encode(self._completion(ended, event)))
        if reading.cursor != log.cursor:
            log.cursor = reading.cursor
            self._moved[log.scope] = self._cursors[log.scope] = log.cursor.to_json()

    def _take_in(self, event: Event, log: Log) -> Try | None:
        """Returns the try that this event ends. Of a plain cluster, each job is one."""
        job, tracker = (event.cluster, event.proc), self._tracker
        before = tracker.jobs.get(job)
        tracker.feed(event, log.scope, log.services or ())
        if not self._registration.plain:
            return self._completions.feed(event, log.scope)
        return self._cluster.end(event, before) if before and job not in tracker.jobs else None

    def _completion(self, ended: Try, event: Event) -> records.Completion:
        return records.Completion(
            v=records.VERSION,
            dag=self._registration.key,
            id=f"c{ended.node if self._registration.plain else event.cluster}",
            time=event.time,
            node=ended.node,
            cluster=event.cluster,
            proc=ended.proc,
            retry=ended.retry,
            job_result=ended.job_result,
            result=ended.result,
        )
