"""The loop that takes an access point's DAGs through ingest and decide.

It is no Celery task, because it polls ten times a second and keeps each DAG's policy in memory.
"""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from math import inf

from dagwarden.clock import Clock, Cooldown, Every
from dagwarden.condor.collector import Collector
from dagwarden.condor.machines import LiveMachines
from dagwarden.dag.guard import key_of
from dagwarden.patience import patiently
from dagwarden.pipeline.decide.sharing import SharedExclusions
from dagwarden.pipeline.ingest.sweeper import Sweeper
from dagwarden.pipeline.monitored_dag import MonitoredDag, Shared, Turns
from dagwarden.state import archive, notices
from dagwarden.state.event_file import EventFile
from dagwarden.state.migrations import migrate_redis
from dagwarden.state.notices import TELLING_SECONDS
from dagwarden.state.registration import Phase, Registration
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan
from dagwarden.state.standing_overrides import StandingOverrides
from dagwarden.store import caps, dag_state, readings
from dagwarden.store.batch import Batch
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.inbox import Inbox
from dagwarden.store.service_state import ServiceState

HURRIED_POLL_SECONDS, BUSY_POLL_SECONDS, POLL_SECONDS, IDLE_POLL_SECONDS = 0.002, 0.01, 0.1, 0.5
# A DAG that is behind with its log waits at this backlog, so that others are not queued behind it.
FAIR_BACKLOG = 1000
LATE_BACKLOG, STUCK_SECONDS = 20_000, 0.5  # past either, decisions wait for the counters
REVIEW_SECONDS = 0.04  # in one step; then the logs are read again
COLLECTOR_SECONDS = 2.0  # a decision on a pool waits so long for its hosts, at most
log = logging.getLogger(__name__)


