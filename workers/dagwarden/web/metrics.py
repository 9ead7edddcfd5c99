"""The Prometheus metrics of a snapshot. docs/reference/metrics.md has the list."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from dagwarden.model import State
from dagwarden.state.registration import Phase, Registration
from dagwarden.status.pool import PoolStatus
from dagwarden.status.service import ServiceStatus
from dagwarden.status.snapshot import Snapshot
from dagwarden.status.units import plain
from dagwarden.status.workflow import WorkflowStatus
from dagwarden.store import caps
from dagwarden.web import labels

MOST_RESTRICTED_POOLS = 50  # named, for each DAG
MEANINGS = {
    "redis_up": "Whether Redis answered.",
    "spool_records": "Records kept in the spool.",
    "dags": "DAGs that the service knows.",
    "dags_omitted": "Current DAGs that are past the cap on series.",
    "following": "Whether logs are being read and decided on.",
    "backlog_records": "Records that wait to be counted.",
    "hook_backlog_calls": "Events that wait for hooks.",
    "beat_age_seconds": "Time since the push task last ran.",
    "schedd_calls_total": "Calls to the schedd.",
    "push_errors_total": "Pushes to the schedd that failed.",
    "hook_calls_dropped_total": "Hook calls lost to a full queue.",
    "rejected_records_total": "Records set aside.",
    "dag_info": "The name of each DAG's file.",
    "attempts_total": "Runs of jobs that have ended.",
    "refunds_total": "Retries given back.",
    "evictions_total": "Attempts that were evicted.",
    "nodes": "Nodes, as DAGMan counts them.",
    "completions_total": "Reports of the POST shim.",
    "dropped_records_total": "Counted, and never decided on.",
    "hook_calls_total": "Calls of a hook.",
    "hook_failures_total": "Calls that raised or hung.",
    "exclusions": "Places that a DAG avoids now.",
    "pool_state": "1 for a pool that is not healthy.",
    "pauses": "Places that get no new jobs for now.",
    "pool_paused": "1 for a pool that is paused.",
    "spared_jobs": "Queued jobs that may use an excluded place.",
    "failing_everywhere": "Whether jobs fail on every pool.",
    "outage": "Whether jobs are held back because they have begun to fail everywhere.",
    "silent_successes": "Successes that were too quick to have done their work.",
    "push_failing": "Whether the last push failed.",
    "read_failing": "Whether the DAG's log cannot be read.",
    "jobs": "Jobs in the queue.",
    "held_jobs": "Held jobs, by their hold code.",
    "running_jobs": "Jobs that run now.",
    "oldest_job_seconds": "The longest that one has run.",
    "run_seconds": "The mean run time of a success.",
}
LATENCIES = {"event": "From the inbox to counted.", "push": "From a decision to the schedd."}
Samples = Iterator[tuple[str, dict[str, str], float]]  # those of one series are summed
Series = tuple[str, tuple[tuple[str, str], ...]]


class Metrics(Collector):
    """Gives prometheus_client what the last `update` found."""

    def __init__(self) -> None:
        self._pools = labels.PoolLabels()
        self._attempts: dict[Series, float] = {}
        self._families: list[Metric] = []

    def collect(self) -> Iterable[Metric]:
        return self._families

    def update(self, snapshot: Snapshot, known: Sequence[Registration], omitted: int) -> None:
        values: dict[Series, float] = {}
        for name, named, value in self._samples(snapshot, known, omitted):
            before = values.get(series := (name, tuple(named.items())), 0)
            values[series] = max(before, value) if name == "oldest_job_seconds" else before + value
        if not snapshot.service.redis_error:
            # A POST script can turn a counted success into a failure. Prometheus would take a
            # counter that falls for a reset, so it waits for the truth to catch up.
            counted = (series for series in values if series[0] == "attempts_total")
            self._attempts = {s: max(values[s], self._attempts.get(s, 0)) for s in counted}
            values |= self._attempts
        families = {name: _family(name) for name in MEANINGS}
        for (name, pairs), value in values.items():
            families[name].add_sample(f"dagwarden_{name}", {k: plain(v) for k, v in pairs}, value)
        self._families = [*families.values(), *_latencies(snapshot.service)]

    def _samples(self, snapshot: Snapshot, known: Sequence[Registration], omitted: int) -> Samples:
        yield "redis_up", {}, not snapshot.service.redis_error
        yield "spool_records", {}, snapshot.service.spooled
        yield "dags_omitted", {}, omitted
        phases = Counter(each.phase for each in known)
        yield from (("dags", {"phase": phase.value}, phases[phase]) for phase in Phase)
        if snapshot.service.redis_error:
            return
        yield from _service(snapshot.service)
        self._pools.update(snapshot.dags)
        for label, dag in labels.dag_labels(snapshot.dags).items():
            own = [*_progress(dag), *(_now(dag) if dag.is_running else ())]
            for pool in (*dag.pools, dag.unknown):
                own += _pool(pool, self._pools.of(dag, pool), dag)
            yield from ((name, {"dag": label, **named}, value) for name, named, value in own)


def _service(service: ServiceStatus) -> Samples:
    yield "following", {}, service.following
    yield "backlog_records", {}, service.backlog
    yield "hook_backlog_calls", {}, service.waiting_hook_calls
    if service.beat_age is not None:
        yield "beat_age_seconds", {}, service.beat_age
    for name in ("schedd_calls", "push_errors", "hook_calls_dropped"):
        yield f"{name}_total", {}, service.count(name)
    for reason, count in service.rejected.items():
        yield "rejected_records_total", {"reason": reason}, count


def _progress(dag: WorkflowStatus) -> Samples:
    yield "dag_info", {"file": dag.run.dag.name}, 1
    yield from (("nodes", {"state": state}, number) for state, number in dag.nodes.items())
    yield "completions_total", {}, dag.completions
    yield "dropped_records_total", {}, dag.dropped_records
    for hook in dag.hooks:
        yield "hook_calls_total", {"hook": hook.name}, hook.calls
        yield "hook_failures_total", {"hook": hook.name}, hook.failures


def _pool(pool: PoolStatus, label: str, dag: WorkflowStatus) -> Samples:
    yield "attempts_total", {"pool": label, "outcome": "success"}, pool.successes
    yield "attempts_total", {"pool": label, "outcome": "failure"}, pool.failures
    yield "attempts_total", {"pool": label, "outcome": "neutral"}, pool.neutral
    yield "refunds_total", {"pool": label}, pool.refunds
    yield "evictions_total", {"pool": label}, pool.evictions
    if pool.oldest_started is not None:
        yield "running_jobs", {"pool": label}, pool.running
        yield "oldest_job_seconds", {"pool": label}, dag.now - pool.oldest_started
    if dag.is_running and pool.seconds_to_success is not None and label != labels.OTHER:
        yield "run_seconds", {"pool": label}, pool.seconds_to_success


def _now(dag: WorkflowStatus) -> Samples:
    yield "spared_jobs", {}, dag.spared
    yield "failing_everywhere", {}, dag.desired.failing_everywhere
    yield "outage", {}, dag.outage is not None
    yield "silent_successes", {}, sum(each.successes for each in dag.desired.silences)
    yield "push_failing", {}, dag.push_error is not None
    yield "read_failing", {}, dag.read_error is not None
    yield from (("jobs", {"state": state}, number) for state, number in dag.jobs.items())
    # Without the subcode, for which a job's own policy can choose any number.
    yield from (("held_jobs", {"code": str(hold.code)}, hold.jobs) for hold in dag.holds)
    places = Counter(("host" if e.place.host else "pool", e.state) for e in dag.avoided)
    places.update(("trait", e.state) for e in dag.desired.avoided if e.place.is_trait)
    for scope in ("pool", "host", "trait"):
        yield "pauses", {"scope": scope}, places[scope, State.PAUSED]
        for state in (State.EXCLUDED, State.PROBATION):
            yield "exclusions", {"scope": scope, "state": state}, places[scope, state]
    worst = sorted(dag.pools, key=lambda pool: -pool.failures)
    for pool in [each for each in worst if each.restriction][:MOST_RESTRICTED_POOLS]:
        yield "pool_state", {"pool": pool.name, "state": pool.state}, 1
    for pool in [each for each in worst if each.paused][:MOST_RESTRICTED_POOLS]:
        yield "pool_paused", {"pool": pool.name}, 1


def _family(name: str) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    return Metric(f"dagwarden_{name.removesuffix('_total')}", MEANINGS[name], kind)


def _latencies(service: ServiceStatus) -> Iterator[Metric]:
    bounds = [*map(str, caps.LATENCY_BUCKETS), "+Inf"]
    for name, meaning in () if service.redis_error else LATENCIES.items():
        counts = accumulate(service.count(f"{name}_bucket:{n + 1}") for n in range(len(bounds)))
        buckets = list(zip(bounds, counts, strict=True))
        seconds = service.count(f"{name}_milliseconds") / 1000
        yield HistogramMetricFamily(f"dagwarden_{name}_latency_seconds", meaning, buckets, seconds)
