"""Follows each failed job to its next run, and learns from the pair.

    the next run, elsewhere    so
    succeeds                   the slots that failed it are convicted, and those runs refunded
    fails where jobs work      the fault is the job's, and the slots are cleared

The jobs decide by themselves to run again. What is said here can only add a run, or spare one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from math import inf

from dagwarden.model import (
    Attempt,
    Ending,
    Outcome,
    Removal,
)
from dagwarden.policy.cases import MAX_RESULTS, Case, Cases, mark
from dagwarden.policy.evidence import Evidence, duration, horizon, job_of, put
from dagwarden.policy.places import host_of, key, part_of, places_of, site_of
from dagwarden.policy.settings import PolicySettings
from dagwarden.policy.slots import MAX_KINDS, slot_of
from dagwarden.policy.standings import Standings
from dagwarden.policy.tuning import PUSH, SETTLING, SEVERAL

MAX_JOBS, MAX_PARKED, MAX_FAILURES = 4096, 2000, 16
OWN_OPINIONS = 2  # that a job gives itself at most
CONTESTED = -1  # a POST script has failed a result that it forgives at other times
STAYS_QUEUED = (Ending.REQUEUE, Ending.HOLD)


class Opinions:
    def __init__(
        self, settings: PolicySettings, evidence: Evidence, standings: Standings, cases: Cases
    ) -> None:
        self._settings, self._evidence, self._standings = settings, evidence, standings
        self._cases, self._slots = cases, cases.slots
        self._now = 0.0
        self._turned: set[str] | None = None  # within one decision
        self._judged: dict[tuple[int, int, int], bool] = {}  # `is_jobs_own`, within one decision

    def begin_decision(self, now: float) -> None:
        self._now, self._judged = now, {}
        self._turned = None

    @property
    def turned_pools(self) -> set[str]:
        if self._turned is None:
            self._turned = self._evidence.turned_pools()
        return self._turned

    def failures_of(self, attempt: Attempt) -> Sequence[Attempt]:
        """Of its job, since that last succeeded."""
        case = self._cases.open.get(job_of(attempt))
        return case.failures if case else ()

    def had_failed(self, attempt: Attempt) -> bool:
        """Whether its job, which has not succeeded since, had failed before this run."""
        return any(each.id < attempt.id for each in self.failures_of(attempt))

    def is_jobs_own(self, failure: Attempt) -> bool:
        """Whether the job ends so on purpose, or has failed alike on another host that works."""
        if self.is_habit(failure):
            return True
        if len(self.failures_of(failure)) < 2:
            return False
        if failure.id not in self._judged:
            self._judged[failure.id] = self._fails_anywhere(failure)
        return self._judged[failure.id]

    def is_repeat(self, failure: Attempt, *, unless_explained: bool = True) -> bool:
        """Whether its job had failed alike before, on another host."""
        return any(self._alike_elsewhere(failure, unless_explained, ended_by=failure.started))

    def gets_further(self, kind: str) -> bool:
        """Whether its runs last far longer on some slots, and may end there on purpose."""
        return bool(self._slots.furthest_result(kind))

    def is_habit(self, failure: Attempt) -> bool:
        habit = self._cases.habits.get(failure.kind)
        return bool(habit) and failure.ending is Ending.REQUEUE and failure.result == habit

    def observe(self, attempt: Attempt) -> None:
        cases, name = self._cases, job_of(attempt)
        self._now = attempt.ended or attempt.started
        if attempt.outcome is Outcome.RUNNING:
            if name in cases.parked and cases.open[name].latest.id < attempt.id:
                del cases.parked[name]
        elif attempt.outcome is Outcome.SUCCESS:
            self._succeed(name, attempt)
        elif attempt.outcome is Outcome.FAILURE and slot_of(attempt):
            self._fail(name, attempt)
        elif attempt.ending in (Ending.EVICT, Ending.REQUEUE):
            case = cases.open.get(name)
            if case and case.latest.cluster == attempt.cluster:  # else this job has yet to fail
                case.evicted_run = attempt.run
                self._park(name, attempt.ended)

    def observe_removal(self, removal: Removal) -> None:
        self._cases.parked.pop(f"{removal.proc} {removal.node}", None)

    def observe_post(self, node: str, job_result: int, result: int) -> None:
        """A POST script that fails a job's own failure does not take that result for a success."""
        if result and job_result and (case := self._cases.open.get(f"0 {node}")):
            marked = mark(case.latest.kind, job_result)
            put(self._cases.forgiven, marked, CONTESTED, MAX_RESULTS)

    def refund_parked(self, slot: str | None = None) -> None:
        """When a place, or this slot, has turned out bad."""
        for name in self._cases.parked:
            case = self._cases.open[name]
            if slot is None or slot in map(slot_of, case.failures):
                self._refund_queued(case)

    def forget_parked(self, now: float) -> None:
        """Those that have stopped waiting for advice."""
        parked, wait = self._cases.parked, self._settings.max_wait_seconds + PUSH
        for name in [name for name, since in parked.items() if since < now - wait]:
            del parked[name]

    def _succeed(self, name: str, success: Attempt) -> None:
        case = self._cases.open.pop(name, None)
        self._note_habit(success, case.failures if case else [])
        self._slots.succeed(success)
        if case is None:
            return
        self._cases.parked.pop(name, None)
        self._cases.detours.pop(success.node, None)
        if case.latest.id == success.id:  # its POST script, or a hook, has forgiven it
            self._forgive(case)
            return
        for position, failure in enumerate(case.failures):
            if self.is_habit(failure):
                continue
            if slot_of(failure) != slot_of(success) and self._slots.convict(failure):
                self.refund_parked(slot_of(failure))
            is_spare = failure.ending is Ending.POST and position == 0
            is_its_own = failure.ending in STAYS_QUEUED and position < OWN_OPINIONS
            if is_spare or is_its_own or self._deserves_refund(failure):
                self._refund(case, position)

    def _note_habit(self, success: Attempt, failures: Sequence[Attempt]) -> None:
        """Jobs that requeue themselves on purpose do it on the slots where they succeed, too."""
        kind, habits = success.kind, self._cases.habits
        results = {each.result for each in failures if each.ending is Ending.REQUEUE}
        if not results or (kind in habits and habits[kind] not in results):
            put(habits, kind, 0, MAX_KINDS)
        elif kind not in habits and (result := self._slots.find(success).failure) in results:
            put(habits, kind, result, MAX_KINDS)
            self._slots.clear_all(kind, result)

    def _alike_elsewhere(
        self, failure: Attempt, unless_explained: bool, ended_by: float = inf
    ) -> Iterator[Attempt]:
        """A failure at a site that runs nothing well says nothing of the job."""
        case = self._cases.open.get(job_of(failure))
        if case is None:
            return
        for position, each in enumerate(case.failures):
            is_elsewhere = each.host != failure.host or each.pool != failure.pool
            if not is_elsewhere or each.ended > ended_by or each.result != failure.result:
                continue
            if unless_explained and (position in case.refunded or self._standings.explains(each)):
                continue
            if each.pool not in self.turned_pools and self._runs_jobs(each):
                yield each

    def _runs_jobs(self, failure: Attempt) -> bool:
        """Whether its site has had a success, or has a job that has outlived this failure."""
        if self._evidence.has_worked(site := site_of(failure)):
            return True
        begun_by = self._now - horizon(duration(failure))
        return any(each.started <= begun_by for each in self._evidence.running_at(site))

    def _fails_anywhere(self, failure: Attempt) -> bool:
        hosts = set()
        for each in self._alike_elsewhere(failure, unless_explained=True):
            hosts.add(host_of(each))
            if len(hosts) >= OWN_OPINIONS or self._has_failed_where_jobs_work(each):
                return True
        return False

    def _has_failed_where_jobs_work(self, failure: Attempt) -> bool:
        """Not on a slot that has yet to work, nor where other jobs fail one after another."""
        evidence = self._evidence
        results = reversed(evidence.record(site_of(failure)).results)
        others = (each for each in results if each.node != failure.node)
        latest = [each.outcome for each in islice(others, SEVERAL)]
        is_failing = latest == [Outcome.FAILURE] * SEVERAL
        return evidence.has_worked(part_of(failure)) and not is_failing

    def _forgive(self, case: Case) -> None:
        marked, forgiven = mark(case.latest.kind, case.latest.result), self._cases.forgiven
        if forgiven.get(marked) != CONTESTED:
            put(forgiven, marked, forgiven.get(marked, 0) + 1, MAX_RESULTS)
        for failure in case.failures:
            if failure.result == case.latest.result:
                self._slots.clear(failure)

    def _fail(self, name: str, failure: Attempt) -> None:
        cases, failure = self._cases, failure._replace(reason="")
        if len(cases.open) >= MAX_JOBS and name not in cases.open:
            cases.parked.pop(next(iter(cases.open)), None)
        case = cases.open.get(name) or Case([])
        put(cases.open, name, case, MAX_JOBS)
        case.failures[MAX_FAILURES - 1 :] = [failure]
        case.evicted_run = 0
        is_known = self._slots.find(failure).is_sound
        is_trusted = self._standings.trusts(part_of(failure))
        if not (is_trusted or self.is_habit(failure)):
            self._slots.fail(failure)
            if failure.pool is not None:
                put(cases.detours, failure.node, failure.pool, MAX_JOBS)
        alike = [each for each in case.failures if each.result == failure.result]
        if is_known and len({*map(slot_of, alike)}) > 1:
            for each in alike:
                self._slots.clear(each)
        if failure.ending in (Ending.EXIT, Ending.POST):
            cases.parked.pop(name, None)
        else:
            self._park(name, failure.ended)
        if len(alike) == OWN_OPINIONS + 1:
            marked = mark(failure.kind, failure.result)
            put(cases.exhausted, marked, cases.exhausted.get(marked, 0) + 1, MAX_RESULTS)

    def _park(self, name: str, since: float) -> None:
        put(self._cases.parked, name, since, MAX_PARKED)
        self._refund_queued(self._cases.open[name])

    def _refund_queued(self, case: Case) -> None:
        for position, failure in enumerate(case.failures):
            is_open = failure.cluster == case.latest.cluster and position not in case.refunded
            if is_open and self._deserves_refund(failure):
                self._refund(case, position)

    def _deserves_refund(self, failure: Attempt) -> bool:
        """Only where other jobs do better, or it would be refunded for what it has done itself."""
        if failure.ending not in STAYS_QUEUED or self.is_habit(failure):
            return False
        is_blamed = self._standings.explains(failure) or self._slots.find(failure).is_bad
        return is_blamed or self._is_at_a_barren_place(failure)

    def _is_at_a_barren_place(self, failure: Attempt) -> bool:
        """One that has failed another run too and run none, while their kind does well."""
        evidence = self._evidence
        suspects = {
            place
            for place in places_of(failure)
            if len(evidence.record(place).results) > 1 and not evidence.worked.get(key(place))
        }
        if not suspects or self._standings.trusts(part_of(failure)):
            return False
        begun_by, does_well = self._now - horizon(duration(failure)), False
        for each in evidence.all_running(failure.kind):
            if each.started <= begun_by:
                does_well |= each.started <= begun_by - SETTLING
                suspects.difference_update(places_of(each))
                if not suspects:  # in a busy workflow, at one of its first jobs
                    return False
        return does_well

    def _refund(self, case: Case, position: int) -> None:
        if position not in case.refunded and len(case.refunded) < self._settings.max_refunds:
            case.refunded.append(position)
            self._cases.refunds.append(case.failures[position])
