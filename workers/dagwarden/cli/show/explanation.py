"""The evidence on one place, for a reader who has never heard of dagwarden."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dagwarden.model import Attempt, Decision, Outcome, Place, Restriction, State
from dagwarden.report import DagReport, PoolReport, words
from dagwarden.report.units import counted, moment, percent

MOST_JOBS = 10
MOST_NAMED = 3  # jobs or hosts in the paragraph
MOST_DECISIONS = 10


def explanation(dag: DagReport, place: Place, access_point: str, now: float) -> Iterator[str]:
    """A paragraph that stands alone, and then the jobs and the decisions in detail."""
    pool = next(each for each in dag.pools if each.name == place.pool)
    related = [each for each in dag.decisions if each.place.pool == place.pool]
    decisions = [d for d in related if place.host is None or d.place.host in (None, place.host)]
    failed = _failed_jobs(related, place)
    sentences = [
        *_desired(dag, pool, place, access_point, now),
        *_finding(decisions, place, _restriction(pool, place)),
        *_record(dag, pool, place),
        *_named_jobs(failed),
        *_other_hosts(pool, place),
    ]
    yield " ".join(sentences)
    if failed:
        yield from ("", "Failed jobs:")
        yield from (f"  {_job(attempt)}" for attempt in failed)
    if decisions:
        shown = decisions[-MOST_DECISIONS:]
        yield ""
        yield "Decisions:" if shown == decisions else f"The last {len(shown)} decisions:"
        for decision in shown:
            yield from _decision(decision)


def _restriction(pool: PoolReport, place: Place) -> Restriction | None:
    """A host that has no decision of its own is under its pool's."""
    return next((each for each in pool.hosts if each.place == place), pool.restriction)


def _desired(
    dag: DagReport, pool: PoolReport, place: Place, access_point: str, now: float
) -> Iterator[str]:
    restriction = _restriction(pool, place)
    subject = f"Pool {pool.name}" if place.host is None else f"Host {place}"
    verb, ending = ("was", " when that ended") if dag.ended else ("is", "")
    state = words.STATE_PHRASES[restriction.state] if restriction else "healthy"
    if restriction and restriction.place != place:
        state += " with its whole pool"
    workflow = f"DAG {dag.id} ({dag.file.name}, on {access_point})"
    if place.host and not restriction:  # it may never have had a job, or be misspelt
        state = "not restricted"
    yield f"{subject} {verb} {state} for {workflow}{ending}."
    if restriction:
        yield _terms(restriction, now)
    elif pool.trusted or place.host in pool.trusted_hosts:
        yield "It is trusted, so it is never excluded."
    if restriction and dag.observing:
        yield "The DAG is only observed, so its jobs still go there."
    if dag.failing_everywhere:
        yield "The DAG's jobs fail on every pool, which points to the jobs and not to this place."


def _terms(restriction: Restriction, now: float) -> str:
    since = moment(restriction.since)
    if restriction.state is State.PROBATION:
        return f"Probation began at {since}, and allows it only a few jobs until they run well."
    if restriction.until is None:
        return f"The exclusion began at {since}, and lasts until it is readmitted."
    ends = "ends" if restriction.until > now else "was to end"
    return f"The exclusion began at {since} and {ends} at {moment(restriction.until)}."


def _finding(
    decisions: Sequence[Decision], place: Place, restriction: Restriction | None
) -> Iterator[str]:
    """Why it stands as it does, and what first told against it."""
    decided = restriction.place if restriction else place
    own = [each for each in decisions if each.place == decided]
    first = next((each for each in own if each.state is not State.HEALTHY), None)
    if restriction:
        yield restriction.reason
    if first and not (restriction and restriction.since == first.time):
        state = words.STATE_PHRASES[first.state]
        yield f"It was first {state} at {moment(first.time)}: {_lowered(first.reason)}"
    if first and not restriction:
        yield f"It returned to use at {moment(own[-1].time)}: {_lowered(own[-1].reason)}"
    if not first and not restriction:
        yield "No decision has gone against it."


def _record(dag: DagReport, pool: PoolReport, place: Place) -> Iterator[str]:
    where = "there" if place.host is None else "in its pool"
    if pool.failure_share is None:
        yield f"No attempt has succeeded or failed {where} yet."
        return
    attempts = counted(pool.successes + pool.failures, "attempt")
    own = f"{pool.failures:,} of {attempts} {where} failed ({percent(pool.failure_share)})"
    others = [each for each in dag.pools if each is not pool]
    failures = sum(each.failures for each in others)
    if total := failures + sum(each.successes for each in others):
        own += f", against {failures:,} of {total:,} ({percent(failures / total)}) in other pools"
    yield f"In all, {own}."
    if pool.failures:
        after, cause = words.time_to_failure(pool), words.cause(pool).rstrip(".")
        yield f"The failures came after {after} on average, most often with {cause}."
    if pool.refunds:
        yield f"Tries that failed {where} and were given back to their nodes: {pool.refunds:,}."


def _failed_jobs(decisions: Sequence[Decision], place: Place) -> list[Attempt]:
    """The latest that decisions cite."""
    cited = {
        attempt.id: attempt
        for decision in decisions
        for attempt in decision.examples
        if attempt.outcome is Outcome.FAILURE and place.host in (None, attempt.host)
    }
    return sorted(cited.values(), key=lambda attempt: -attempt.ended)[:MOST_JOBS]


def _named_jobs(failed: Sequence[Attempt]) -> Iterator[str]:
    if failed:
        jobs = (f"{_id(a)} on {a.host} at {moment(a.ended)}" for a in failed[:MOST_NAMED])
        yield f"Failed jobs include {'; '.join(jobs)}."


def _other_hosts(pool: PoolReport, place: Place) -> Iterator[str]:
    if place.host is None and pool.hosts:
        named = [f"{each.place.host} ({each.state})" for each in pool.hosts[:MOST_NAMED]]
        if rest := len(pool.hosts) - len(named):
            named.append(f"and {rest:,} more")
        yield f"Hosts that the DAG avoids there: {', '.join(named)}."


def _job(attempt: Attempt) -> str:
    where = f"{_id(attempt)}  node {attempt.node}  on {attempt.host}"
    return f"{moment(attempt.ended)}  {where}  {words.ending(attempt)}"


def _decision(decision: Decision) -> Iterator[str]:
    heading = f"{decision.place} {words.new_state(decision)}"
    yield f"  {moment(decision.time)}  {heading}. {decision.reason}"
    if numbers := words.numbers(decision):
        yield "    " + "; ".join(f"{name}: {value}" for name, value in numbers)


def _id(attempt: Attempt) -> str:
    return f"{attempt.cluster}.{attempt.proc}"


def _lowered(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]
