"""Draws up a DAG's account: counts and decisions from Redis, failed nodes from its logs."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from dagwarden.condor import dagman_end
from dagwarden.model import Place, State
from dagwarden.report import quoting
from dagwarden.report.account import Account, Change, PoolAccount, Ticket
from dagwarden.report.logged import Logged
from dagwarden.report.ticket import ticket
from dagwarden.state import stderr_samples
from dagwarden.state.registration import Registration
from dagwarden.status import job_words, words
from dagwarden.status.reporter import Reporter, dag_report
from dagwarden.status.snapshot import DagReport, PoolReport, ServiceReport
from dagwarden.status.units import counted
from dagwarden.store import caps

MOST_TICKETS = 50
FEWEST_FAILURES = 2  # that earn a ticket for a pool with no success and no decision
# A paused pool earns one when a job has outlasted every pool's mean so many times, and so long.
HUNG_RUN_TIMES, SHORTEST_HANG = 2, 60.0


def draw_up(reporter: Reporter, registration: Registration) -> Account:
    registration = _as_dagman_left_it(registration)
    assert registration.cluster is not None
    report, logged = reporter.report([registration], history=True), Logged(registration, time)
    dag, now, access_point = report.dags[0], report.time, reporter.plan.home.host
    if not dag.has_counts:
        dag = replace(dag_report(registration, logged.reading()), has_counts=False)
    places = _bad_places(dag, now)
    samples = stderr_samples.load(reporter.registry.folder_of(dag.key))
    changes = [Change(d.time, *d.place, d.state, d.until, d.reason) for d in dag.decisions]
    pools = [_pool(pool) for pool in (*dag.pools, dag.unknown)]
    none_failed = dag.exit_code == 0 and not dag.nodes.get("failed")  # some may have been tolerated
    failed = [] if none_failed else logged.failed_nodes
    return Account(
        time=now,
        id=registration.cluster,
        plain=dag.plain,
        file=str(dag.file),
        access_point=access_point,
        state=dag.state,
        summary=_summary(dag, report.service, now),
        exit_code=dag.exit_code,
        started=dag.started,
        ended=dag.ended,
        nodes=dict(dag.nodes),
        notes=list(_notes(dag, report.service, logged, len(places))),
        failed_nodes=failed,
        stderr=quoting.of_nodes(samples, {each.node for each in failed}),
        pools=sorted(
            (each for each in pools if each.name or each.attempts),
            key=lambda each: (-each.wasted_slot_hours, -each.failures),
        ),
        step_seconds=dag.step_seconds,
        decisions=changes if dag.has_counts else None,
        tickets=[
            Ticket(*place, ticket(dag, place, access_point, now, quoting.of_place(samples, place)))
            for place in places[:MOST_TICKETS]
        ],
    )


def _as_dagman_left_it(registration: Registration) -> Registration:
    """It may have ended while the service was down."""
    if registration.ended or not (end := dagman_end.end_of(registration.dag, registration.cluster)):
        return registration
    removed = end.status == dagman_end.REMOVED
    return replace(registration, ended=end.time, exit_code=end.exit_code, removed=removed)


def _summary(dag: DagReport, service: ServiceReport, now: float) -> str:
    is_stale = dag.ended is None and not service.running
    phase = "running when last seen" if is_stale else words.phase(dag, now)
    jobs = job_words.jobs(dag)
    return "; ".join(filter(None, (phase, words.progress(dag), jobs and f"jobs: {jobs}")))


def _notes(dag: DagReport, service: ServiceReport, logged: Logged, places: int) -> Iterator[str]:
    if not dag.has_counts:
        remedy = "dagwarden doctor" if service.running else "dagwarden up"
        yield (
            "The service does not answer, so this comes from the log alone, and lacks exclusions"
            f" and refunds. For those, run: {remedy}"
        )
    if dag.nodes.get("failed") and not logged.has_events:
        yield "Its log is gone, or a later run has replaced it, so its failures have no place."
    elif not dag.plain and dag.nodes.get("failed", 0) > len(logged.failed_nodes):
        yield f"Some nodes failed before they had a job. {dag.file.name}.dagman.out names them."
    yield from words.dag_notes(dag)
    if len(dag.decisions) >= caps.DECISIONS:
        yield f"Only the last {caps.DECISIONS:,} decisions were kept."
    if places > MOST_TICKETS:
        rest = counted(places - MOST_TICKETS, "more bad place")
        yield f"`dagwarden explain` gives the tickets for {rest}."


def _pool(pool: PoolReport) -> PoolAccount:
    wasted = pool.failures * (pool.seconds_to_failure or 0)
    wasted += pool.evictions * (pool.seconds_to_eviction or 0)
    return PoolAccount(
        name=pool.name or None,
        attempts=pool.successes + pool.failures + pool.neutral,
        successes=pool.successes,
        failures=pool.failures,
        evictions=pool.evictions,
        refunds=pool.refunds,
        seconds_to_success=pool.seconds_to_success,
        seconds_to_failure=pool.seconds_to_failure,
        wasted_slot_hours=wasted / 3600,
        cause=words.cause(pool) or None,
        timeline=list(pool.timeline),
    )


def _bad_places(dag: DagReport, now: float) -> list[Place]:
    """The worst first. A pool that was excluded by order, and did no harm, is not among them."""
    harm = Counter({pool.name: pool.failures + pool.evictions for pool in dag.pools})
    places = {
        each.place
        for each in dag.decisions
        if each.state is not State.HEALTHY and each.place.pool in harm
        if each.examples or (each.state is State.EXCLUDED and harm[each.place.pool])
    }
    if run_times := [pool.seconds_to_success or 0 for pool in dag.pools if pool.successes]:
        long_ago = now - max(HUNG_RUN_TIMES * max(run_times), SHORTEST_HANG)
        places |= {Place(pool.name) for pool in dag.pools if _never_works(pool, long_ago)}
    return sorted(places, key=lambda place: (-harm[place.pool], place.pool, place.host or ""))


def _never_works(pool: PoolReport, long_ago: float) -> bool:
    is_hung = pool.pause is not None and (pool.oldest_started or long_ago) < long_ago
    return not pool.successes and (pool.failures >= FEWEST_FAILURES or is_hung)
