"""Follows each failed job to its next run, and learns from the pair.

    the next run, elsewhere    so
    succeeds                   the slots that failed it are convicted, and those runs refunded
    fails where jobs work      the fault is the job's, and the slots are cleared

The jobs decide by themselves to run again. What is said here can only add a run, or spare one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct, field

from dagwarden.model import (
    Advice,
    Attempt,
    Ending,
    Machines,
    Outcome,
    OwnResult,
    ParkedJob,
    Place,
    Removal,
    State,
)
from dagwarden.policy import tuning
from dagwarden.policy.evidence import speaks_for
from dagwarden.policy.places import Places
from dagwarden.policy.slots import MOST_LISTED, Slots, slot_of
from dagwarden.policy.tuning import SEVERAL
from dagwarden.policy.window import duration
from dagwarden.tables import Table

MAX_JOBS, MAX_PARKED, MAX_FAILURES, MAX_RESULTS = 4096, 2000, 16, 32
OWN_OPINIONS = 2  # that a job gives itself at most
CONTESTED = -1  # a POST script has failed a result that it forgives at other times
_STAYS_QUEUED = (Ending.REQUEUE, Ending.HOLD)

JobName = tuple[str, int]  # node and proc, which last through the node's retries


class Case(Struct, array_like=True):
    """A job's failures since it last succeeded."""

    failures: list[Attempt]
    refunded: list[int] = field(default_factory=list)  # by their position

    @property
    def latest(self) -> Attempt:
        return self.failures[-1]


class Cases(Struct):
    slots: Slots = field(default_factory=lambda: Slots(Table()))
    open: Table[JobName, Case] = field(default_factory=Table)
    parked: Table[JobName, float] = field(default_factory=Table)  # since when
    # How many jobs have ended so, after all their runs; and how many a POST script has forgiven.
    exhausted: Table[OwnResult, int] = field(default_factory=Table)
    forgiven: Table[OwnResult, int] = field(default_factory=Table)
    bugs: list[OwnResult] = field(default_factory=list)
    refunds: list[Attempt] = field(default_factory=list)  # not yet told
    detours: Table[str, str] = field(default_factory=Table)  # likewise


