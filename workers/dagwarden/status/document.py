"""The report as JSON. Scripts rely on these keys, and docs/reference/status.md lists them."""

from __future__ import annotations

from typing import Any

from dagwarden.model import Attempt, Decision, Restriction
from dagwarden.status import DagReport, PoolReport, Report, ServiceReport

FORMAT = 1
Object = dict[str, Any]


def document(report: Report, error: str | None = None) -> Object:
    return {
        "format": FORMAT,
        "time": report.time,
        "url": report.url,
        "watching_all": report.watches_all,
        "error": error,
        "service": _service(report.service),
        "dags": [_dag(dag) for dag in report.dags],
    }


def _picked(record: object, names: str) -> Object:
    """By name, so that a field added to a record does not become public by accident."""
    return {name: getattr(record, name) for name in names.split()}


def _service(service: ServiceReport) -> Object:
    return {
        **_picked(service, "running away write_error following beat_age"),
        "redis_error": None if service.away else service.redis_error,
        **_picked(service, "backlog spooled schedd_calls push_errors"),
        "rejected": dict(service.rejected),
    }


def _dag(dag: DagReport) -> Object:
    return {
        **_picked(dag, "id key phase held watched observing pool_attribute started ended settled"),
        **_picked(dag, "exit_code completions spared failing_everywhere push_error read_error"),
        **_picked(dag, "not_avoided"),
        **_picked(dag, "state plain exclude unguarded progress_error"),
        "file": str(dag.file),
        "missing_from_log": list(dag.missing_from_log),
        "dropped_records": dag.dropped_records,
        "nodes": dict(dag.nodes),
        "jobs": dict(dag.jobs),
        "holds": [_picked(hold, "code subcode jobs reason") for hold in dag.holds],
        "pauses": [_pause(pause, dag) for pause in dag.pauses],
        "pools": [_pool(pool, dag) for pool in dag.pools],
        "unknown": _picked(dag.unknown, "successes failures neutral"),
        "hooks": [_picked(hook, "name calls failures last_error") for hook in dag.hooks],
        "decisions": [_decision(decision) for decision in dag.decisions],
    }


def _pool(pool: PoolReport, dag: DagReport) -> Object:
    return {
        **_picked(pool, "name state successes failures neutral refunds trusted"),
        "in_doubt": pool.is_in_doubt,
        **_picked(pool, "failure_share seconds_to_failure cause"),
        "cause_text": pool.reason,
        "paused": pool.pause is not None,
        **_picked(pool, "running oldest_started seconds_to_success evictions seconds_to_eviction"),
        **_terms(pool.restriction, dag),
        "hosts": [
            {"name": host.place.host, "state": host.state, **_terms(host, dag)}
            for host in pool.hosts
        ],
        "trusted_hosts": list(pool.trusted_hosts),
    }


def _terms(restriction: Restriction | None, dag: DagReport) -> Object:
    terms = {name: getattr(restriction, name, None) for name in ("until", "reason")}
    return terms | {"kinds": _kinds(restriction, dag) if restriction else []}


def _pause(pause: Restriction, dag: DagReport) -> Object:
    return {
        **_picked(pause.place, "pool host"),
        **_picked(pause, "since reason"),
        "kinds": _kinds(pause, dag),
    }


def _kinds(restriction: Restriction, dag: DagReport) -> list[Object]:
    return [{"id": kind, "node": dag.kinds.get(kind)} for kind in restriction.kinds]


def _decision(decision: Decision) -> Object:
    return {
        **_picked(decision, "time state until reason"),
        **_picked(decision.place, "pool host"),
        "numbers": dict(decision.numbers),
        "examples": [_example(attempt) for attempt in decision.examples],
    }


def _example(attempt: Attempt) -> Object:
    return {"job": f"{attempt.cluster}.{attempt.proc}", **_picked(attempt, "node host")}
