"""Follows one DAG's logs, and sends their attempts to be counted."""

from __future__ import annotations

import time
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path

from dagwarden.condor.expressions import Naming
from dagwarden.condor.log import tail
from dagwarden.condor.log.attempts import Tracker, Where
from dagwarden.condor.log.legibility import Fact
from dagwarden.condor.log.locator import Locator, Question
from dagwarden.dag.guard import key_of, node_logs, service_nodes
from dagwarden.model import Outcome
from dagwarden.registry import Registration
from dagwarden.service.pacing import Every
from dagwarden.store import records
from dagwarden.store.ledger import Ledger

LOGS_POLLED_QUICKLY = 50  # of a DAG with many sub-DAGs, those that were written last


def naming_of(registration: Registration) -> Naming:
    return Naming(registration.pool_attribute, registration.settings.host_attribute)


def owns_guard(registration: Registration) -> bool:
    """False once a later run of the DAG has taken over its guard folder and its logs."""
    return registration.guard is not None and key_of(registration.guard) == registration.key


def logs_of(registration: Registration) -> list[tuple[str, Path]]:
    if registration.guard is None:
        return [("", registration.log)] if registration.log else []
    return node_logs(registration.guard) if owns_guard(registration) else []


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


class Follower:
    def __init__(self, registration: Registration, ledger: Ledger, lookups: Executor) -> None:
        self._registration = registration
        self._ledger = ledger
        self._lookups = lookups
        self._locator = Locator(registration.environment, naming_of(registration))
        self._tracker = Tracker(
            registration.settings,
            self._locator,
            ledger.jobs,
            key=registration.key if registration.guard else "",
            after_cluster=registration.cluster or 0,
            keep_exits=bool(registration.settings.hooks),
        )
        ledger.jobs = {}
        self._logs: dict[str, Log] = {}
        self._quick: list[Log] = []
        self._list_logs = Every(1.0)
        self._lookup: Lookup | None = None
        self._early_results: dict[int, int] = {}
        self._moved: dict[str, str] = {}
        self.is_behind = True
        self.has_arrivals = False
        self.error = ""

    def read(self, now: float) -> bool:
        """Take one chunk from each log that has grown. True if anything was sent."""
        if self._lookup is None:
            self._read_logs(now)
        elif self._lookup.answers.done():
            lookup, self._lookup = self._lookup, None
            self._locator.learn(lookup.question, lookup.answers.result())
            self._feed(lookup.log, lookup.reading)
        if not self.is_behind:
            self._tracker.settle(now)
            for cluster, result in self._early_results.items():
                self._tracker.overrule(cluster, result)
            self._early_results.clear()
        return self.send()

    def missing_facts(self) -> list[Fact] | None:
        return self._tracker.legibility.missing()

    def take_result(self, cluster: int, result: int) -> None:
        """A POST script overruled its job. It can tell us before we have read of the job's end."""
        if not self._tracker.overrule(cluster, result):
            self._early_results[cluster] = result

    def reclassify(self, cluster: int, outcome: Outcome) -> None:
        self._tracker.reclassify(cluster, outcome)

    def send(self) -> bool:
        tracker, key = self._tracker, self._registration.key
        texts = [records.from_log(key, news) for news in tracker.take_news()]
        jobs, arrivals = tracker.take_changes(), tracker.take_arrivals()
        if texts or jobs or self._moved:
            self._ledger.advance(texts, self._moved, jobs, arrivals)
            self._moved = {}
        self.has_arrivals |= bool(arrivals)
        return bool(texts)

    def _read_logs(self, now: float) -> None:
        logs = self._all_logs() if self._list_logs() or self.is_behind else self._quick
        self.is_behind, self.error = False, ""
        for log in logs:
            try:
                self._read_log(log, now)
            except OSError as error:
                self.error = f"{log.path}: cannot read it ({error.strerror})."
            if self._lookup:
                self.is_behind = True
                return

    def _all_logs(self) -> list[Log]:
        known, self._logs = self._logs, {}
        for scope, path in logs_of(self._registration):
            stored = self._ledger.cursors.get(scope)
            self._logs[scope] = known.get(scope) or Log(scope, path, tail.Cursor.from_json(stored))
            self._logs[scope].path = path
        logs = list(self._logs.values())
        self._quick = sorted(logs, key=lambda log: -log.changed)[:LOGS_POLLED_QUICKLY]
        return logs

    def _read_log(self, log: Log, now: float) -> None:
        stamp = tail.stamp(log.path)
        if stamp is None or stamp == log.read_to_end_at:
            return
        reading = tail.read(log.path, log.cursor, now)
        log.read_to_end_at, log.changed = None if reading.more else stamp, time.monotonic()
        self.is_behind |= reading.more
        if question := self._locator.question(reading.events, self._tracker.unplaced_slot):
            answers = self._lookups.submit(self._locator.look_up, question)
            self._lookup = Lookup(log, reading, question, answers)
        else:
            self._feed(log, reading)

    def _feed(self, log: Log, reading: tail.Reading) -> None:
        if log.services is None and reading.events and self._registration.guard:
            log.services = service_nodes(self._registration.guard, log.scope)
        if reading.events or reading.is_foreign:
            self._tracker.legibility.note(Fact.EVENT, reading.events)
        for event in reading.events:
            self._tracker.feed(event, log.scope, log.services or ())
        if reading.cursor != log.cursor:
            log.cursor = reading.cursor
            self._moved[log.scope] = self._ledger.cursors[log.scope] = log.cursor.to_json()
