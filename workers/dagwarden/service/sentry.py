"""The loop that follows an access point's DAGs: it reads their logs and judges what was counted.

It is no Celery task, because it polls ten times a second and keeps each DAG's judge in memory.
"""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from dagwarden.condor.collector import Collector
from dagwarden.condor.fleet import LiveFleet
from dagwarden.dag.guard import key_of
from dagwarden.registry import Phase, Registration, Registry
from dagwarden.service.case import RIPENING_SECONDS, Case
from dagwarden.service.follower import naming_of
from dagwarden.service.pacing import Backoff, Every
from dagwarden.service.spool import Sweeper
from dagwarden.service_plan import ServicePlan
from dagwarden.store import caps, ledger
from dagwarden.store.batch import Batch
from dagwarden.store.board import Board
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.inbox import Inbox

HURRIED_POLL_SECONDS, BUSY_POLL_SECONDS, POLL_SECONDS, IDLE_POLL_SECONDS = 0.002, 0.025, 0.1, 0.5
# A DAG that is behind with its log waits at this backlog, so that others are not queued behind it.
FAIR_BACKLOG = 1000
LATE_BACKLOG, STUCK_SECONDS = 20_000, 0.5  # past either, verdicts wait for the counters
COLLECTOR_SECONDS = 2.0  # every DAG waits while the policy asks
log = logging.getLogger(__name__)


