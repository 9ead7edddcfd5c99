"""The loop that leaves each ended run's report, and sends the digests.

Both happen in threads, so a hung file system or a silent receiver holds up nothing else.
"""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from dagwarden.clock import Clock, Cooldown, Every
from dagwarden.errors import DagwardenError
from dagwarden.notify import digest, receivers
from dagwarden.notify.digest import Item
from dagwarden.notify.outbox import Outbox
from dagwarden.notify.run import Run
from dagwarden.report import keeping
from dagwarden.state import archive
from dagwarden.state.registration import Registration
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan
from dagwarden.status.snapshot import StatusReader
from dagwarden.store import dag_state
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.service_state import ServiceState, event

POLL_SECONDS = 0.5
REPORTS_AT_ONCE, HUNG_SECONDS = 4, 30.0  # one that has taken longer makes room for another
REPORT_RETRY_SECONDS = 3600.0  # for which a report that cannot be written is tried again
log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, plan: ServicePlan, clock: Clock) -> None:
        self._plan, self._clock = plan, clock
        self._client = connect(plan.redis_url)
        self._registry = Registry(plan.home)
        self._writers, self._senders = ThreadPoolExecutor(256), ThreadPoolExecutor(16)
        self._runs: dict[str, Run] = {}
        self._finished: dict[str, Registration] = {}
        self._outboxes: dict[str, Outbox] = {}
        self._leaving: dict[str, Future[str | None]] = {}
        self._began: dict[str, float] = {}
        self._cooldowns: dict[str, Cooldown] = defaultdict(partial(Cooldown, clock, 10.0, 600.0))
        self._stamp, self._rescan = 0, Every(clock, 5.0)

    def run(self) -> None:
        while True:
            self.step()
            time.sleep(POLL_SECONDS)

    def step(self) -> None:
        if self._registry.stamp() != self._stamp or self._rescan():
            self._list_runs()
        by_receiver = defaultdict(list)
        for key, run in list(self._runs.items()):
            with suppress(OSError, RedisError):
                run.refresh()
                if run.owes_report:
                    self._advance_report(key, run)
            if run.is_finished:
                self._finished[key] = self._runs.pop(key).registration
                continue
            for receiver in dict.fromkeys(run.registration.settings.notify):
                by_receiver[receiver].append(run)
        for receiver in by_receiver.keys() - self._outboxes.keys():
            self._outboxes[receiver] = Outbox(receiver, self._send_soon, self._clock)
        for receiver, outbox in self._outboxes.items():
            outbox.advance(by_receiver[receiver])

    def _list_runs(self) -> None:
        self._stamp = self._registry.stamp()
        known = {each.key: each for each in self._registry.all()}
        self._finished = {k: each for k, each in self._finished.items() if known.get(k) == each}
        self._runs = {key: run for key, run in self._runs.items() if key in known}
        for key, each in known.items():
            may_have_notices = each.cluster and (each.ended or each.settings.notify)
            if key in self._runs:
                self._runs[key].registration = each
            elif may_have_notices and key not in self._finished:
                self._runs[key] = Run(each, self._registry.folder_of(key))

    def _advance_report(self, key: str, run: Run) -> None:
        if key not in self._leaving:
            now = self._clock.monotonic()
            busy = sum(now - began < HUNG_SECONDS for began in self._began.values())
            if busy < REPORTS_AT_ONCE and self._cooldowns[key].is_over and self._is_settled(run):
                self._began[key] = now
                self._leaving[key] = self._writers.submit(self._leave, run.registration)
        elif self._leaving[key].done():
            del self._began[key]
            path, run.has_tried_report = self._leaving.pop(key).result(), True
            if path is not None or (
                run.end and self._clock.time() - run.end.time > REPORT_RETRY_SECONDS
            ):
                run.note_report(path or "")
                del self._cooldowns[key]
            else:
                self._cooldowns[key].fail()

    def _is_settled(self, run: Run) -> bool:
        key, ended = run.registration.key, run.registration.ended
        is_recorded = archive.final(self._registry.folder_of(key), ended) is not None
        return is_recorded or dag_state.is_closed(self._client, key)

    def _leave(self, registration: Registration) -> str | None:
        """Where it is, if this run gets one. None if that has failed."""
        try:
            return str(keeping.leave(StatusReader(self._plan), registration) or "")
        except Exception as error:  # one run's trouble is not the others'
            self._complain("report_error", registration, "Cannot leave the report.", error)
            return None

    def _send_soon(self, receiver: str, items: Sequence[Item]) -> Future[bool]:
        return self._senders.submit(self._send, receiver, items)

    def _send(self, receiver: str, items: Sequence[Item]) -> bool:
        registration, reader = items[-1].registration, StatusReader(self._plan)
        try:
            message = digest.compose(items, reader.status_of, self._plan.home.host)
            receivers.send(receiver, message, registration.environment)
        except Exception as error:  # nor is one receiver's
            self._complain("notify_error", registration, "A message was not sent.", error)
            return False
        return True

    def _complain(self, kind: str, of: Registration, problem: str, error: Exception) -> None:
        is_expected = isinstance(error, DagwardenError | OSError | RedisError)
        log.warning("%s: %s %s", of.dag, problem, error, exc_info=not is_expected)
        text = f"{problem} {error if is_expected else 'See notifier.log.'}"
        with suppress(RedisError):
            ServiceState(self._client, self._plan.home.id).announce(event(kind, of.cluster, text))