class Opinions:
    def __init__(self, places: Places, cases: Cases) -> None:
        self._places, self._cases, self._slots = places, cases, cases.slots

    def observe(self, attempt: Attempt) -> None:
        cases, name = self._cases, (attempt.node, attempt.proc)
        if attempt.outcome is Outcome.RUNNING:
            if name in cases.parked and cases.open[name].latest.id < attempt.id:
                del cases.parked[name]
        elif attempt.outcome is Outcome.SUCCESS:
            self._succeed(name, attempt)
        elif attempt.outcome is Outcome.FAILURE and slot_of(attempt):
            self._fail(name, attempt)
        elif name in cases.open and attempt.ending in (Ending.EVICT, Ending.REQUEUE):
            cases.parked.put(name, attempt.ended, MAX_PARKED)

    def observe_removal(self, removal: Removal) -> None:
        self._cases.parked.pop((removal.node, removal.proc), None)

    def observe_post(self, node: str, job_result: int, result: int) -> None:
        """A POST script that fails a job's own failure does not take that result for a success."""
        if result and job_result and (case := self._cases.open.get((node, 0))):
            marked = OwnResult(case.latest.kind, job_result)
            self._cases.forgiven.put(marked, CONTESTED, MAX_RESULTS)

    def advice(self, now: float, *, has_idle_jobs: bool) -> tuple[Advice, ...]:
        cases, by_kind = self._cases, defaultdict[str, list[Case]](list)
        oldest = now - self._places.settings.max_wait_seconds - tuning.PUSH
        for name, since in list(cases.parked.items()):
            if since < oldest:
                del cases.parked[name]
            else:
                by_kind[cases.open[name].latest.kind].append(cases.open[name])
        return tuple(self._advise(*each, now, has_idle_jobs) for each in by_kind.items())

    def own_results(self, now: float, machines: Machines) -> tuple[OwnResult, ...]:
        cases = self._cases
        failures: dict[OwnResult, list[Attempt]] = defaultdict(list)
        for case in cases.open.values():
            if case.latest.kind not in self._places.evidence.longest:
                failures[OwnResult(case.latest.kind, case.latest.result)].append(case.latest)
        bugs = (
            each for each, alike in failures.items() if self._is_bug(each, alike, now, machines)
        )
        cases.bugs = sorted(bugs)[:MAX_RESULTS]
        return (*cases.bugs, *(each for each, jobs in cases.forgiven.items() if jobs >= SEVERAL))

    def pools_in_doubt(self) -> tuple[str, ...]:
        pools = {self._cases.open[name].latest.pool for name in self._cases.parked}
        return tuple(sorted(filter(None, pools)))

    def clean_pools(self) -> tuple[str, ...]:
        """Those that have run a job well on every slot that has had one."""
        records = [r for slots in self._slots.kinds.values() for r in slots.values()]
        clean = {r.pool for r in records} - {r.pool for r in records if not r.is_sound}
        return tuple(sorted(filter(None, clean))[:MOST_LISTED])

    def _succeed(self, name: JobName, success: Attempt) -> None:
        self._slots.succeed(success)
        if (case := self._cases.open.pop(name, None)) is None:
            return
        self._cases.parked.pop(name, None)
        self._cases.detours.pop(success.node, None)
        if case.latest.id == success.id:  # its POST script, or a hook, has forgiven it
            self._forgive(case)
            return
        for position, failure in enumerate(case.failures):
            if slot_of(failure) != slot_of(success):
                self._slots.convict(failure)
            is_spare = failure.ending is Ending.POST and position == 0
            is_its_own = failure.ending in _STAYS_QUEUED and position < OWN_OPINIONS
            if is_spare or is_its_own or self._deserves_refund(failure):
                self._refund(case, position)

    def _forgive(self, case: Case) -> None:
        marked, forgiven = OwnResult(case.latest.kind, case.latest.result), self._cases.forgiven
        if forgiven.get(marked) != CONTESTED:
            forgiven.put(marked, forgiven.get(marked, 0) + 1, MAX_RESULTS)
        for failure in case.failures:
            if failure.result == marked.result:
                self._slots.clear(failure)

    def _fail(self, name: JobName, failure: Attempt) -> None:
        cases, failure = self._cases, failure._replace(reason="")
        if len(cases.open) >= MAX_JOBS and name not in cases.open:
            cases.parked.pop(cases.open.popitem(last=False)[0], None)
        case = cases.open.get(name) or Case([])
        cases.open.put(name, case, MAX_JOBS)
        case.failures[MAX_FAILURES - 1 :] = [failure]
        is_known = self._slots.find(failure).is_sound
        if not self._places.trusts(Place(failure.pool or "", failure.host)):
            self._slots.fail(failure)
            if failure.pool is not None:
                cases.detours.put(failure.node, failure.pool, MAX_JOBS)
        alike = [each for each in case.failures if each.result == failure.result]
        if is_known and len({*map(slot_of, alike)}) > 1:
            for each in alike:
                self._slots.clear(each)
        if failure.ending in (Ending.EXIT, Ending.POST):
            cases.parked.pop(name, None)
        else:
            cases.parked.put(name, failure.ended, MAX_PARKED)
        if len(alike) == OWN_OPINIONS + 1:
            marked = OwnResult(failure.kind, failure.result)
            cases.exhausted.put(marked, cases.exhausted.get(marked, 0) + 1, MAX_RESULTS)

    def _advise(self, kind: str, cases: list[Case], now: float, has_idle_jobs: bool) -> Advice:
        jobs = []
        for case in cases:
            own = [(n, a) for n, a in enumerate(case.failures) if a.cluster == case.latest.cluster]
            for position, failure in own:
                if self._deserves_refund(failure):
                    self._refund(case, position)
            refunds = sum(position in case.refunded for position, _ in own)
            jobs.append(ParkedJob(*case.latest.id, refunds))
        good_runs = self._good_runs(kind, [case.latest for case in cases], now)
        working = [
            each
            for each in self._slots.working(kind, good_runs)
            if each.pool is None or not self._is_in_doubt(each.pool, kind)
        ]
        has_news_coming = has_idle_jobs and kind in self._places.evidence.longest
        return Advice(kind, tuple(jobs), self._slots.doubted(kind), tuple(working), has_news_coming)

    def _is_in_doubt(self, pool: str, kind: str) -> bool:
        return Place(pool) in self._places.states.paused or self._places.blames(Place(pool), kind)

    def _deserves_refund(self, failure: Attempt) -> bool:
        """Only on other jobs' evidence, or a job would be refunded for what it has done itself."""
        if failure.ending not in _STAYS_QUEUED:
            return False
        states, pool = self._places.states, Place(failure.pool or "")
        for place in (pool, pool._replace(host=failure.host)):
            restriction, backoff = states.restricted.get(place), states.backoffs.get(place)
            is_excluded = restriction and restriction.state is State.EXCLUDED
            was_excluded = restriction and backoff and backoff.exclusions
            if (is_excluded or was_excluded) and self._places.blames(place, failure.kind):
                return True
        return self._slots.find(failure).is_bad

    def _refund(self, case: Case, position: int) -> None:
        if position not in case.refunded and len(case.refunded) < self._places.settings.max_refunds:
            failure = case.failures[position]
            case.refunded.append(position)
            self._cases.refunds.append(failure)
            if speaks_for(failure.node, f"{failure.cluster}.{failure.proc}"):
                # Or the pool, once mended, would count against the node.
                self._places.evidence.withdraw(failure.node, failure.pool, is_refund=True)

    def _good_runs(self, kind: str, failures: Sequence[Attempt], now: float) -> Iterator[Attempt]:
        """The jobs that have run well past these failures."""
        begun_by = now - tuning.horizon(max(map(duration, failures)))
        return (each for each in self._running(kind) if each.started <= begun_by)

    def _running(self, kind: str) -> Iterator[Attempt]:
        pools = self._places.evidence.pools.values()
        return (each for pool in pools for each in pool.running.values() if each.kind == kind)

    def _is_bug(
        self, marked: OwnResult, failures: Sequence[Attempt], now: float, machines: Machines
    ) -> bool:
        """Of a kind that has never succeeded. While a slot is untried, holes may explain it all."""
        if len(failures) < SEVERAL or any(self._good_runs(marked.kind, failures, now)):
            return False
        if marked in self._cases.bugs or self._cases.exhausted.get(marked, 0) >= SEVERAL:
            return True
        wave = sorted(each.started for each in failures)[-SEVERAL] + tuning.WAVE
        if any(each.started <= wave for each in self._running(marked.kind)):
            return False
        records = self._slots.of_kind(marked.kind).items()
        failing = {slot for slot, record in records if record.failure == marked.result}
        return len(failing) <= MOST_LISTED and machines.has_slot_besides(failing) is False
