"""Takes the one snapshot that every command, the page, the metrics and messages read."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Self

from dagwarden.dag.layout import unguarded_dags
from dagwarden.patience import patiently
from dagwarden.state import archive
from dagwarden.state.home import Home
from dagwarden.state.registration import Phase, Registration
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan, exporter_url, supervisor_pid
from dagwarden.state.watch_order import WatchOrder
from dagwarden.status.service import ServiceStatus
from dagwarden.status.workflow import RunState, WorkflowStatus
from dagwarden.store import readings
from dagwarden.store.connection import RedisError, connect, explain
from dagwarden.store.readings import Summary

REDIS_SECONDS = 2.0
log = logging.getLogger(__name__)


class Snapshot(NamedTuple):
    time: float
    service: ServiceStatus
    dags: Sequence[WorkflowStatus] = ()
    url: str | None = None
    watches_all: bool = False


class StatusReader:
    def __init__(self, plan: ServicePlan) -> None:
        self.plan, self.registry = plan, Registry(plan.home)
        self.client = connect(plan.redis_url, REDIS_SECONDS)

    @classmethod
    def at_home(cls) -> Self:
        return cls(ServicePlan.load(Home.locate()))

    def renewed(self) -> StatusReader:
        """A service that has started again may have another Redis."""
        plan = ServicePlan.load(self.plan.home)
        return self if plan.redis_url == self.plan.redis_url else StatusReader(plan)

    def snapshot(
        self, runs: Sequence[Registration] | None = None, history: bool = False
    ) -> Snapshot:
        """Of these workflows, or of all. `history` adds their decisions and timelines."""
        home, now = self.plan.home, time.time()
        runs = self.registry.all() if runs is None else runs
        running, watches_all = supervisor_pid(home) is not None, WatchOrder.file(home).path.exists()
        away = not (running or watches_all or self.registry.running())
        service = ServiceStatus(running=running, away=away, spooled=_spooled(home))
        try:
            reading = readings.read_service(self.client, home.id)
            age = max(now - reading.metrics["beat"], 0) if "beat" in reading.metrics else None
            answered = replace(service, beat_age=age, **vars(reading))
            service, dags = answered, [self._of(run, answered, now, history) for run in runs]
        except RedisError as error:
            service = replace(service, redis_error=str(explain(error, self.plan.redis_url)))
            dags = [self._of(run, service, now, history) for run in runs]
        return Snapshot(now, service, dags, exporter_url(home) if running else None, watches_all)

    def status_of(self, run: Registration, history: bool = False) -> WorkflowStatus:
        return self.snapshot([run], history).dags[0]

    def states(self, runs: Sequence[Registration]) -> dict[str, RunState]:
        """By key. For a list of workflows, at far less cost than a snapshot."""
        infos = {}
        with suppress(RedisError):
            infos = readings.infos(self.client, [r.key for r in runs if r.phase is Phase.RUNNING])
        return {run.key: RunState.of(run, infos.get(run.key, {})) for run in runs}

    def _of(
        self, run: Registration, service: ServiceStatus, now: float, history: bool
    ) -> WorkflowStatus:
        try:
            summary = self._summary(run, history, has_redis=not service.redis_error)
            has_counts, summary = summary is not None, summary or Summary()
            return WorkflowStatus(run, summary, now, _unguarded(run), has_counts, service.running)
        except RedisError:
            raise
        except Exception as error:  # one workflow's trouble is not the others'
            log.debug("Cannot report on DAG %s", run.key, exc_info=True)
            return WorkflowStatus(
                run, Summary({"read_error": f"dagwarden failed: {error!r}."}), now
            )

    def _summary(self, run: Registration, history: bool, has_redis: bool) -> Summary | None:
        if final := archive.final(self.registry.folder_of(run.key), run.ended):
            final.info["closed"] = "1"  # the record is written just before Redis hears of that
            if not history:
                final.decisions, final.timeline = [], {}
            return final
        return readings.read_dag(self.client, run.key, history=history) if has_redis else None


def _spooled(home: Home) -> int:
    with suppress(OSError):
        return sum(1 for _ in home.spool.glob("*.json"))
    return 0


def _unguarded(run: Registration) -> list[str]:
    def read() -> list[str]:
        return unguarded_dags(guard) if (guard := run.own_guard()) else []

    with suppress(OSError):  # the monitor tells of it
        return patiently((run.key, "unguarded"), read) if not run.watched else []
    return []
