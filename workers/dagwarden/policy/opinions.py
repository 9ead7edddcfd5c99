"""Follows each failed job to its next run, and learns from the pair.

    the next run, elsewhere    so
    succeeds                   the slots that failed it are convicted, and those runs refunded
    fails where jobs work      the fault is the job's, and the slots are cleared

The jobs decide by themselves to run again. What is said here can only add a run, or spare one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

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
from dagwarden.policy.slots import MAX_KINDS, MOST_LISTED, Slots, slot_of
from dagwarden.policy.tables import Table
from dagwarden.policy.tuning import SEVERAL
from dagwarden.policy.window import duration

MAX_JOBS, MAX_PARKED, MAX_FAILURES, MAX_RESULTS = 4096, 2000, 16, 32
OWN_OPINIONS = 2  # that a job gives itself at most
CONTESTED = -1  # a POST script has failed a result that it forgives at other times
_STAYS_QUEUED = (Ending.REQUEUE, Ending.HOLD)

JobName = tuple[str, int]  # node and proc, which last through the node's retries


class Case(Struct, array_like=True):
    """A job's failures since it last succeeded."""

    failures: list[Attempt]
    refunded: list[int] = field(default_factory=list)  # by their position
    evicted_run: int = 0  # of the latest failure's job

    @property
    def latest(self) -> Attempt:
        return self.failures[-1]

    @property
    def job(self) -> ParkedJob:
        cluster, proc, run = self.latest.id
        refunds = sum(self.failures[each].cluster == cluster for each in self.refunded)
        return ParkedJob(cluster, proc, max(run, self.evicted_run), refunds)


