"""The phrases that terminal, page, mail and report share. Each escapes them in its own way."""

from __future__ import annotations

from math import ceil

from dagwarden.model import Attempt, Cause, Decision, Outcome, Place, Removal, Restriction, State
from dagwarden.status.pool import RESTRICTED, Counts, PoolStatus
from dagwarden.status.units import counted, hours, percent, some, span
from dagwarden.status.workflow import RunState, WorkflowStatus
from dagwarden.store.counters import cause_of

NO_POOL = "(no pool)"
STATES = {
    State.HEALTHY: "in full use",
    State.EXCLUDED: "excluded",
    State.PROBATION: "on probation",
    State.PAUSED: "paused",
}


def title(cluster: int | None, plain: bool = False) -> str:
    if cluster is None:
        return f"Prepared {'cluster' if plain else 'DAG'}"
    return f"{'Cluster' if plain else 'DAG'} {cluster}"


def phase(dag: WorkflowStatus) -> str:
    if dag.is_running and not dag.is_followed:
        return "running when last seen"
    age = span((dag.run.ended or dag.now) - dag.run.created)
    code = "" if dag.plain else f" with exit code {dag.run.exit_code}"
    return {
        RunState.PREPARED: "not submitted",
        RunState.RUNNING: f"running for {age}",
        RunState.HELD: f"held, submitted {age} ago",
        RunState.SUCCEEDED: f"succeeded in {age}",
        RunState.FAILED: f"failed after {age}{code}",
        RunState.REMOVED: f"removed after {age}",
        RunState.ENDED: f"ended after {age}",
    }[dag.state]


def progress(dag: WorkflowStatus) -> str:
    if "total" not in dag.nodes:
        return ""
    # DAGMan calls a held job's node queued, so the counts of jobs speak instead where we have them.
    names = ("failed", "removed") if any(dag.jobs.values()) else ("queued", "failed", "removed")
    rest = [f"{dag.nodes[name]:,} {name}" for name in names if dag.nodes.get(name)]
    total = counted(dag.nodes["total"], "job" if dag.plain else "node")
    return ", ".join([f"{dag.nodes.get('done', 0):,} of {total} done", *rest])


def jobs(dag: WorkflowStatus) -> str:
    """Such as "3 running, 4 held"."""
    return ", ".join(f"{number:,} {state}" for state, number in dag.jobs.items() if number)


def pool_summary(dag: WorkflowStatus) -> str:
    """Such as "10 pools by GLIDEIN_Site, 2 excluded"."""
    parts = [f"{counted(len(dag.pools), 'pool')} by {dag.run.pool_attribute}"]
    pools = [pool.shown_state for pool in dag.pools]
    hosts = [host.state for pool in dag.shown_pools for host in pool.hosts]
    parts += (f"{pools.count(s):,} {STATES[s]}" for s in RESTRICTED if s in pools)
    parts += (f"{counted(hosts.count(s), 'host')} {STATES[s]}" for s in RESTRICTED if s in hosts)
    if traits := sum(bool(each.restriction or each.pause) for each in dag.traits):
        parts.append(f"{counted(traits, 'trait')} avoided")
    return ", ".join(parts)


def state(pool: PoolStatus) -> str:
    if pool.standing:
        return pool.standing.state
    if not pool.name:  # its hosts have nothing in common
        return ""
    if pool.trusted:
        return "trusted"
    if pool.failures > pool.successes:
        return "failing"
    return State.HEALTHY if pool.successes else "unproven"


def change(name: str) -> str:
    """The state that a decision gives. A place may return to use and still fail every job."""
    return "in use" if name == State.HEALTHY else name


def host(place: Place) -> str:
    """As it stands under its pool."""
    return f"{place.host} ({place})" if place.trait else f"{place.host}"


def figures(pool: Counts) -> dict[str, str]:
    """By the head of their column, in any table of pools."""
    return {
        "Attempts": f"{pool.attempts:,}",
        "OK": f"{pool.successes:,}",
        "Run time": span(pool.seconds_to_success),
        "Failed": f"{pool.failures:,}",
        "Share": "-" if pool.failure_share is None else percent(pool.failure_share),
        "Fails in": span(pool.seconds_to_failure),
        "Evicted": f"{pool.evictions:,}",
        "Slot hours wasted": hours(pool.wasted_slot_hours),
        "Refunds": f"{pool.refunds:,}",
    }


def live_figures(pool: PoolStatus, now: float) -> dict[str, str]:
    oldest = None if pool.oldest_started is None else now - pool.oldest_started
    return {"Running": f"{pool.running:,}", "Oldest": span(oldest), **figures(pool)}


def live_heads(dag: WorkflowStatus) -> list[str]:
    """Those of the figures that the terminal and the page show, less any that would be empty."""
    running = ["Running", "Oldest"] * any(pool.running for pool in dag.shown_pools)
    evicted = ["Evicted"] * bool(dag.total.evictions)
    return [*running, "OK", "Run time", "Failed", "Share", "Fails in", *evicted, "Refunds"]


def time_left(restriction: Restriction | None, dag: WorkflowStatus) -> str:
    if restriction is None or restriction.state is not State.EXCLUDED or dag.run.ended:
        return ""
    if restriction.until is None:
        return "no end"
    return span(ceil(restriction.until - dag.now)) if restriction.until > dag.now else "lapsed"


def kinds(restriction: Restriction, dag: WorkflowStatus) -> str:
    """The jobs that a restriction for some kinds applies to."""
    nodes = [node for kind in restriction.kinds if (node := dag.node_of_kind.get(kind))]
    if not nodes:
        return f"{counted(len(restriction.kinds), 'kind')} of job"
    unnamed = len(restriction.kinds) - len(nodes)
    rest = f" and {counted(unnamed, 'other kind')}" if unnamed else ""
    noun = "" if dag.plain else f"node{'s' * (len(nodes) > 1)} "
    return f"jobs like {noun}{some(nodes)}{rest}"


def job_id(job: Attempt | Removal) -> str:
    return f"{job.cluster}.{job.proc}"


def ending(attempt: Attempt) -> str:
    if attempt.outcome is Outcome.RUNNING:
        return "still running at the time"
    how = "success" if attempt.outcome is Outcome.SUCCESS else cause_of(attempt)
    after = f"{how} after {span(attempt.ended - attempt.started)}"
    return f"{after}: {attempt.reason}" if attempt.reason else after


def new_state(decision: Decision) -> str:
    length = f" for {span(decision.until - decision.time)}" if decision.until else ""
    return STATES[decision.state] + length


def numbers(decision: Decision) -> list[tuple[str, str]]:
    labels = {"failures_elsewhere": f"{setback(decision)}s elsewhere"}
    return [
        (labels.get(name) or name.replace("_", " "), _figure(value))
        for name, value in decision.numbers.items()
    ]


def setback(decision: Decision) -> str:
    """What `failures_elsewhere` counts, which is whatever the place itself was faulted for."""
    return {Cause.EVICTIONS: "eviction", Cause.HANG: "stuck job"}.get(decision.cause, "failure")


def _figure(value: float) -> str:
    """Odds can have a hundred digits."""
    return f"{value:.1e}" if abs(value) >= 1e12 else f"{value:,.3f}".rstrip("0").rstrip(".")
