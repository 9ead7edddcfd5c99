"""The evidence on one place, for a reader who has never heard of dagwarden.

The page serves this text too, so it reads no stderr itself: `explain` and `report` hand that in.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from dagwarden.model import Attempt, Cause, Decision, Outcome, Place, Restriction, State
from dagwarden.report.comparison import comparison
from dagwarden.status import job_words, words
from dagwarden.status.snapshot import DagReport, PoolReport
from dagwarden.status.units import moment, plain
from dagwarden.store.counters import is_eviction

MOST_JOBS = 10
MOST_NAMED = 3  # jobs or hosts in the paragraph
MOST_DECISIONS = 10
_SORTS = {Outcome.FAILURE: "Failed", Outcome.RUNNING: "Stuck"}


def ticket(
    dag: DagReport, place: Place, access_point: str, now: float, stderr: Iterable[str] = ()
) -> str:
    """A paragraph that stands alone, the lines of `stderr`, and then the jobs and the decisions."""
    paragraph, *details = _lines(dag, place, access_point, now)
    return "\n".join(map(plain, (paragraph, *stderr, *details)))


def _lines(dag: DagReport, place: Place, access_point: str, now: float) -> Iterator[str]:
    pool = next(each for each in dag.pools if each.name == place.pool)
    related = [each for each in dag.decisions if each.place.pool == place.pool]
    decisions = [d for d in related if place.host is None or d.place.host in (None, place.host)]
    restriction = _restriction(pool, place)
    decided = restriction.place if restriction else place
    own = [each for each in decisions if each.place == decided]
    cited = defaultdict(list)
    for attempt in _cited_jobs(related, place):
        cited[_sort_of(attempt) or ""].append(attempt)
    sentences = [
        _opening(dag, place, _state(pool, place, own), access_point),
        *_desired(dag, pool, place, now),
        *_finding(own, restriction, pool),
        *comparison(dag, pool, place, own, now),
        *(_named_jobs(sort, jobs) for sort, jobs in cited.items()),
        *_other_hosts(pool, place),
    ]
    yield " ".join(sentences)
    for sort, jobs in cited.items():
        yield from ("", f"{sort} jobs:")
        yield from (f"  {_job(attempt)}" for attempt in jobs)
    if decisions:
        shown = decisions[-MOST_DECISIONS:]
        yield ""
        yield "Decisions:" if shown == decisions else f"The last {len(shown)} decisions:"
        for decision in shown:
            yield from _decision(decision)


def _restriction(pool: PoolReport, place: Place) -> Restriction | None:
    """A host that has no decision of its own is under its pool's."""
    own = (each for each in pool.shown_hosts if each.place == place)
    return next(own, pool.restriction or pool.pause)


def _state(pool: PoolReport, place: Place, own: Sequence[Decision]) -> str:
    if restriction := _restriction(pool, place):
        whose = "" if restriction.place == place else " with its whole pool"
        return job_words.STATE_PHRASES[restriction.state] + whose
    if place.host:  # it may never have had a job, or be misspelt
        return "not restricted"
    return "failing jobs" if _only_fails(pool) and not own else "healthy"


def _opening(dag: DagReport, place: Place, state: str, access_point: str) -> str:
    subject = f"Pool {place}" if place.host is None else f"Host {place}"
    verb, ending = ("was", " when that ended") if dag.ended else ("is", "")
    work = f"{'cluster' if dag.plain else 'DAG'} {dag.id} ({dag.file.name}, on {access_point})"
    return f"{subject} {verb} {state} for {work}{ending}."


def _desired(dag: DagReport, pool: PoolReport, place: Place, now: float) -> Iterator[str]:
    restriction = _restriction(pool, place)
    if restriction:
        yield _terms(restriction, now)
        if restriction.kinds:
            yield f"That applies only to {job_words.kinds(restriction, dag)}."
    elif pool.trusted or place.host in pool.trusted_hosts:
        yield "It is trusted, so it is never excluded."
    if restriction and dag.observing:
        yield "The work is only observed, so its jobs still go there."
    if dag.failing_everywhere:
        yield "The jobs fail on every pool, which points to the jobs and not to this place."


