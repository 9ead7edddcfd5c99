"""One snapshot of the service and its DAGs, for the command line, the page and the metrics."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dagwarden.model import Decision, Place, Restriction, State
from dagwarden.registry import Phase, Registration, Registry
from dagwarden.service_plan import ServicePlan, exporter_url, supervisor_pid
from dagwarden.store import caps, readings
from dagwarden.store.connection import RedisError, connect, explain
from dagwarden.store.readings import DagReading, Tally
from dagwarden.store.records import UNKNOWN_POOL
from dagwarden.store.verdicts import Standing

REDIS_SECONDS = 2.0
UNREAD = DagReading({}, {}, Standing(), {}, (), {})


@dataclass(frozen=True)
class Step:
    """The attempts that ended within one step of a timeline."""

    start: int
    successes: int
    failures: int


@dataclass(frozen=True)
class PoolReport:
    name: str
    successes: int
    failures: int
    neutral: int
    refunds: int
    seconds_to_failure: float | None  # the mean
    cause: str | None  # the commonest, such as "exit 1" or "hold 12.2"
    reason: str | None  # HTCondor's last words for that cause
    restriction: Restriction | None
    trusted: bool
    hosts: Sequence[Restriction]  # its excluded hosts, and those on probation
    trusted_hosts: Sequence[str]
    timeline: Sequence[Step]

    @property
    def state(self) -> State:
        return self.restriction.state if self.restriction else State.HEALTHY

    @property
    def failure_share(self) -> float | None:
        total = self.successes + self.failures
        return self.failures / total if total else None


@dataclass(frozen=True)
class HookReport:
    name: str
    calls: int
    failures: int
    last_error: str | None


@dataclass(frozen=True)
class DagReport:
    id: int | None  # DAGMan's cluster; None while it is only prepared
    key: str
    file: Path
    phase: Phase
    held: bool
    watched: bool  # protected by `watch`, without a guarded copy
    observing: bool
    pool_attribute: str
    started: float
    ended: float | None
    exit_code: int | None
    nodes: Mapping[str, int]  # total, done, failed, queued: those that DAGMan has told of
    completions: int
    pools: Sequence[PoolReport]  # by name
    unknown: PoolReport  # the attempts whose pool is not known
    spared: int  # queued jobs that may use an excluded place, having no other
    failing_everywhere: bool
    push_error: str | None
    read_error: str | None
    hooks: Sequence[HookReport]
    decisions: Sequence[Decision]  # oldest first; empty without `history`
    step_seconds: int


@dataclass(frozen=True)
class Histogram:
    counts: Sequence[int] = (0,) * (len(caps.LATENCY_BUCKETS) + 1)  # the last is past all bounds
    seconds: float = 0.0
    bounds: Sequence[float] = caps.LATENCY_BUCKETS


@dataclass(frozen=True)
class ServiceReport:
    running: bool  # the supervisor is
    spooled: int
    redis_error: str | None = None  # set when Redis is down; then all below is unknown
    following: bool = False  # logs are being read and judged
    beat_age: float | None = None  # since a push task last ran
    backlog: int = 0
    waiting_hook_calls: int = 0
    dropped_hook_calls: int = 0
    rejected: Mapping[str, int] = field(default_factory=dict)  # by reason
    last_rejects: Sequence[Mapping[str, str]] = ()  # each has a reason and a record
    schedd_calls: int = 0
    push_errors: int = 0
    event_latency: Histogram = Histogram()  # from the inbox to counted
    push_latency: Histogram = Histogram()  # from a decision to the schedd


@dataclass(frozen=True)
class Report:
    time: float
    url: str | None
    service: ServiceReport
    dags: Sequence[DagReport]  # oldest first; without counts while Redis is down


class Reporter:
    def __init__(self, plan: ServicePlan) -> None:
        self._plan = plan
        self._client = connect(plan.redis_url, REDIS_SECONDS)
        self.registry = Registry(plan.home)

    def report(self, dags: Sequence[Registration] | None = None, history: bool = False) -> Report:
        """Of these DAGs, or of all. `history` adds their decisions and timelines."""
        home, now = self._plan.home, time.time()
        running = supervisor_pid(home) is not None
        url = exporter_url(home) if running else None
        dags = self.registry.all() if dags is None else dags
        try:
            service = self._service(running, now)
            reports = [
                _dag(each, readings.read_dag(self._client, each.key, history=history))
                for each in dags
            ]
        except RedisError as error:
            problem = str(explain(error, self._plan.redis_url))
            service = ServiceReport(running, _files_in(home.spool), problem)
            reports = [_dag(each, UNREAD) for each in dags]
        return Report(now, url, service, reports)

    def _service(self, running: bool, now: float) -> ServiceReport:
        reading = readings.read_service(self._client, self._plan.home.id)
        metrics = reading.metrics
        return ServiceReport(
            running=running,
            spooled=_files_in(self._plan.home.spool),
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


def _dag(registration: Registration, reading: DagReading) -> DagReport:
    info, standing = reading.info, reading.standing
    places = [each.place for each in standing.restrictions] + list(standing.trusted)
    names = (reading.tallies.keys() | {place.pool for place in places}) - {UNKNOWN_POOL}
    return DagReport(
        id=registration.cluster,
        key=registration.key,
        file=registration.dag,
        phase=registration.phase,
        held=info.get("held") == "1" and registration.phase is Phase.RUNNING,
        watched=registration.guard is None,
        observing=registration.settings.observe,
        pool_attribute=registration.pool_attribute,
        started=registration.created,
        ended=registration.ended,
        exit_code=registration.exit_code,
        nodes={n.removeprefix("nodes_"): int(v) for n, v in info.items() if n.startswith("nodes_")},
        completions=reading.tallies.get(UNKNOWN_POOL, Tally()).numbers["completions"],
        pools=[_pool(name, reading) for name in sorted(names)],
        unknown=_pool(UNKNOWN_POOL, reading),
        spared=int(info.get("spared", 0)),
        failing_everywhere=standing.failing_everywhere,
        push_error=info.get("push_error") or None,
        read_error=info.get("read_error") or None,
        hooks=[_hook(name, reading.hooks.get(name, {})) for name in registration.settings.hooks],
        decisions=reading.decisions,
        step_seconds=int(info.get("step", 1)),
    )


def _pool(name: str, reading: DagReading) -> PoolReport:
    tally = reading.tallies.get(name) or Tally()
    failures = tally.numbers["failure"]
    cause = max(sorted(+tally.causes), key=tally.causes.__getitem__, default=None)
    restrictions = [each for each in reading.standing.restrictions if each.place.pool == name]
    trusted = reading.standing.trusted
    steps = sorted(reading.timeline.get(name, {}).items())
    return PoolReport(
        name=name,
        successes=tally.numbers["success"],
        failures=failures,
        neutral=tally.numbers["neutral"],
        refunds=tally.numbers["refunds"],
        seconds_to_failure=tally.numbers["failure_ms"] / failures / 1000 if failures else None,
        cause=cause,
        reason=tally.reasons.get(cause or ""),
        restriction=next((each for each in restrictions if each.place.host is None), None),
        trusted=Place(name) in trusted,
        hosts=[each for each in restrictions if each.place.host is not None],
        trusted_hosts=[host for pool, host in trusted if pool == name and host is not None],
        timeline=[Step(start, ends["success"], ends["failure"]) for start, ends in steps],
    )


def _hook(name: str, fields: Mapping[str, str]) -> HookReport:
    calls, failures = int(fields.get("calls", 0)), int(fields.get("failures", 0))
    return HookReport(name, calls, failures, fields.get("error"))
