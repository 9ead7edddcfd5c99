"""Whole sentences on what is amiss or unusual, for the terminal, the page, reports and doctor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from dagwarden.condor.log.legibility import Fact
from dagwarden.model import Cause, Silence
from dagwarden.state.registration import Coverage
from dagwarden.status import slow, words
from dagwarden.status.service import ServiceStatus
from dagwarden.status.traits import TraitStatus
from dagwarden.status.units import MOST_NAMED, counted, some
from dagwarden.status.workflow import WorkflowStatus

UNLOGGED = {
    Coverage.LATE: (
        "These jobs share no text log, so dagwarden gave them one. A job that had started"
        " by then avoids excluded places, but is neither counted nor refunded."
    ),
    Coverage.NONE: "These jobs share no text log, and --observe adds none, so nothing is counted.",
}


def unprotected(service: ServiceStatus) -> str | None:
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


def of_service(service: ServiceStatus) -> Iterator[str]:
    if rejected := sum(service.rejected.values()):
        last = f" The last was {service.last_rejection}." if service.last_rejection else ""
        yield f"{counted(rejected, 'record')} set aside.{last}"
    if dropped := service.count("hook_calls_dropped"):
        yield f"{counted(dropped, 'hook call')} dropped from a full queue."


def of_workflow(dag: WorkflowStatus, *, public: bool = False) -> Iterator[str]:
    """`public` leaves out what hooks raised, which may quote a token."""
    if dag.outage and dag.run.settings.observe:
        yield f"dagwarden would hold back jobs. {dag.outage.reason}"
    for each in dag.traits:
        yield from of_trait(each, dag)
    silences = [_silence(each, dag) for each in dag.desired.silences]
    yield from _first(silences, "place where jobs end too quickly", "places where they do")
    yield from slow.notes(dag)
    yield from _protection(dag)
    if dag.desired.failing_everywhere and not dag.outage:
        yield "Jobs fail on every pool, so no pool is blamed. Look at the jobs themselves."
    if dag.is_running:
        yield from _pauses(dag)
    only_for = [
        f"{each.place.in_full} is {words.STATES[each.state]} only for {words.kinds(each, dag)}."
        for each in dag.avoided
        if each.kinds
    ]
    yield from _first(only_for, "such place", "such places")
    if dag.is_running:
        yield from _pushing(dag)
    yield from _reading(dag)
    for hook in dag.hooks:
        if hook.failures:
            calls = counted(hook.calls, "call")
            error = "`dagwarden status` says why." if public else hook.last_error
            yield f"Hook {hook.name} failed in {hook.failures:,} of {calls}: {error}"


def of_trait(trait: TraitStatus, dag: WorkflowStatus) -> Iterator[str]:
    """The line for the submit file stands alone, so that it can be copied."""
    if found := trait.restriction:
        jobs = words.kinds(found, dag) if found.kinds else "your jobs"
        yield (
            f"{found.reason} No site is blamed. To keep {jobs} off hosts with {found.place}"
            " for good, put this in the submit file, or join it with && to the requirements there:"
        )
        yield trait.requirements


def _silence(silence: Silence, dag: WorkflowStatus) -> str:
    named = silence.nodes[:MOST_NAMED]
    more = f" and {rest:,} more" if (rest := silence.successes - len(named)) > 0 else ""
    return (
        f"Check {counted(silence.successes, 'job' if dag.plain else 'node')} that ran on"
        f" {silence.place.in_full}: {', '.join(named)}{more}. {silence.reason}"
    )


def _protection(dag: WorkflowStatus) -> Iterator[str]:
    if dag.run.settings.observe:
        yield "Observed only: decisions are reported, and no job is changed."
    elif dag.run.settings.exclude:
        yield f"Pools that get no job: {some(dag.run.settings.exclude)}."
    if dag.unguarded:
        more = f" So do {len(dag.unguarded) - 1:,} more." if dag.unguarded[1:] else ""
        yield f"Not protected: {dag.unguarded[0]}{more}"
    if dag.run.coverage in UNLOGGED:
        yield UNLOGGED[dag.run.coverage]


def _pauses(dag: WorkflowStatus) -> Iterator[str]:
    by_reason = defaultdict(list)
    for pause in dag.desired.pauses:
        if pause.cause not in (Cause.OUTAGE, Cause.SILENCE):  # these have notes of their own
            by_reason[pause.reason].append(pause.place.in_full)
    pauses = [
        f"Paused: {some(sorted(places))}. {'For each: ' * (len(places) > 1)}{reason}"
        for reason, places in by_reason.items()
    ]
    yield from _first(pauses, "reason for a pause", "reasons for pauses")


def _pushing(dag: WorkflowStatus) -> Iterator[str]:
    if dag.not_avoided:
        yield (
            "More places are restricted than a job's ad has room for, so jobs do not avoid"
            f" the {dag.not_avoided:,} that matter least. Exclude whole pools to make room."
        )
    if dag.spared:
        jobs = counted(dag.spared, "queued job")
        yield f"{jobs} can run nowhere else, and may still use an excluded place."
    if dag.push_error:
        yield f"Decisions are not reaching the schedd. {dag.push_error}"


def _reading(dag: WorkflowStatus) -> Iterator[str]:
    if dag.is_running and dag.progress_error:
        yield f"DAGMan's output cannot be read, so nodes are counted late. {dag.progress_error}"
    if dag.read_error:
        yield f"The {'cluster' if dag.plain else 'DAG'}'s log cannot be read. {dag.read_error}"
    if dag.dropped_records:
        yield (
            f"{counted(dag.dropped_records, 'record')} went into the counts but into no decision,"
            " because the monitor had fallen too far behind."
        )
    if dag.missing_from_log:
        yield _illegible(dag.missing_from_log, dag.condor_version)
    if unknown := dag.unknown.successes + dag.unknown.failures:
        yield (
            f"No pool is known for {counted(unknown, 'attempt')} ({dag.unknown.failures:,} failed)."
            f" Machines that lack {dag.run.pool_attribute} are judged one by one."
        )


def _illegible(missing: Sequence[str], version: str) -> str:
    said = f"The log from HTCondor {version} yields no {' and no '.join(missing)}"
    if missing == [Fact.KIND]:
        return (
            f"{said}, so jobs are compared by their nodes' names."
            " If you do not set submit_event_user_notes, upgrade dagwarden."
        )
    return f"{said}, so protection does not work as it should. Check for a newer dagwarden."


def _first(lines: Sequence[str], one: str, many: str) -> Iterator[str]:
    yield from lines[:MOST_NAMED]
    if rest := len(lines[MOST_NAMED:]):
        yield f"`dagwarden status --json` has {rest:,} more {one if rest == 1 else many}."