def _only_fails(pool: PoolReport) -> bool:
    return pool.failures > 0 and not pool.successes


def _terms(restriction: Restriction, now: float) -> str:
    since = moment(restriction.since)
    if restriction.state is State.PAUSED:
        return f"The pause began at {since}. It keeps new jobs away, and blames nobody."
    if restriction.state is State.PROBATION:
        return f"Probation began at {since}, and allows it only a few jobs until they run well."
    if restriction.until is None:
        return f"The exclusion began at {since}, and lasts until it is readmitted."
    ends = "ends" if restriction.until > now else "was to end"
    return f"The exclusion began at {since} and {ends} at {moment(restriction.until)}."


def _finding(
    own: Sequence[Decision], restriction: Restriction | None, pool: PoolReport
) -> Iterator[str]:
    """Why it stands as it does, and what first told against it."""
    first = next((each for each in own if each.state is not State.HEALTHY), None)
    if restriction:
        yield restriction.reason
    if first and not (restriction and restriction.since == first.time):
        state = job_words.STATE_PHRASES[first.state]
        yield f"It was first {state} at {moment(first.time)}: {_lowered(first.reason)}"
    if first and not restriction:
        yield f"It returned to use at {moment(own[-1].time)}: {_lowered(own[-1].reason)}"
    if not (first or restriction or _only_fails(pool)):
        yield "No decision has gone against it."


def _cited_jobs(decisions: Sequence[Decision], place: Place) -> list[Attempt]:
    """The latest that decisions cite against the place."""
    cited = {
        attempt.id: attempt
        for decision in decisions
        for attempt in decision.examples
        if _sort_of(attempt) and place.host in (None, attempt.host)
        if attempt.outcome is not Outcome.RUNNING or decision.cause is Cause.HANG
    }
    return sorted(cited.values(), key=lambda attempt: -_time_of(attempt))[:MOST_JOBS]


def _sort_of(attempt: Attempt) -> str | None:
    return "Evicted" if is_eviction(attempt) else _SORTS.get(attempt.outcome)


def _time_of(attempt: Attempt) -> float:
    return attempt.started if attempt.outcome is Outcome.RUNNING else attempt.ended


def _named_jobs(sort: str, jobs: Sequence[Attempt]) -> str:
    when = "since" if jobs[0].outcome is Outcome.RUNNING else "at"
    named = (f"{_id(a)} on {a.host} {when} {moment(_time_of(a))}" for a in jobs[:MOST_NAMED])
    return f"{sort} jobs include {'; '.join(named)}."


def _other_hosts(pool: PoolReport, place: Place) -> Iterator[str]:
    if place.host is None and (hosts := pool.shown_hosts):
        named = [f"{each.place.host} ({each.state})" for each in hosts[:MOST_NAMED]]
        if rest := len(hosts) - len(named):
            named.append(f"and {rest:,} more")
        yield f"Hosts that the work avoids there: {', '.join(named)}."


def _job(attempt: Attempt) -> str:
    node = "" if attempt.node == _id(attempt) else f"  node {attempt.node}"
    where = f"{_id(attempt)}{node}  on {attempt.host}"
    return f"{moment(_time_of(attempt))}  {where}  {words.ending(attempt)}"


def _decision(decision: Decision) -> Iterator[str]:
    heading = f"{decision.place} {words.new_state(decision)}"
    yield f"  {moment(decision.time)}  {heading}. {decision.reason}"
    if numbers := words.numbers(decision):
        yield "    " + "; ".join(f"{name}: {value}" for name, value in numbers)


def _id(attempt: Attempt) -> str:
    return f"{attempt.cluster}.{attempt.proc}"


def _lowered(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]
