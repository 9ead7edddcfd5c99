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

from dagwarden.condor.collector import Collector, LiveFleet
from dagwarden.dag.guard import key_of
from dagwarden.registry import Phase, Registration, Registry
from dagwarden.service.case import Case
from dagwarden.service.follower import naming_of
from dagwarden.service.pacing import Backoff, Every
from dagwarden.service.spool import Sweeper
from dagwarden.service_plan import ServicePlan
from dagwarden.store import caps, ledger
from dagwarden.store.board import Board
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.inbox import Inbox

POLL_SECONDS, BUSY_POLL_SECONDS, IDLE_POLL_SECONDS = 0.1, 0.01, 0.5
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
        self._oldest_since = 0.0
        self._prepared: set[str] = set()
        self._forget_redis()

    def run(self) -> None:
        troubled = False
        while True:
            try:
                busy = self.step()
                troubled = False
            except RedisError as error:
                if not troubled:
                    log.warning("Waiting for Redis: %s", error)
                self._forget_redis()
                busy, troubled = False, True
            quiet = POLL_SECONDS if self._cases else IDLE_POLL_SECONDS
            time.sleep(BUSY_POLL_SECONDS if busy else quiet)

    def step(self) -> bool:
        """True if there is more to do at once."""
        if self._beat():
            self._board.heartbeat()
            self._drop_stale_cases()
        if self._registry.stamp() != self._stamp or self._rescan():
            self._open_cases()
        busy = bool(self._cases) and self._follow()
        if self._sweep():
            self._sweeper.sweep(self._cases.keys(), self._prepared | self._backoffs.keys())
            self._each(self._close_if_finished)
        if self._tidy():
            self._expire()
        return busy

    def _forget_redis(self) -> None:
        self._cases: dict[str, Case] = {}
        self._closed: set[str] = set()
        self._sweeper = Sweeper(self._plan.home.spool, self._client)
        self._beat.hurry()
        self._rescan.hurry()

    def _drop_stale_cases(self) -> None:
        for key in ledger.stale_ones(self._client, [c.ledger for c in self._cases.values()]):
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
            ledger.Ledger(self._client, self._plan.home.id, key),
            self._inbox,
            self._board,
            self._fleets[pool],
            self._lookups,
        )
        return True

    def _follow(self) -> bool:
        backlog, oldest = self._inbox.head()
        if oldest is None or oldest != self._oldest:
            self._oldest, self._oldest_since = oldest, time.monotonic()
        is_stuck = time.monotonic() - self._oldest_since > STUCK_SECONDS
        return self._read(backlog, is_stuck) | self._judge(is_stuck or backlog > LATE_BACKLOG)

    def _read(self, backlog: int, is_stuck: bool) -> bool:
        def read(case: Case) -> bool:
            if backlog >= (FAIR_BACKLOG if case.is_behind else caps.INBOX_RECORDS // 2):
                return not is_stuck
            return case.read(time.time())

        return self._each(read)

    def _judge(self, is_counting_late: bool) -> bool:
        for key in self._board.take_dirty():
            if key in self._cases:
                self._cases[key].has_journal = True
        return self._each(lambda case: case.judge(time.time(), is_counting_late))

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
        except ledger.Stale:
            log.warning("Redis is not as we left it; reading DAG %s from it again.", key)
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
