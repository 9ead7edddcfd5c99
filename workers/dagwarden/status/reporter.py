"""Takes a report from Redis and the state folder."""

from __future__ import annotations

import logging
import os
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dagwarden.dag.layout import unguarded_dags
from dagwarden.job import avoided
from dagwarden.model import Place, Restriction, State
from dagwarden.patience import patiently
from dagwarden.state import archive
from dagwarden.state.registration import Phase, Registration
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan, exporter_url, supervisor_pid
from dagwarden.state.watch_order import WatchOrder
from dagwarden.status.snapshot import (
    DagReport,
    Histogram,
    Hold,
    HookReport,
    PoolReport,
    Report,
    RunState,
    ServiceReport,
    Step,
)
from dagwarden.store import readings
from dagwarden.store.connection import RedisError, connect, explain
from dagwarden.store.desired import DesiredState
from dagwarden.store.queue import JobGroup, Queue
from dagwarden.store.readings import DagReading, Tally
from dagwarden.store.records import UNKNOWN_POOL

REDIS_SECONDS = 2.0
UNREAD = DagReading({}, {}, DesiredState(), {}, (), {})
log = logging.getLogger(__name__)


class Reporter:
    def __init__(self, plan: ServicePlan) -> None:
        self.plan = plan
        self._client = connect(plan.redis_url, REDIS_SECONDS)
        self.registry = Registry(plan.home)

    def report(self, dags: Sequence[Registration] | None = None, history: bool = False) -> Report:
        """Of these DAGs, or of all. `history` adds their decisions and timelines."""
        home, now = self.plan.home, time.time()
        running = supervisor_pid(home) is not None
        url = exporter_url(home) if running else None
        dags = self.registry.all() if dags is None else dags
        watches_all = WatchOrder.file(home).path.exists()
        try:
            service = self._service(running, now)
            reports = [self._dag(each, history, has_redis=True) for each in dags]
        except RedisError as error:
            problem = str(explain(error, self.plan.redis_url))
            service = ServiceReport(running, _files_in(home.spool), problem)
            reports = [self._dag(each, history, has_redis=False) for each in dags]
        away = not (running or watches_all or self.registry.running())
        return Report(now, url, replace(service, away=away), reports, watches_all)

    def _dag(self, run: Registration, history: bool, has_redis: bool) -> DagReport:
        try:
            if final := archive.final(self.registry.folder_of(run.key), run.ended):
                if not history:
                    final.decisions, final.timeline = [], {}
                return replace(dag_report(run, final.reading()), settled=True)
            if has_redis:
                return dag_report(run, readings.read_dag(self._client, run.key, history=history))
            return replace(dag_report(run, UNREAD), has_counts=False)
        except RedisError:
            raise
        except Exception as error:  # one DAG's trouble is not the others'
            log.debug("Cannot report on DAG %s", run.key, exc_info=True)
            return replace(dag_report(run, UNREAD), read_error=f"dagwarden failed: {error!r}.")

    def states(self, dags: Sequence[Registration]) -> dict[str, RunState]:
        """By key. For a list of DAGs, at far less cost than their reports."""
        running = [each.key for each in dags if each.phase is Phase.RUNNING]
        held = set()
        with suppress(RedisError):
            infos = readings.infos(self._client, running)
            held = {key for key, info in infos.items() if info.get("held") == "1"}
        return {each.key: RunState.of(each, each.key in held) for each in dags}

    def _service(self, running: bool, now: float) -> ServiceReport:
        reading = readings.read_service(self._client, self.plan.home.id)
        metrics = reading.metrics
        return ServiceReport(
            running=running,
            spooled=_files_in(self.plan.home.spool),
            write_error=readings.write_error(self._client),
            following=reading.alive,
            beat_age=max(now - metrics["beat"], 0) if "beat" in metrics else None,
            backlog=reading.backlog,
            waiting_hook_calls=reading.waiting_calls,
            dropped_hook_calls=int(metrics.get("hook_calls_dropped", 0)),
            rejected=reading.rejected,
            last_rejects=reading.last_rejects,
            schedd_calls=int(metrics.get("schedd_calls", 0)),
            push_errors=int(metrics.get("push_errors", 0)),
            event_latency=Histogram(*readings.histogram(metrics, "event")),
            push_latency=Histogram(*readings.histogram(metrics, "push")),
        )


def _files_in(folder: Path) -> int:
    try:
        return sum(name.endswith(".json") for name in os.listdir(folder))
    except OSError:
        return 0