class Cases(Struct):
    slots: Slots = field(default_factory=lambda: Slots(Table()))
    open: Table[JobName, Case] = field(default_factory=Table)
    parked: Table[JobName, float] = field(default_factory=Table)  # since when
    # How many jobs have ended so, after all their runs; and how many a POST script has forgiven.
    exhausted: Table[OwnResult, int] = field(default_factory=Table)
    forgiven: Table[OwnResult, int] = field(default_factory=Table)
    # By kind: the result that each of its jobs has had on its way to success. 0: there is none.
    habits: Table[str, int] = field(default_factory=Table)
    bugs: list[OwnResult] = field(default_factory=list)
    refunds: list[Attempt] = field(default_factory=list)  # not yet told
    detours: Table[str, str] = field(default_factory=Table)  # likewise

    def __post_init__(self) -> None:
        if not all(name in self.open and self.open[name].failures for name in self.parked):
            raise ValueError("A parked job has no failure.")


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
        elif attempt.ending in (Ending.EVICT, Ending.REQUEUE):
            case = cases.open.get(name)
            if case and case.latest.cluster == attempt.cluster:  # else this job has yet to fail
                case.evicted_run = attempt.run
                self._park(name, attempt.ended)

    def observe_removal(self, removal: Removal) -> None:
        self._cases.parked.pop((removal.node, removal.proc), None)

    def observe_post(self, node: str, job_result: int, result: int) -> None:
        """A POST script that fails a job's own failure does not take that result for a success."""
        if result and job_result and (case := self._cases.open.get((node, 0))):
            marked = OwnResult(case.latest.kind, job_result)
            self._cases.forgiven.put(marked, CONTESTED, MAX_RESULTS)

    def refund_parked(self, slot: str | None = None) -> None:
        """When a place, or this slot, has turned out bad."""
        for name in self._cases.parked:
            case = self._cases.open[name]
            if slot is None or slot in map(slot_of, case.failures):
                self._refund_queued(case)

    def forget_parked(self, now: float) -> None:
        """Those that have stopped waiting for advice."""
        parked, wait = self._cases.parked, self._places.settings.max_wait_seconds + tuning.PUSH
        for name in [name for name, since in parked.items() if since < now - wait]:
            del parked[name]

    def advice(self, now: float, *, has_idle_jobs: bool) -> tuple[Advice, ...]:
        by_kind = defaultdict[str, list[Case]](list)
        for name in self._cases.parked:
            case = self._cases.open[name]
            by_kind[case.latest.kind].append(case)
        running = self._running(by_kind)
        return tuple(
            self._advise(kind, some, running[kind], now, has_idle_jobs)
            for kind, some in by_kind.items()
        )

    def own_results(self, now: float, machines: Machines) -> tuple[OwnResult, ...]:
        cases = self._cases
        failures: dict[OwnResult, list[Attempt]] = defaultdict(list)
        for case in cases.open.values():
            if case.latest.kind not in self._places.evidence.longest:
                failures[OwnResult(case.latest.kind, case.latest.result)].append(case.latest)
        common = {each: alike for each, alike in failures.items() if len(alike) >= SEVERAL}
        running = self._running({each.kind for each in common})
        bugs = (
            each
            for each, alike in common.items()
            if self._is_bug(each, alike, running[each.kind], now, machines)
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
            if self._is_habit(failure):
                continue
            if slot_of(failure) != slot_of(success) and self._slots.convict(failure):
                self.refund_parked(slot_of(failure))
            is_spare = failure.ending is Ending.POST and position == 0
            is_its_own = failure.ending in _STAYS_QUEUED and position < OWN_OPINIONS
            if is_spare or is_its_own or self._deserves_refund(failure):
                self._refund(case, position)

    def _note_habit(self, success: Attempt, failures: Sequence[Attempt]) -> None:
        """Jobs that requeue themselves on purpose do it on the slots where they succeed, too."""
        kind, habits = success.kind, self._cases.habits
        results = {each.result for each in failures if each.ending is Ending.REQUEUE}
        if not results or (kind in habits and habits[kind] not in results):
            habits.put(kind, 0, MAX_KINDS)
        elif kind not in habits and slot_of(success) not in map(slot_of, failures):
            another_jobs = self._slots.find(success).failure
            if another_jobs in results:
                habits.put(kind, another_jobs, MAX_KINDS)
                self._slots.clear_all(kind, another_jobs)

    def _is_habit(self, failure: Attempt) -> bool:
        habit = self._cases.habits.get(failure.kind)
        return bool(habit) and failure.ending is Ending.REQUEUE and failure.result == habit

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
        case.evicted_run = 0
        is_known = self._slots.find(failure).is_sound
        is_trusted = self._places.trusts(Place(failure.pool or "", failure.host))
        if not (is_trusted or self._is_habit(failure)):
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
            self._park(name, failure.ended)
        if len(alike) == OWN_OPINIONS + 1:
            marked = OwnResult(failure.kind, failure.result)
            cases.exhausted.put(marked, cases.exhausted.get(marked, 0) + 1, MAX_RESULTS)

    def _park(self, name: JobName, since: float) -> None:
        self._cases.parked.put(name, since, MAX_PARKED)
        self._refund_queued(self._cases.open[name])

    def _refund_queued(self, case: Case) -> None:
        for position, failure in enumerate(case.failures):
            is_open = failure.cluster == case.latest.cluster and position not in case.refunded
            if is_open and self._deserves_refund(failure):
                self._refund(case, position)

    def _advise(
        self, kind: str, cases: list[Case], running: list[Attempt], now: float, has_idle_jobs: bool
    ) -> Advice:
        good_runs = _good_runs(running, [case.latest for case in cases], now)
        working = [
            each
            for each in self._slots.working(kind, good_runs)
            if each.pool is None or not self._is_in_doubt(each.pool, kind)
        ]
        has_news_coming = has_idle_jobs and kind in self._places.evidence.longest
        return Advice(
            kind,
            tuple(each.job for each in cases),
            self._slots.doubted(kind),
            tuple(working),
            has_news_coming,
        )

    def _is_in_doubt(self, pool: str, kind: str) -> bool:
        """A pool that fails every second job has its successes too."""
        places, place = self._places, Place(pool)
        if place in places.states.paused or places.blames(place, kind):
            return True
        results = [each for each in places.evidence.window(place).results if each.kind == kind]
        failures = (a for a in results if a.outcome is Outcome.FAILURE and not self._is_habit(a))
        return sum(map(places.counts, failures)) >= max(SEVERAL, len(results) / SEVERAL)

    def _deserves_refund(self, failure: Attempt) -> bool:
        """Only on other jobs' evidence, or a job would be refunded for what it has done itself."""
        if failure.ending not in _STAYS_QUEUED or self._is_habit(failure):
            return False
        states, pool = self._places.states, failure.pool or ""
        for place in (Place(pool), Place(pool, failure.host)) if states.restricted else ():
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

    def _running(self, kinds: Iterable[str]) -> dict[str, list[Attempt]]:
        """In one pass, since each node may be a kind of its own."""
        found: dict[str, list[Attempt]] = {kind: [] for kind in kinds}
        for pool in self._places.evidence.pools.values() if found else ():
            for each in pool.running.values():
                if each.kind in found:
                    found[each.kind].append(each)
        return found

    def _is_bug(
        self,
        marked: OwnResult,
        failures: Sequence[Attempt],
        running: Sequence[Attempt],
        now: float,
        machines: Machines,
    ) -> bool:
        """Of a kind that has never succeeded. While a slot is untried, holes may explain it all."""
        if any(_good_runs(running, failures, now)):
            return False
        if self._slots.furthest_result(marked.kind) not in (0, marked.result):
            return False
        if marked in self._cases.bugs or self._cases.exhausted.get(marked, 0) >= SEVERAL:
            return True
        wave = sorted(each.started for each in failures)[-SEVERAL] + tuning.WAVE
        if any(each.started <= wave for each in running):
            return False
        records = self._slots.of_kind(marked.kind).items()
        failing = {slot for slot, record in records if record.failure == marked.result}
        return len(failing) <= MOST_LISTED and machines.has_slot_besides(failing) is False


def _good_runs(
    running: Iterable[Attempt], failures: Iterable[Attempt], now: float
) -> Iterator[Attempt]:
    """The jobs that have run well past these failures."""
    begun_by = now - tuning.horizon(max(map(duration, failures)))
    return (each for each in running if each.started <= begun_by)
