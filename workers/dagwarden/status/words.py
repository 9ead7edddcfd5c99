"""What the command line and the page both say of a report. Each escapes it in its own way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import ceil

from dagwarden.condor.log.legibility import Fact
from dagwarden.model import Attempt, Cause, Decision, Outcome, Restriction, State
from dagwarden.state.registration import Phase, Registration
from dagwarden.status import job_words
from dagwarden.status.job_words import STATE_PHRASES, some
from dagwarden.status.snapshot import DagReport, PoolReport, RunState, ServiceReport
from dagwarden.status.units import counted, percent, span
from dagwarden.store.counters import cause_of

_RESTRICTED = (State.EXCLUDED, State.PROBATION, State.PAUSED)
_CONCERN = {state: rank for rank, state in enumerate((*_RESTRICTED, State.HEALTHY))}


def by_concern(pools: Sequence[PoolReport]) -> list[PoolReport]:
    def concern(pool: PoolReport) -> tuple[int, bool, int, bool, str]:
        has_yet_to_work = not pool.successes and bool(pool.running or pool.evictions)
        state = _CONCERN[pool.shown_state]
        return state, not pool.shown_hosts, -pool.failures, not has_yet_to_work, pool.name

    return sorted(pools, key=concern)


def by_interest(dags: Sequence[Registration]) -> list[Registration]:
    """Those that run, and then the rest, each with the newest first."""
    return sorted(dags, key=lambda d: (d.phase is not Phase.RUNNING, -(d.ended or d.created)))


def title(cluster: int | None, plain: bool = False) -> str:
    if cluster is None:
        return f"Prepared {'cluster' if plain else 'DAG'}"
    return f"{'Cluster' if plain else 'DAG'} {cluster}"


def phase(dag: DagReport, now: float) -> str:
    age = span((dag.ended or now) - dag.started)
    code = "" if dag.plain else f" with exit code {dag.exit_code}"
    return {
        RunState.PREPARED: "not submitted",
        RunState.RUNNING: f"running for {age}",
        RunState.HELD: f"held, submitted {age} ago",
        RunState.SUCCEEDED: f"succeeded in {age}",
        RunState.FAILED: f"failed after {age}{code}",
        RunState.REMOVED: f"removed after {age}",
        RunState.ENDED: f"ended after {age}",
    }[dag.state]


def progress(dag: DagReport) -> str | None:
    if "total" not in dag.nodes:
        return None
    # DAGMan calls a held job's node queued, so the counts of jobs speak instead where we have them.
    names = ("failed", "removed") if any(dag.jobs.values()) else ("queued", "failed", "removed")
    rest = [f"{dag.nodes[name]:,} {name}" for name in names if dag.nodes.get(name)]
    total = counted(dag.nodes["total"], "job" if dag.plain else "node")
    done = f"{dag.nodes.get('done', 0):,} of {total} done"
    return ", ".join([done, *rest])


def pool_summary(dag: DagReport) -> str:
    """Such as "10 pools by GLIDEIN_Site, 2 excluded"."""
    parts = [f"{counted(len(dag.pools), 'pool')} by {dag.pool_attribute}"]
    for state in _RESTRICTED:
        if pools := sum(pool.shown_state is state for pool in dag.pools):
            parts.append(f"{pools:,} {STATE_PHRASES[state]}")
    for state in _RESTRICTED:
        if hosts := sum(host.state is state for pool in dag.pools for host in pool.shown_hosts):
            parts.append(f"{counted(hosts, 'host')} {STATE_PHRASES[state]}")
    return ", ".join(parts)


def state(pool: PoolReport) -> str:
    is_free = pool.shown_state is State.HEALTHY
    return "trusted" if pool.trusted and is_free else pool.shown_state.value


def share(pool: PoolReport) -> str:
    return "" if pool.failure_share is None else percent(pool.failure_share)


def time_to_failure(pool: PoolReport) -> str:
    return "" if pool.seconds_to_failure is None else span(pool.seconds_to_failure)


def run_time(pool: PoolReport) -> str:
    return "" if pool.seconds_to_success is None else span(pool.seconds_to_success)


def oldest(pool: PoolReport, now: float) -> str:
    return "" if pool.oldest_started is None else span(now - pool.oldest_started)


def time_left(restriction: Restriction | None, dag: DagReport, now: float) -> str:
    if restriction is None or restriction.state is not State.EXCLUDED or dag.ended:
        return ""
    if restriction.until is None:
        return "no end"
    return span(ceil(restriction.until - now)) if restriction.until > now else "lapsed"


def cause(pool: PoolReport) -> str:
    if not pool.cause and not pool.successes and pool.seconds_to_eviction is not None:
        return f"evicted after {span(pool.seconds_to_eviction)}"
    return ": ".join(filter(None, (pool.cause, pool.reason)))


def ending(attempt: Attempt) -> str:
    if attempt.outcome is Outcome.RUNNING:
        return "still running at the time"
    how = cause_of(attempt)
    how = "success" if attempt.outcome is Outcome.SUCCESS else how
    after = f"{how} after {span(attempt.ended - attempt.started)}"
    return f"{after}: {attempt.reason}" if attempt.reason else after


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


def new_state(decision: Decision) -> str:
    length = f" for {span(decision.until - decision.time)}" if decision.until else ""
    return STATE_PHRASES[decision.state] + length


def outage(service: ServiceReport) -> str | None:
    """Why nothing is being protected, if that is so."""
    if service.away:
        return None
    if not service.running:
        return "The service is not running, so no DAG is protected. Start it with: dagwarden up"
    if service.redis_error:
        return f"Redis is down, so DAGs run unprotected until it is back. {service.redis_error}"
    if service.write_error:
        return f"Redis refuses writes, so DAGs run unprotected for now: {service.write_error}"
    if not service.following:
        return "The service is not reading the DAGs' logs. Run: dagwarden doctor"
    if not service.is_beating:
        return "Decisions are not being pushed to the schedd. Run: dagwarden doctor"
    return None


def service_notes(service: ServiceReport) -> Iterator[str]:
    if rejected := sum(service.rejected.values()):
        last = f" The last was {service.last_rejects[0]['reason']}." if service.last_rejects else ""
        yield f"{counted(rejected, 'record')} set aside.{last}"
    if service.dropped_hook_calls:
        yield f"{counted(service.dropped_hook_calls, 'hook call')} dropped from a full queue."


def dag_notes(dag: DagReport, *, public: bool = False) -> Iterator[str]:
    """`public` leaves out what hooks raised, which may quote a token."""
    if dag.observing:
        yield "Observed only: decisions are reported, and no job is changed."
    if dag.failing_everywhere:
        yield "Jobs fail on every pool, so no pool is blamed. Look at the jobs themselves."
    yield from job_words.notes(dag)
    doubted = [pool.name for pool in dag.pools if pool.is_in_doubt and not pool.pause]
    if dag.phase is Phase.RUNNING and doubted:
        yield f"In doubt: {some(doubted)}. Jobs that failed there wait to run once more elsewhere."
    if dag.phase is Phase.RUNNING and dag.not_avoided:
        yield (
            "More places are restricted than a job's ad has room for, so jobs do not avoid"
            f" the {dag.not_avoided:,} that matter least. Exclude whole pools to make room."
        )
    if dag.phase is Phase.RUNNING and dag.spared:
        jobs = counted(dag.spared, "queued job")
        yield f"{jobs} can run nowhere else, and may still use an excluded place."
    if dag.phase is Phase.RUNNING and dag.push_error:
        yield f"Decisions are not reaching the schedd. {dag.push_error}"
    if dag.phase is Phase.RUNNING and dag.progress_error:
        yield f"DAGMan's output cannot be read, so nodes are counted late. {dag.progress_error}"
    yield from _log_notes(dag)
    for hook in dag.hooks:
        if hook.failures:
            calls = counted(hook.calls, "call")
            error = "`dagwarden status` says why." if public else hook.last_error
            yield f"Hook {hook.name} failed in {hook.failures:,} of {calls}: {error}"


def _illegible(dag: DagReport) -> str:
    missing = dag.missing_from_log
    said = f"The log from HTCondor {dag.condor_version} yields no {' and no '.join(missing)}"
    if missing == [Fact.KIND]:
        return (
            f"{said}, so jobs are compared by their nodes' names."
            " If you do not set submit_event_user_notes, upgrade dagwarden."
        )
    return f"{said}, so protection does not work as it should. Check for a newer dagwarden."


def _log_notes(dag: DagReport) -> Iterator[str]:
    if dag.read_error:
        yield f"The {'cluster' if dag.plain else 'DAG'}'s log cannot be read. {dag.read_error}"
    if dag.dropped_records:
        yield (
            f"{counted(dag.dropped_records, 'record')} went into the counts but into no decision,"
            " because the monitor had fallen too far behind."
        )
    if dag.missing_from_log:
        yield _illegible(dag)
    if unknown := dag.unknown.successes + dag.unknown.failures:
        yield (
            f"No pool is known for {counted(unknown, 'attempt')} ({dag.unknown.failures:,} failed)."
            f" Check that the machines have {dag.pool_attribute}."
        )