def dag_report(registration: Registration, reading: DagReading) -> DagReport:
    if registration.phase is not Phase.RUNNING:  # its log may never tell of its last jobs' ends
        reading = replace(reading, queue=Queue(kinds=reading.queue.kinds))
    info, desired, queue = reading.info, reading.desired, reading.queue
    restricted: dict[str, list[Restriction]] = defaultdict(list)
    for restriction in desired.avoided:
        restricted[restriction.place.pool].append(restriction)
    names = {*reading.tallies, *restricted, *(place.pool for place in desired.trusted)}
    names |= queue.in_state("running").keys()
    cited = {each.kind: each.node for decision in reading.decisions for each in decision.examples}
    return DagReport(
        id=registration.cluster,
        key=registration.key,
        file=registration.dag,
        phase=registration.phase,
        plain=registration.plain,
        held=info.get("held") == "1" and registration.phase is Phase.RUNNING,
        removed=registration.removed,
        watched=registration.watched,
        coverage=registration.coverage,
        exclude=registration.settings.exclude,
        unguarded=_unguarded(registration),
        observing=registration.settings.observe,
        pool_attribute=registration.pool_attribute,
        started=registration.created,
        ended=registration.ended,
        exit_code=registration.exit_code,
        nodes=_nodes(registration, info),
        jobs=_jobs(queue, int(info.get("parked", 0))),
        holds=_holds(queue),
        kinds={**cited, **queue.kinds},
        completions=reading.tallies.get(UNKNOWN_POOL, Tally()).numbers["completions"],
        pools=[_pool(n, reading, restricted.get(n, ())) for n in sorted(names - {UNKNOWN_POOL})],
        unknown=_pool(UNKNOWN_POOL, reading, ()),
        spared=int(info.get("spared", 0)),
        not_avoided=len(avoided.fit(desired.avoided).left_out),
        failing_everywhere=desired.failing_everywhere,
        push_error=info.get("push_error") or None,
        read_error=info.get("read_error") or None,
        progress_error=info.get("progress_error") or None,
        missing_from_log=list(filter(None, info.get("missing", "").split(","))),
        condor_version=info.get("condor", ""),
        dropped_records=int(info.get("dropped", 0)),
        hooks=[_hook(name, reading.hooks.get(name, {})) for name in registration.settings.hooks],
        decisions=reading.decisions,
        step_seconds=int(info.get("step", 1)),
        settled="closed" in info and registration.phase is Phase.ENDED,
    )


def _unguarded(registration: Registration) -> list[str]:
    def read() -> list[str]:
        return unguarded_dags(guard) if (guard := registration.own_guard()) else []

    with suppress(OSError):  # the monitor tells of it
        return patiently((registration.key, "unguarded"), read) if registration.guard else []
    return []


def _nodes(registration: Registration, info: Mapping[str, str]) -> dict[str, int]:
    nodes = {n.removeprefix("nodes_"): int(v) for n, v in info.items() if n.startswith("nodes_")}
    if registration.phase is Phase.ENDED and "queued" in nodes:
        nodes["queued"] = 0  # a DAGMan that is removed does not count again
    return nodes


def _jobs(queue: Queue, parked: int) -> dict[str, int]:
    running, idle, held = (
        sum(group.jobs for group in queue.in_state(state).values())
        for state in ("running", "idle", "held")
    )
    parked = min(parked, idle)  # to the log they are idle; the pusher saw them a moment ago
    return {"running": running, "idle": idle - parked, "parked": parked, "held": held}


def _holds(queue: Queue) -> list[Hold]:
    holds = []
    for cause, group in queue.in_state("held").items():
        code, subcode = map(int, cause.split("."))
        holds.append(Hold(code, subcode, group.jobs, group.reason))
    return sorted(holds, key=lambda hold: (-hold.jobs, hold.code, hold.subcode))


def _pool(name: str, reading: DagReading, avoided: Sequence[Restriction]) -> PoolReport:
    restrictions = [each for each in avoided if each.state is not State.PAUSED]
    pauses = [each for each in avoided if each.state is State.PAUSED]
    running = reading.queue.in_state("running").get(name, JobGroup())
    tally = reading.tallies.get(name) or Tally()
    cause = max(sorted(+tally.causes), key=tally.causes.__getitem__, default=None)
    trusted = reading.desired.trusted
    steps = sorted(reading.timeline.get(name, {}).items())
    return PoolReport(
        name=name,
        successes=tally.numbers["success"],
        failures=tally.numbers["failure"],
        neutral=tally.numbers["neutral"],
        evictions=tally.numbers["evictions"],
        refunds=tally.numbers["refunds"],
        running=running.jobs,
        oldest_started=running.since if running.jobs else None,
        seconds_to_success=tally.mean_seconds("success_ms", "timed"),
        seconds_to_failure=tally.mean_seconds("failure_ms", "failure"),
        seconds_to_eviction=tally.mean_seconds("eviction_ms", "evictions"),
        cause=cause,
        reason=tally.reasons.get(cause or ""),
        restriction=next((each for each in restrictions if each.place.host is None), None),
        pause=next((each for each in pauses if each.place.host is None), None),
        trusted=Place(name) in trusted,
        is_in_doubt=name in reading.desired.in_doubt,
        hosts=[each for each in restrictions if each.place.host is not None],
        paused_hosts=[each for each in pauses if each.place.host is not None],
        trusted_hosts=[host for pool, host in trusted if pool == name and host is not None],
        timeline=[Step(start, ends["success"], ends["failure"]) for start, ends in steps],
    )


def _hook(name: str, fields: Mapping[str, str]) -> HookReport:
    calls, failures = int(fields.get("calls", 0)), int(fields.get("failures", 0))
    return HookReport(name, calls, failures, fields.get("error"))
