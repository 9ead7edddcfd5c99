"""The evidence on one place, for a reader who has never heard of dagwarden.

The page serves this text too, so it reads no stderr itself: `explain` and `report` hand that in.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from dagwarden.model import Attempt, Cause, Decision, Outcome, Place, Restriction, State
from dagwarden.report.comparison import comparison
from dagwarden.status import notes, words
from dagwarden.status.units import moment, plain, some
from dagwarden.status.workflow import WorkflowStatus
from dagwarden.store.counters import is_eviction

MOST_JOBS = MOST_DECISIONS = 10
MOST_NAMED = 3  # jobs or hosts in the paragraph
_SORTS = {Outcome.FAILURE: "Failed", Outcome.RUNNING: "Stuck"}


def ticket(dag: WorkflowStatus, place: Place, access_point: str, stderr: Iterable[str] = ()) -> str:
    """A paragraph that stands alone, the lines of `stderr`, and then the jobs and the decisions."""
    if place.is_trait:
        paragraph, details = _of_trait(dag, place)
    else:
        case = _Case(dag, place._replace(trait=None))
        paragraph, details = (
            [" ".join(case.sentences(access_point))],
            _details(case.cited, case.decisions),
        )
    return "\n".join(map(plain, (*paragraph, *stderr, *details)))


def _of_trait(dag: WorkflowStatus, place: Place) -> tuple[list[str], Iterator[str]]:
    """This one is for the user."""
    trait = next(each for each in dag.traits if each.trait == place.trait)
    said = f"{place} is paused. {trait.pause.reason}" if trait.pause else f"{place} is in full use."
    cited = _cited_jobs(trait.decisions, lambda _: True)
    return list(notes.of_trait(trait, dag)) or [said], _details(cited, trait.decisions)


class _Case:
    def __init__(self, dag: WorkflowStatus, place: Place) -> None:
        self.dag, self.place = dag, place
        self.pool = pool = next(
            each for each in (*dag.pools, dag.unknown) if each.name == place.pool
        )
        related = [each for each in dag.decisions if each.place.pool == place.pool]
        self.decisions = [
            d for d in related if not place.host or d.place.host in (None, place.host)
        ]
        self.cited = _cited_jobs(
            related, lambda a: place.host in (None, a.host) and not dag.is_by_a_trait(a)
        )
        # The host's own restriction, or else its pool's, or else that of one of its parts.
        own = [each for each in pool.hosts if each.place.host == place.host]
        whole = next((each for each in own if not each.place.trait), pool.standing)
        self.restriction = whole or next(iter(own), None)
        decided = self.restriction.place if self.restriction else place
        self.own = [each for each in related if each.place.host == decided.host]

    def sentences(self, access_point: str) -> Iterator[str]:
        run, subject = self.dag.run, "Host" if self.place.host else "Pool"
        verb, when = ("was", " when that ended") if run.ended else ("is", "")
        work = f"{'cluster' if self.dag.plain else 'DAG'} {run.cluster}"
        work += f" ({run.dag.name}, on {access_point})"
        yield f"{subject} {self.place} {verb} {self._state()} for {work}{when}."
        yield from self._terms()
        yield from self._finding()
        yield from comparison(self.dag, self.pool, self.place, self.own)
        for sort, jobs in self.cited.items():
            yield f"{sort} jobs include {'; '.join(map(_named, jobs[:MOST_NAMED]))}."
        if not self.place.host and self.pool.hosts:
            hosts = [f"{words.host(each.place)} ({each.state})" for each in self.pool.hosts]
            yield f"Hosts that the work avoids there: {some(hosts, MOST_NAMED)}."

    def _state(self) -> str:
        if self.restriction:
            state, place = words.STATES[self.restriction.state], self.restriction.place
            if place.trait:
                return f"partly {state} ({place})"
            return state if place == self.place else f"{state} with its whole pool"
        if self.place.host:  # it may never have had a job, or be misspelt
            return "not restricted"
        return "failing jobs" if self.pool.only_fails else "healthy"

    def _terms(self) -> Iterator[str]:
        if restriction := self.restriction:
            yield _duration(restriction, self.dag.now)
            if restriction.kinds:
                yield f"That applies only to {words.kinds(restriction, self.dag)}."
            if self.dag.run.settings.observe:
                yield "The work is only observed, so its jobs still go there."
        elif self.pool.trusted or self.place.host in self.pool.trusted_hosts:
            yield "It is trusted, so it is never excluded."
        if self.dag.desired.failing_everywhere:
            yield "The jobs fail on every pool, which points to the jobs and not to this place."

    def _finding(self) -> Iterator[str]:
        """Why it stands as it does, and what first told against it."""
        first = next((each for each in self.own if each.state is not State.HEALTHY), None)
        if self.restriction:
            yield self.restriction.reason
        if first and not (self.restriction and self.restriction.since == first.time):
            yield f"It was first {words.STATES[first.state]} {_when_and_why(first)}"
        if first and not self.restriction:
            yield f"It returned to use {_when_and_why(self.own[-1])}"
        if not (first or self.restriction or self.pool.only_fails):
            yield "No decision has gone against it."


def _details(cited: Mapping[str, list[Attempt]], decisions: Sequence[Decision]) -> Iterator[str]:
    for sort, jobs in cited.items():
        yield from ("", f"{sort} jobs:", *map(_listed, jobs))
    if shown := decisions[-MOST_DECISIONS:]:
        yield from ("", "Decisions:" if shown == decisions else f"The last {len(shown)} decisions:")
    for each in shown:
        yield f"  {moment(each.time)}  {each.place.in_full} {words.new_state(each)}. {each.reason}"
        if numbers := words.numbers(each):
            yield "    " + "; ".join(f"{name}: {value}" for name, value in numbers)


def _duration(restriction: Restriction, now: float) -> str:
    since = moment(restriction.since)
    if restriction.state is State.PAUSED:
        return f"The pause began at {since}. It keeps new jobs away, and blames nobody."
    if restriction.state is State.PROBATION:
        return f"Probation began at {since}, and allows it only a few jobs until they run well."
    if restriction.until is None:
        return f"The exclusion began at {since}, and lasts until it is readmitted."
    ends = "ends" if restriction.until > now else "was to end"
    return f"The exclusion began at {since} and {ends} at {moment(restriction.until)}."


def _when_and_why(decision: Decision) -> str:
    return f"at {moment(decision.time)}: {decision.reason[:1].lower()}{decision.reason[1:]}"


def _cited_jobs(
    decisions: Sequence[Decision], counts: Callable[[Attempt], bool]
) -> dict[str, list[Attempt]]:
    """The latest that decisions cite against the place, by what became of them."""
    cited = {
        attempt.id: (sort, attempt)
        for decision in decisions
        for attempt in decision.examples
        if (sort := "Evicted" if is_eviction(attempt) else _SORTS.get(attempt.outcome))
        if counts(attempt)
        if attempt.outcome is not Outcome.RUNNING or decision.cause is Cause.HANG
    }
    found = defaultdict(list)
    for sort, attempt in sorted(cited.values(), key=lambda each: -_time_of(each[1]))[:MOST_JOBS]:
        found[sort].append(attempt)
    return found


def _time_of(attempt: Attempt) -> float:
    return attempt.started if attempt.outcome is Outcome.RUNNING else attempt.ended


def _named(attempt: Attempt) -> str:
    when = "since" if attempt.outcome is Outcome.RUNNING else "at"
    return f"{words.job_id(attempt)} on {attempt.host} {when} {moment(_time_of(attempt))}"


def _listed(attempt: Attempt) -> str:
    job = words.job_id(attempt)
    node = "" if attempt.node == job else f"  node {attempt.node}"
    return f"  {moment(_time_of(attempt))}  {job}{node}  on {attempt.host}  {words.ending(attempt)}"
