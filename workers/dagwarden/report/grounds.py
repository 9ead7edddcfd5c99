"""The jobs that tell against each place, and whether they are enough to trouble its admin."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from dagwarden.model import Attempt, Cause, Decision, Outcome, Place, State
from dagwarden.policy.evidence import job_of
from dagwarden.policy.places import places_of
from dagwarden.report.job_runs import JobRuns
from dagwarden.status.workflow import WorkflowStatus

MANY_NODES = 3  # which one or two broken ones cannot account for


class Setback(NamedTuple):
    run: Attempt  # it failed, was evicted, or was stuck
    success: Attempt | None  # of the same job, later and elsewhere
    is_telling: bool  # nothing suggests that the job itself or a trait is at fault


class Case(NamedTuple):
    place: Place
    setbacks: Sequence[Setback]  # the latest of each job, newest first
    is_due: bool  # a ticket
    excused: Set[tuple[int, int, int]]  # the failed runs there that a ticket leaves out


def blames(decision: Decision, dag: WorkflowStatus) -> bool:
    """A trait is no site's fault, even if a site was excluded before the trait was found."""
    if decision.state is State.HEALTHY or decision.place.is_trait:
        return False
    if decision.examples:
        return not all(map(dag.is_by_a_trait, decision.examples))
    return decision.state is State.EXCLUDED


class Grounds:
    """The log has what became of each job. Decisions outlast it, and know which jobs were stuck."""

    def __init__(self, dag: WorkflowStatus, logged: JobRuns) -> None:
        self._dag, self._logged, self._own_results = dag, logged, logged.own_results()
        self._blamed: dict[Place, list[Decision]] = defaultdict(list)
        self._in_pool: dict[str, dict[tuple[int, int, int], Attempt]] = defaultdict(dict)
        for run in (each for runs in logged.by_job.values() for each in runs):
            self._in_pool[run.pool or ""][run.id] = run
        for decision in (each for each in dag.decisions if blames(each, dag)):
            self._blamed[decision.place._replace(trait=None)].append(decision)  # a slot's host
            for run in decision.examples:
                if run.outcome is not Outcome.RUNNING or decision.cause is Cause.HANG:
                    self._in_pool[run.pool or ""][run.id] = run
        self._cited = {a.id for some in self._blamed.values() for d in some for a in d.examples}
        barren = (Place(pool.name) for pool in dag.pools if pool.only_fails)
        self._suspects = {*self._blamed, *barren}

    def due(self) -> list[Case]:
        """The worst first. A pool's ticket stands for its hosts' too."""
        cases = {case.place: case for case in map(self.against, self._suspects) if case.is_due}
        kept = (c for p, c in cases.items() if not (p.host and Place(p.pool) in cases))
        return sorted(kept, key=lambda case: (-len(case.setbacks), str(case.place)))

    def against(self, place: Place) -> Case:
        found = sorted(self._setbacks(place), key=lambda each: each.run.started)
        telling = [each for each in found if each.is_telling]
        # A job is called stuck only once it has ended quickly elsewhere.
        is_proven = any(each.success or each.run.outcome is Outcome.RUNNING for each in telling)
        are_many = len({each.run.node for each in telling}) >= MANY_NODES
        is_due = place in self._suspects and (is_proven or are_many)
        shown = telling if is_due else found
        latest = {job_of(each.run): each for each in shown}
        excused = {each.run.id for each in found} - {each.run.id for each in shown}
        newest_first = sorted(latest.values(), key=lambda each: -each.run.started)
        return Case(place, newest_first, is_due, excused)

    def _setbacks(self, place: Place) -> Iterator[Setback]:
        dag, decisions = self._dag, self._blamed.get(place, ())
        its_own = {run.id for each in decisions for run in each.examples}
        parts = {each.place for each in decisions} or {place}  # such as one slot of a host

        def is_there(run: Attempt) -> bool:
            return run.id in its_own or not parts.isdisjoint(places_of(run))

        for run in filter(is_there, self._in_pool[place.pool].values()):
            is_failure = run.outcome is Outcome.FAILURE  # evictions happen everywhere
            is_cited = run.id in self._cited and run.outcome is not Outcome.SUCCESS
            if not (is_failure or is_cited):
                continue
            others = [a for a in self._logged.by_job.get(job_of(run), ()) if not is_there(a)]
            successes = (a for a in others if a.outcome is Outcome.SUCCESS and a.id > run.id)
            success = next(successes, None)
            is_alike = any((a.outcome, a.result) == (run.outcome, run.result) for a in others)
            is_alike |= is_failure and (run.kind, run.result) in self._own_results
            works = run.kind in self._logged.working_kinds or (is_cited and dag.total.successes > 0)
            is_telling = bool(success) or (works and not is_alike)
            yield Setback(run, success, is_telling and not dag.is_by_a_trait(run))
