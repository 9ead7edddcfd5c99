"""Draws up an account: counts and decisions from the status, failed nodes from the logs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from dagwarden.model import Decision
from dagwarden.report import quoting
from dagwarden.report.account import Account, BadTrait, Change, SilentPlace, Ticket
from dagwarden.report.grounds import Case, Grounds
from dagwarden.report.logged import Logged
from dagwarden.report.ticket import ticket
from dagwarden.state.stderr_samples import StderrSample
from dagwarden.status import notes, words
from dagwarden.status.answers import answers
from dagwarden.status.pool import Counts, PoolStatus
from dagwarden.status.units import counted
from dagwarden.status.workflow import WorkflowStatus
from dagwarden.store import caps

MOST_TICKETS = 50


def draw_up(
    dag: WorkflowStatus,
    logged: Logged,
    samples: Sequence[StderrSample],
    quotes: Mapping[str, str],
    access_point: str,
) -> Account:
    run = dag.run
    assert run.cluster is not None
    if not dag.has_counts:
        dag = WorkflowStatus(run, logged.summary, dag.now, dag.unguarded, False, dag.is_followed)
    bad, jobs = Grounds(dag, logged.runs).due(), words.jobs(dag)
    outline = words.phase(dag), words.progress(dag), jobs and f"jobs: {jobs}"
    pools = [_counts(pool) for pool in (*dag.pools, dag.unknown) if pool.name or pool.attempts]
    none_failed = run.exit_code == 0 and not dag.nodes.get("failed")  # some may have been tolerated
    failed = [] if none_failed else logged.failed_nodes
    return Account(
        time=dag.now,
        id=run.cluster,
        plain=dag.plain,
        file=str(run.dag),
        access_point=access_point,
        state=dag.state,
        summary="; ".join(filter(None, outline)),
        exit_code=run.exit_code,
        started=run.created,
        ended=run.ended,
        nodes=dag.nodes,
        notes=list(_notes(dag, logged, len(bad))),
        answers=answers(dag, quotes, whole=True),
        failed_nodes=failed,
        stderr=quoting.of_nodes(samples, {each.node for each in failed}),
        pools=sorted(pools, key=lambda each: (-each.wasted_slot_hours, -each.failures)),
        step_seconds=dag.step_seconds,
        decisions=list(map(_change, dag.decisions)) if dag.has_counts else None,
        tickets=[_ticket(dag, case, samples, access_point) for case in bad[:MOST_TICKETS]],
        traits=[
            BadTrait(*each.trait, each.restriction.reason, each.requirements)
            for each in dag.traits
            if each.restriction
        ],
        silences=[
            SilentPlace(*each.place[:2], each.reason, each.successes, list(each.nodes))
            for each in dag.desired.silences
        ],
    )


def _ticket(
    dag: WorkflowStatus, case: Case, samples: Sequence[StderrSample], access_point: str
) -> Ticket:
    stderr = quoting.of_place(samples, case.place, case.excused)
    return Ticket(*case.place[:2], ticket(dag, case, access_point, stderr))


def _change(each: Decision) -> Change:
    terms = {name: getattr(each, name) for name in ("time", "state", "until", "reason")}
    return Change(**each.place.as_json(), **terms)


def _counts(pool: PoolStatus) -> Counts:
    counts = Counts(*msgspec.structs.astuple(pool)[: len(Counts.__struct_fields__)])
    return msgspec.structs.replace(counts, name=pool.name or None)


def _notes(dag: WorkflowStatus, logged: Logged, places: int) -> Iterator[str]:
    if not dag.has_counts:
        yield (
            "The service does not answer, so this comes from the log alone, and lacks exclusions"
            f" and refunds. For those, run: dagwarden {'doctor' if dag.is_followed else 'up'}"
        )
    if dag.nodes.get("failed") and not logged.has_events:
        yield "Its log is gone, or a later run has replaced it, so its failures have no place."
    elif not dag.plain and dag.nodes.get("failed", 0) > len(logged.failed_nodes):
        yield f"Some nodes failed before they had a job. {dag.run.dag.name}.dagman.out names them."
    yield from notes.of_workflow(dag)
    if len(dag.history) >= caps.DECISIONS:
        yield f"Only the last {caps.DECISIONS:,} decisions were kept."
    if places > MOST_TICKETS:
        rest = counted(places - MOST_TICKETS, "more bad place")
        yield f"`dagwarden explain` gives the tickets for {rest}."
