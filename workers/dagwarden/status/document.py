"""The snapshot as JSON. Scripts rely on these keys, and docs/reference/status.md lists them."""

from __future__ import annotations

from typing import Any

from dagwarden.model import Attempt, Decision, Restriction, Silence, State
from dagwarden.status.pool import PoolStatus
from dagwarden.status.snapshot import Snapshot
from dagwarden.status.traits import TraitStatus
from dagwarden.status.waiting import Wait
from dagwarden.status.words import job_id
from dagwarden.status.workflow import RunState, WorkflowStatus
from dagwarden.store.failures import FailureGroup

FORMAT = 1
Object = dict[str, Any]


def document(snapshot: Snapshot, error: str | None = None) -> Object:
    service = snapshot.service
    return {
        "format": FORMAT,
        **_picked(snapshot, "time url", watching_all="watches_all"),
        "error": error,
        "service": {
            **_picked(service, "running away write_error following beat_age"),
            "redis_error": None if service.away else service.redis_error,
            **_picked(service, "backlog spooled rejected"),
            **{name: service.count(name) for name in ("schedd_calls", "push_errors")},
        },
        "dags": [_dag(dag) for dag in snapshot.dags],
    }


def _picked(record: object, names: str, **renamed: str) -> Object:
    """By name, so that a field added to a record does not become public by accident."""
    fields = {name: name for name in names.split()} | renamed
    return {key: getattr(record, name) for key, name in fields.items()}


def _dag(dag: WorkflowStatus) -> Object:
    return {
        **_picked(dag.run, "key phase watched pool_attribute", id="cluster"),
        **_picked(dag.run, "ended exit_code", started="created"),
        **_picked(dag.run.settings, "exclude", observing="observe"),
        **_picked(dag, "state plain settled unguarded nodes jobs completions spared not_avoided"),
        **_picked(dag, "push_error read_error progress_error missing_from_log dropped_records"),
        "file": str(dag.run.dag),
        "held": dag.state is RunState.HELD,
        "failing_everywhere": dag.desired.failing_everywhere,
        "waiting": [_wait(each) for each in dag.waits],
        "failures": [_failures(each) for each in dag.failures],
        "holds": [hold._asdict() for hold in dag.holds],
        "pauses": [_pause(pause, dag) for pause in dag.avoided if pause.state is State.PAUSED],
        "outage": dag.outage and _picked(dag.outage, "since probes") | _terms(dag.outage, dag),
        "traits": [_trait(trait, dag) for trait in dag.traits],
        "silences": [_silence(silence) for silence in dag.desired.silences],
        "pools": [_pool(pool, dag) for pool in dag.pools],
        "unknown": _picked(dag.unknown, "successes failures neutral"),
        "no_pool": _hosts(dag.unknown, dag),
        "hooks": [hook._asdict() for hook in dag.hooks],
        "decisions": [each.place.as_json() | _decision(each) for each in dag.decisions],
    }


def _wait(wait: Wait) -> Object:
    examples = [{"node": node, "job": job} for node, job in wait.group.examples]
    terms = {"since": wait.group.since or None, "examples": examples}
    return {"cause": wait.reason, **_picked(wait.group, "jobs reason"), **terms}


def _failures(group: FailureGroup) -> Object:
    names = "evidence ending reason nodes examples saved pending places stderr_file"
    return {"fault": group.evidence.fault, **_picked(group, names)}


def _pool(pool: PoolStatus, dag: WorkflowStatus) -> Object:
    return {
        **_picked(pool, "name state successes failures neutral refunds trusted in_doubt paused"),
        **_picked(pool, "failure_share seconds_to_failure cause_text", cause="cause_label"),
        **_picked(pool, "running oldest_started seconds_to_success evictions seconds_to_eviction"),
        **_terms(pool.restriction, dag),
        **_hosts(pool, dag),
    }


def _hosts(pool: PoolStatus, dag: WorkflowStatus) -> Object:
    hosts = [
        {"name": each.place.host, "part": each.place.as_json()["part"], "state": each.state}
        | _terms(each, dag)
        for each in pool.hosts
        if each.state is not State.PAUSED
    ]
    return {"hosts": hosts, "trusted_hosts": pool.trusted_hosts}


def _trait(trait: TraitStatus, dag: WorkflowStatus) -> Object:
    return {
        **trait.trait._asdict(),
        **_picked(trait, "state requirements"),
        "paused": trait.pause is not None,
        **_terms(trait.restriction or trait.pause, dag),
        "decisions": [_decision(each) for each in trait.decisions],
    }


def _silence(silence: Silence) -> Object:
    return silence.place.as_json() | _picked(silence, "reason successes nodes")


def _terms(restriction: Restriction | None, dag: WorkflowStatus) -> Object:
    if restriction is None:
        return {"until": None, "reason": None, "kinds": []}
    kinds = [{"id": kind, "node": dag.node_of_kind.get(kind)} for kind in restriction.kinds]
    return {**_picked(restriction, "until reason"), "kinds": kinds}


def _pause(pause: Restriction, dag: WorkflowStatus) -> Object:
    return {**pause.place.as_json(), "since": pause.since, **_terms(pause, dag)}


def _decision(decision: Decision) -> Object:
    return {
        **_picked(decision, "time state until reason numbers"),
        "examples": [_example(attempt) for attempt in decision.examples],
    }


def _example(attempt: Attempt) -> Object:
    return {"job": job_id(attempt), **_picked(attempt, "node host")}
