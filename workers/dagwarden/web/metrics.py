"""The Prometheus collector. Each scrape reads Redis; docs/reference/metrics.md has the list."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from dagwarden.model import State
from dagwarden.state.registration import Phase
from dagwarden.status import DagReport, Histogram, Reporter, ServiceReport
from dagwarden.status.units import plain
from dagwarden.web import labels

MOST_RESTRICTED_POOLS = 50  # named, for each DAG
RESTRICTED = (State.EXCLUDED, State.PROBATION)
Dags = Mapping[str, DagReport]
Samples = Iterable[tuple[tuple[str, ...], float]]


class Metrics(Collector):
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._pools = labels.PoolLabels()
        self._attempts: Counter[tuple[str, ...]] = Counter()

    def collect(self) -> Iterator[Metric]:
        known = self._reporter.registry.all()
        current = labels.current(known, time.time())
        report = self._reporter.report(current[: labels.MOST_DAGS])
        phases = Counter(each.phase for each in known)
        by_phase = [((phase.value,), phases[phase]) for phase in Phase]
        omitted = len(current[labels.MOST_DAGS :])
        yield _gauge("redis_up", "Whether Redis answered.", report.service.redis_error is None)
        yield _gauge("spool_records", "Records kept in the spool.", report.service.spooled)
        yield _gauge("dags_omitted", "Current DAGs that are past the cap on series.", omitted)
        yield _family("dags", "DAGs that the service knows.", ["phase"], by_phase)
        if report.service.redis_error is None:
            self._pools.update(report.dags)
            dags = labels.dag_labels(report.dags)
            running = {label: dag for label, dag in dags.items() if dag.phase is Phase.RUNNING}
            yield from _service(report.service)
            yield from self._counts(dags)
            yield from _progress(dags)
            yield from _decisions(running)
            yield from _pauses(running)
            yield from _jobs(running)
            yield from self._runs(running, report.time)

    def _counts(self, dags: Dags) -> Iterator[Metric]:
        attempts: Counter[tuple[str, ...]] = Counter()
        refunds: Counter[tuple[str, ...]] = Counter()
        evictions: Counter[tuple[str, ...]] = Counter()
        for label, dag in dags.items():
            for pool in (*dag.pools, dag.unknown):
                name = self._pools.of(dag, pool)
                attempts[label, name, "success"] += pool.successes
                attempts[label, name, "failure"] += pool.failures
                attempts[label, name, "neutral"] += pool.neutral
                refunds[label, name] += pool.refunds
                evictions[label, name] += pool.evictions
        # A POST script can turn a counted success into a failure. Prometheus would take a counter
        # that falls for a reset, and count all of it again, so it waits for the truth to catch up.
        for series, count in attempts.items():
            attempts[series] = max(count, self._attempts[series])
        self._attempts, names = attempts, ["dag", "pool", "outcome"]
        yield _family("attempts_total", "Runs of jobs that have ended.", names, attempts.items())
        yield _family("refunds_total", "Retries given back.", names[:2], refunds.items())
        yield _family(
            "evictions_total", "Attempts that were evicted.", names[:2], evictions.items()
        )

    def _runs(self, dags: Dags, now: float) -> Iterator[Metric]:
        running: Counter[tuple[str, ...]] = Counter()
        oldest: dict[tuple[str, ...], float] = {}
        means = []
        for label, dag in dags.items():
            for pool in (*dag.pools, dag.unknown):
                series = label, self._pools.of(dag, pool)
                if pool.oldest_started is not None:
                    running[series] += pool.running
                    oldest[series] = max(oldest.get(series, 0), now - pool.oldest_started)
                if pool.seconds_to_success is not None and series[1] != labels.OTHER:
                    means.append((series, pool.seconds_to_success))
        names = ["dag", "pool"]
        yield _family("running_jobs", "Jobs that run now.", names, running.items())
        yield _family("oldest_job_seconds", "The longest that one has run.", names, oldest.items())
        yield _family("run_seconds", "The mean run time of a success.", names, means)


def _service(service: ServiceReport) -> Iterator[Metric]:
    yield _gauge("following", "Whether logs are being read and decided on.", service.following)
    yield _gauge("backlog_records", "Records that wait to be counted.", service.backlog)
    yield _gauge("hook_backlog_calls", "Events that wait for hooks.", service.waiting_hook_calls)
    if service.beat_age is not None:
        yield _gauge("beat_age_seconds", "Time since the push task last ran.", service.beat_age)
    yield _counter("schedd_calls_total", "Calls to the schedd.", service.schedd_calls)
    yield _counter("push_errors_total", "Pushes to the schedd that failed.", service.push_errors)
    yield _counter(
        "hook_calls_dropped_total", "Hook calls lost to a full queue.", service.dropped_hook_calls
    )
    rejected = [((reason,), count) for reason, count in service.rejected.items()]
    yield _family("rejected_records_total", "Records set aside.", ["reason"], rejected)
    yield _histogram("event_latency_seconds", "From the inbox to counted.", service.event_latency)
    yield _histogram("push_latency_seconds", "From a decision to the schedd.", service.push_latency)


def _progress(dags: Dags) -> Iterator[Metric]:
    each = dags.items()
    files = [((label, dag.file.name), 1) for label, dag in each]
    nodes = [((label, state), n) for label, dag in each for state, n in dag.nodes.items()]
    completions = [((label,), dag.completions) for label, dag in each]
    dropped = [((label,), dag.dropped_records) for label, dag in each]
    hooks = [((label, hook.name), hook) for label, dag in each for hook in dag.hooks]
    calls = [(names, hook.calls) for names, hook in hooks]
    failures = [(names, hook.failures) for names, hook in hooks]
    yield _family("dag_info", "The name of each DAG's file.", ["dag", "file"], files)
    yield _family("nodes", "Nodes, as DAGMan counts them.", ["dag", "state"], nodes)
    yield _family("completions_total", "Reports of the POST shim.", ["dag"], completions)
    yield _family("dropped_records_total", "Counted, and never decided on.", ["dag"], dropped)
    yield _family("hook_calls_total", "Calls of a hook.", ["dag", "hook"], calls)
    yield _family("hook_failures_total", "Calls that raised or hung.", ["dag", "hook"], failures)


def _decisions(dags: Dags) -> Iterator[Metric]:
    each = dags.items()
    counts = [sample for label, dag in each for sample in _restriction_counts(label, dag)]
    pools = [sample for label, dag in each for sample in _restricted_pools(label, dag)]
    spared = [((label,), dag.spared) for label, dag in each]
    failing = [((label,), dag.failing_everywhere) for label, dag in each]
    unpushed = [((label,), dag.push_error is not None) for label, dag in each]
    unread = [((label,), dag.read_error is not None) for label, dag in each]
    yield _family("exclusions", "Places that a DAG avoids now.", ["dag", "scope", "state"], counts)
    yield _family(
        "pool_state", "1 for a pool that is not healthy.", ["dag", "pool", "state"], pools
    )
    yield _family("spared_jobs", "Queued jobs that may use an excluded place.", ["dag"], spared)
    yield _family("failing_everywhere", "Whether jobs fail on every pool.", ["dag"], failing)
    yield _family("push_failing", "Whether the last push failed.", ["dag"], unpushed)
    yield _family("read_failing", "Whether the DAG's log cannot be read.", ["dag"], unread)


def _pauses(dags: Dags) -> Iterator[Metric]:
    counts, pools = [], []
    for label, dag in dags.items():
        paused = [pool for pool in dag.pools if pool.pause]
        counts += [((label, "pool"), len(paused)), ((label, "host"), len(dag.pauses) - len(paused))]
        paused.sort(key=lambda pool: -pool.failures)
        pools += [((label, pool.name), 1) for pool in paused[:MOST_RESTRICTED_POOLS]]
    yield _family("pauses", "Places that get no new jobs for now.", ["dag", "scope"], counts)
    yield _family("pool_paused", "1 for a pool that is paused.", ["dag", "pool"], pools)


def _jobs(dags: Dags) -> Iterator[Metric]:
    jobs = [((label, state), n) for label, dag in dags.items() for state, n in dag.jobs.items()]
    held: Counter[tuple[str, ...]] = Counter()
    for label, dag in dags.items():
        for hold in dag.holds:  # a job's own policy can choose any subcode
            held[label, str(hold.code)] += hold.jobs
    yield _family("jobs", "Jobs in the queue.", ["dag", "state"], jobs)
    yield _family("held_jobs", "Held jobs, by their hold code.", ["dag", "code"], held.items())


def _restriction_counts(label: str, dag: DagReport) -> Samples:
    pools = Counter(pool.state for pool in dag.pools)
    hosts = Counter(host.state for pool in dag.pools for host in pool.hosts)
    for state in RESTRICTED:
        yield (label, "pool", state.value), pools[state]
        yield (label, "host", state.value), hosts[state]


def _restricted_pools(label: str, dag: DagReport) -> Samples:
    pools = [pool for pool in dag.pools if pool.restriction]
    pools.sort(key=lambda pool: -pool.failures)
    return [((label, pool.name, pool.state.value), 1) for pool in pools[:MOST_RESTRICTED_POOLS]]


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"dagwarden_{name}", meaning, value)


def _counter(name: str, meaning: str, value: float) -> Metric:
    return CounterMetricFamily(f"dagwarden_{name}", meaning, value)


def _family(name: str, meaning: str, label_names: list[str], samples: Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"dagwarden_{name}", meaning, labels=label_names)
    for values, number in samples:
        family.add_metric(list(map(plain, values)), number)
    return family


def _histogram(name: str, meaning: str, histogram: Histogram) -> Metric:
    bounds = [*map(str, histogram.bounds), "+Inf"]
    buckets = list(zip(bounds, accumulate(histogram.counts), strict=True))
    return HistogramMetricFamily(f"dagwarden_{name}", meaning, buckets, histogram.seconds)