class Monitor:
    def __init__(self, plan: ServicePlan, clock: Clock) -> None:
        self._plan, self._clock = plan, clock
        self._keep_seconds = plan.settings.keep_days * 86400
        self._client = connect(plan.redis_url)
        self._inbox, self._service = Inbox(self._client), ServiceState(self._client, plan.home.id)
        lookups, exclusions = ThreadPoolExecutor(2), SharedExclusions(plan.home.shared_exclusions)
        standing = StandingOverrides(plan.home)
        self._shared = Shared(
            plan, self._inbox, self._service, lookups, exclusions, standing, clock, Turns(clock)
        )
        self._registry = Registry(plan.home)
        self._dags: dict[str, MonitoredDag] = {}
        self._machines: dict[object, LiveMachines] = {}
        self._cooldowns: dict[str, Cooldown] = defaultdict(partial(Cooldown, clock, 1.0, 60.0))
        self._heartbeat, self._sweep = Every(clock, 1.0), Every(clock, 2.0)
        self._rescan, self._tidy = Every(clock, 5.0), Every(clock, 60.0)
        self._ask_when_quiet, self._tell_of_arrivals = Every(clock, 0.5), Every(clock, 0.2)
        self._stamp = self._backlog = 0
        self._oldest: str | None = None  # in the inbox
        self._oldest_since = 0.0
        self._prepared: set[str] = set()
        self._closed: dict[str, float | None] = {}  # when each ended
        self._events = EventFile(plan.home.events)
        self._forget_redis()

    def run(self, on_ready: Callable[[], None]) -> None:
        troubled = False
        self._doubt_running()
        while True:
            try:
                pause, troubled = self.step(), False
                on_ready()
            except RedisError as error:
                if not troubled:
                    log.warning("Waiting for Redis: %s", error)
                self._doubt_running()
                self._forget_redis()
                pause, troubled = IDLE_POLL_SECONDS, True
            time.sleep(pause)

    def step(self) -> float:
        """Returns how long to wait before the next."""
        if self._heartbeat():
            self._service.heartbeat()
            self._send()
            dag_state.check_versions(self._client, [dag.state for dag in self._dags.values()])
            self._send()
            with suppress(OSError):  # they wait in Redis
                self._events.catch_up(self._service)
        if self._registry.stamp() != self._stamp or self._rescan():
            self._open_dags()
        pause = self._advance_dags() if self._dags else IDLE_POLL_SECONDS
        if self._sweep():
            self._sweeper.sweep(self._dags.keys(), self._prepared | self._cooldowns.keys())
            self._each(self._close_if_finished)
            self._send()
        if self._tidy():
            self._expire()
        return pause

    def _advance_dags(self) -> float:
        # The one that has waited longest for a review comes first.
        self._dags = dict(sorted(self._dags.items(), key=lambda each: each[1].reviewed))
        dags = self._dags.values()
        has_read = self._each(self._ingest)
        self._send()
        # Looking at the logs costs less than asking Redis.
        expects_records = has_read or self._backlog or any(dag.has_journal for dag in dags)
        if expects_records or self._ask_when_quiet():
            self._fetch_counted()
        is_stuck = (
            self._backlog > 0 and self._clock.monotonic() - self._oldest_since > STUCK_SECONDS
        )
        is_late = is_stuck or self._backlog > LATE_BACKLOG
        self._shared.turns.seconds_to_review = REVIEW_SECONDS
        has_more = self._each(lambda dag: dag.decide(is_late))
        self._send()
        self._wake_pusher()
        if has_more or any(dag.reader.is_behind for dag in dags):
            return POLL_SECONDS if is_stuck else HURRIED_POLL_SECONDS
        if has_read or self._backlog:
            return BUSY_POLL_SECONDS
        waits = (dag.next_review - self._clock.time() for dag in dags)
        return max(min([POLL_SECONDS, *waits]), BUSY_POLL_SECONDS)

    def _ingest(self, dag: MonitoredDag) -> bool:
        most = FAIR_BACKLOG if dag.reader.is_behind else caps.INBOX_RECORDS // 2
        return self._backlog >= most or dag.ingest()

    def _fetch_counted(self) -> None:
        self._backlog, oldest = self._inbox.head()
        if oldest != self._oldest:
            self._oldest, self._oldest_since = oldest, self._clock.monotonic()
        grown = self._service.take_dirty()
        for key, dag in self._dags.items():
            dag.has_journal |= key in grown
            if dag.has_journal:
                dag.state.fetch_journal()
        self._send()

    def _wake_pusher(self) -> None:
        dags, now = self._dags.values(), self._clock.monotonic()
        has_arrivals = any(dag.arrivals_due <= now for dag in dags) and self._tell_of_arrivals()
        if has_arrivals or any(dag.is_urgent for dag in dags):
            self._service.wake_pusher()
            for dag in dags:
                dag.is_urgent, dag.arrivals_due = False, inf

    def _send(self) -> None:
        self._batch.send()
        for key in [key for key, dag in self._dags.items() if dag.state.is_stale]:
            log.warning("Redis is not as we left it; reading DAG %s from it again.", key)
            self._drop(key)

    def _doubt_running(self) -> None:
        """Any may have ended meanwhile. None is decided for until the pusher has asked."""
        for each in self._registry.running():
            with suppress(OSError):
                self._registry.unconfirmed(each.key).touch()

    def _forget_redis(self) -> None:
        self._dags = {}
        self._batch = Batch(self._client)
        self._sweeper = Sweeper(self._plan.home.spool, self._client, self._clock)
        self._heartbeat.hurry()
        self._rescan.hurry()

    def _drop(self, key: str) -> None:
        self._dags.pop(key, None)
        self._sweeper = Sweeper(self._plan.home.spool, self._client, self._clock)
        self._rescan.hurry()

    def _open_dags(self) -> None:
        self._stamp = self._registry.stamp()
        registrations = {each.key: each for each in self._registry.all()}
        self._prepared = {k for k, each in registrations.items() if each.phase is Phase.PREPARED}
        self._dags = {key: dag for key, dag in self._dags.items() if key in registrations}
        for key, registration in registrations.items():
            dag = self._dags.get(key)
            if dag and dag.registration.cluster == registration.cluster:
                dag.registration = registration
            elif self._needs_monitoring(registration):
                self._isolated(key, partial(self._open, registration))

    def _needs_monitoring(self, registration: Registration) -> bool:
        key = registration.key
        if key in self._cooldowns and not self._cooldowns[key].is_over:
            return False
        if registration.phase is not Phase.ENDED:
            return registration.phase is Phase.RUNNING
        ended = registration.ended
        if self._closed.get(key) != ended and archive.final(self._registry.folder_of(key), ended):
            self._closed[key] = ended
        return self._closed.get(key) != ended

    def _open(self, registration: Registration) -> bool:
        key, naming, folder = (
            registration.key,
            registration.naming,
            self._registry.folder_of(registration.key),
        )
        migrate_redis(self._client, key)
        if registration.ended and dag_state.is_closed(self._client, key):  # and has no record
            archive.save(folder, readings.read_dag(self._client, key), registration.ended)
            return False
        view = naming, *sorted(registration.environment.items())
        if view not in self._machines:
            collector = Collector(registration.environment, COLLECTOR_SECONDS)
            self._machines[view] = LiveMachines(collector, naming, self._clock)
        state, machines = dag_state.DagState(self._batch, key), self._machines[view]
        self._dags[key] = MonitoredDag(registration, folder, state, machines, self._shared)
        return True

    def _close_if_finished(self, dag: MonitoredDag) -> bool:
        registration = dag.registration
        if dag.is_finished() and registration.key not in self._sweeper.holding:
            left = (registration.ended or 0) + self._keep_seconds - self._clock.time()
            dag.close(readings.read_dag(self._client, registration.key), max(left, TELLING_SECONDS))
            del self._dags[registration.key]
            self._cooldowns.pop(registration.key, None)
        return False

    def _each(self, work: Callable[[MonitoredDag], bool]) -> bool:
        dags = list(self._dags.items())
        return sum(self._isolated(key, partial(work, dag)) for key, dag in dags) > 0

    def _isolated(self, key: str, work: Callable[[], bool]) -> bool:
        """One DAG's trouble is not the others'."""
        try:
            return work()
        except RedisError:
            raise
        except BlockingIOError:
            pass  # its file system is slow, so it is opened at a later step
        except Exception as error:
            log.exception("Cannot follow DAG %s", key)
            problem = error if isinstance(error, OSError) else f"dagwarden failed: {error!r}"
            self._service.note(key, read_error=f"{problem}. See monitor.log.")
            self._cooldowns[key].fail()
        self._drop(key)
        return False

    def _expire(self) -> None:
        self._service.renew(self._keep_seconds)
        for registration in self._registry.all():
            with suppress(OSError):
                if self._has_expired(registration):
                    dag_state.forget(self._client, registration.key)
                    self._registry.remove(registration.key)
                    self._closed.pop(registration.key, None)

    def _has_expired(self, registration: Registration) -> bool:
        age = self._clock.time() - (registration.ended or registration.created)
        if registration.phase is Phase.PREPARED and registration.guard:
            # A guarded copy may be submitted at any time, until another replaces it.
            owner = patiently((registration.key, "owner"), partial(key_of, registration.guard))
            return age > self._keep_seconds if owner is None else owner != registration.key
        if registration.phase is Phase.PREPARED:  # a command that has submitted nothing
            return not (registration.may_submit_more or registration.first_cluster())
        is_old = registration.phase is Phase.ENDED and age > self._keep_seconds
        return is_old and not self._is_being_told(registration.key)

    def _is_being_told(self, key: str) -> bool:
        """One that ended while the service was down may be old before it has been read."""
        untold = notices.unfinished(self._registry.folder_of(key))
        now = self._clock.time()
        return key in self._dags or any(now - each.time < TELLING_SECONDS for each in untold)