class Sentry:
    def __init__(self, plan: ServicePlan) -> None:
        self._plan = plan
        self._keep_seconds = plan.settings.keep_days * 86400
        self._client = connect(plan.redis_url)
        self._inbox, self._board = Inbox(self._client), Board(self._client, plan.home.id)
        self._registry = Registry(plan.home)
        self._lookups = ThreadPoolExecutor(2)
        self._fleets: dict[object, LiveFleet] = {}
        self._backoffs: dict[str, Backoff] = defaultdict(partial(Backoff, 1.0, 60.0))
        self._beat, self._sweep = Every(1.0), Every(2.0)
        self._rescan, self._tidy = Every(5.0), Every(60.0)
        self._stamp = 0
        self._oldest: str | None = None  # in the inbox
        self._oldest_since = self._active = 0.0
        self._backlog, self._is_stuck = 0, False
        self._ask_when_quiet, self._tell_of_arrivals = Every(0.5), Every(0.2)
        self._prepared: set[str] = set()
        self._forget_redis()

    def run(self) -> None:
        troubled = False
        while True:
            try:
                pause, troubled = self.step(), False
            except RedisError as error:
                if not troubled:
                    log.warning("Waiting for Redis: %s", error)
                self._forget_redis()
                pause, troubled = IDLE_POLL_SECONDS, True
            time.sleep(pause)

    def step(self) -> float:
        """Returns how long to wait before the next."""
        if self._beat():
            self._board.heartbeat()
            ledger.check_versions(self._client, [case.ledger for case in self._cases.values()])
            self._send()
        if self._registry.stamp() != self._stamp or self._rescan():
            self._open_cases()
        pause = self._follow() if self._cases else IDLE_POLL_SECONDS
        if self._sweep():
            self._sweeper.sweep(self._cases.keys(), self._prepared | self._backoffs.keys())
            self._each(self._close_if_finished)
        if self._tidy():
            self._expire()
        return pause

    def _forget_redis(self) -> None:
        self._cases: dict[str, Case] = {}
        self._closed: set[str] = set()
        self._calls = Batch(self._client)
        self._sweeper = Sweeper(self._plan.home.spool, self._client)
        self._beat.hurry()
        self._rescan.hurry()

    def _send(self) -> None:
        self._calls.send()
        for key in [key for key, case in self._cases.items() if case.ledger.is_stale]:
            log.warning("Redis is not as we left it; reading DAG %s from it again.", key)
            self._drop(key)

    def _drop(self, key: str) -> None:
        self._cases.pop(key, None)
        self._sweeper = Sweeper(self._plan.home.spool, self._client)
        self._rescan.hurry()

    def _open_cases(self) -> None:
        self._stamp = self._registry.stamp()
        registrations = {each.key: each for each in self._registry.all()}
        self._prepared = {k for k, each in registrations.items() if each.phase is Phase.PREPARED}
        self._cases = {key: case for key, case in self._cases.items() if key in registrations}
        for key, registration in registrations.items():
            case = self._cases.get(key)
            if case and case.registration.cluster == registration.cluster:
                case.registration = registration
            elif self._needs_a_case(registration):
                self._guarded(key, partial(self._open, registration))

    def _needs_a_case(self, registration: Registration) -> bool:
        key = registration.key
        if key in self._backoffs and not self._backoffs[key].is_over:
            return False
        if registration.phase is not Phase.ENDED:
            self._closed.discard(key)
            return registration.phase is Phase.RUNNING
        if key not in self._closed and ledger.is_closed(self._client, key):
            self._closed.add(key)
        return key not in self._closed

    def _open(self, registration: Registration) -> bool:
        key, naming = registration.key, naming_of(registration)
        pool = naming, *sorted(registration.environment.items())
        if pool not in self._fleets:
            collector = Collector(registration.environment, COLLECTOR_SECONDS)
            self._fleets[pool] = LiveFleet(collector, naming)
        self._cases[key] = Case(
            registration,
            self._registry.folder_of(key),
            ledger.Ledger(self._calls, self._plan.home.id, key),
            self._inbox,
            self._board,
            self._fleets[pool],
            self._lookups,
        )
        self._active = time.monotonic()
        return True

    def _follow(self) -> float:
        has_read = self._each(self._read)
        self._send()
        if has_read:
            self._active = time.monotonic()
        elif time.monotonic() - self._active > RIPENING_SECONDS and not self._ask_when_quiet():
            return POLL_SECONDS  # looking at the logs costs less than asking Redis
        has_more = self._judge()
        self._wake_pusher()
        if has_more or any(case.is_behind for case in self._cases.values()):
            return POLL_SECONDS if self._is_stuck else HURRIED_POLL_SECONDS
        is_alarmed = any(case.is_alarmed for case in self._cases.values())
        return BUSY_POLL_SECONDS if has_read or self._backlog or is_alarmed else POLL_SECONDS

    def _read(self, case: Case) -> bool:
        most = FAIR_BACKLOG if case.is_behind else caps.INBOX_RECORDS // 2
        return self._backlog >= most or case.read(time.time())

    def _judge(self) -> bool:
        self._backlog, oldest = self._inbox.head()
        if oldest is None or oldest != self._oldest:
            self._oldest, self._oldest_since = oldest, time.monotonic()
        self._is_stuck = time.monotonic() - self._oldest_since > STUCK_SECONDS
        for key in self._board.take_dirty():
            if key in self._cases:
                self._cases[key].has_journal, self._active = True, time.monotonic()
        for case in self._cases.values():
            if case.has_journal:
                case.ledger.fetch_journal()
        self._send()
        is_late = self._is_stuck or self._backlog > LATE_BACKLOG
        has_more = self._each(lambda case: case.judge(time.time(), is_late))
        self._send()
        return has_more

    def _wake_pusher(self) -> None:
        cases = self._cases.values()
        has_arrivals = self._tell_of_arrivals() and sum(case.take_arrivals() for case in cases)
        if has_arrivals or any(case.has_verdict for case in cases):
            self._board.wake_pusher()
            for case in cases:
                case.has_verdict = False

    def _close_if_finished(self, case: Case) -> bool:
        registration = case.registration
        if case.is_finished() and registration.key not in self._sweeper.holding:
            case.close((registration.ended or 0) + self._keep_seconds - time.time())
            del self._cases[registration.key]
            self._backoffs.pop(registration.key, None)
        return False

    def _each(self, work: Callable[[Case], bool]) -> bool:
        cases = list(self._cases.items())
        return sum(self._guarded(key, partial(work, case)) for key, case in cases) > 0

    def _guarded(self, key: str, work: Callable[[], bool]) -> bool:
        """One DAG's trouble is not the others'."""
        try:
            return work()
        except RedisError:
            raise
        except Exception as error:
            log.exception("Cannot follow DAG %s", key)
            self._board.note(key, read_error=f"dagwarden failed: {error!r}. See sentry.log.")
            self._backoffs[key].fail()
        self._drop(key)
        return False

    def _expire(self) -> None:
        self._board.renew(self._keep_seconds)
        self._closed.clear()
        for registration in self._registry.all():
            if self._has_expired(registration):
                ledger.forget(self._client, registration.key)
                self._registry.remove(registration.key)

    def _has_expired(self, registration: Registration) -> bool:
        is_old = time.time() - (registration.ended or registration.created) > self._keep_seconds
        if registration.phase is Phase.PREPARED and registration.guard:
            # A guarded copy may be submitted at any time, until another replaces it.
            owner = key_of(registration.guard)
            return is_old if owner is None else owner != registration.key
        return registration.phase is Phase.ENDED and is_old
