"""What failed jobs are told: where to run next, and which results get no second opinion."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dagwarden.model import Advice, Attempt, Machines, Outcome, OwnResult, Place
from dagwarden.policy.cases import MAX_RESULTS, Case, Cases, mark
from dagwarden.policy.evidence import Evidence, horizon, slowest
from dagwarden.policy.opinions import Opinions
from dagwarden.policy.places import key
from dagwarden.policy.slots import MOST_LISTED
from dagwarden.policy.standings import Standings
from dagwarden.policy.tuning import SETTLING, SEVERAL

WAVE = 0.5  # seconds between the starts of jobs that were matched together


class Adviser:
    def __init__(
        self, evidence: Evidence, standings: Standings, cases: Cases, opinions: Opinions
    ) -> None:
        self._evidence, self._standings, self._opinions = evidence, standings, opinions
        self._cases, self._slots = cases, cases.slots

    def advice(
        self, now: float, in_outage: Sequence[str], *, has_idle_jobs: bool
    ) -> tuple[Advice, ...]:
        by_kind = defaultdict[str, list[Case]](list)
        for name in self._cases.parked:
            case = self._cases.open[name]
            by_kind[case.latest.kind].append(case)
        running = self._running(by_kind)
        advice = (
            self._advise(k, some, running[k], now, has_idle_jobs) for k, some in by_kind.items()
        )
        return tuple(replace(a, working=()) if a.kind in in_outage else a for a in advice)

    def own_results(self, now: float, machines: Machines) -> tuple[OwnResult, ...]:
        cases = self._cases
        failures: dict[OwnResult, list[Attempt]] = defaultdict(list)
        for case in cases.open.values():
            if self._evidence.kind(case.latest.kind).longest is None:
                failures[OwnResult(case.latest.kind, case.latest.result)].append(case.latest)
        common = {each: alike for each, alike in failures.items() if len(alike) >= SEVERAL}
        running = self._running({each.kind for each in common})
        bugs = (
            each
            for each, alike in common.items()
            if self._is_bug(each, alike, running[each.kind], now, machines)
        )
        cases.bugs = sorted(bugs)[:MAX_RESULTS]
        forgiven = (name.split(" ", 1) for name, jobs in cases.forgiven.items() if jobs >= SEVERAL)
        return (*cases.bugs, *(OwnResult(kind, int(result)) for result, kind in forgiven))

    def pools_in_doubt(self) -> tuple[str, ...]:
        pools = {self._cases.open[name].latest.pool for name in self._cases.parked}
        return tuple(sorted(filter(None, pools)))

    def clean_pools(self) -> tuple[str, ...]:
        """Those that have run a job well on every slot that has had one."""
        records = [r for slots in self._slots.kinds.values() for r in slots.values()]
        clean = {r.pool for r in records} - {r.pool for r in records if not r.is_sound}
        return tuple(sorted(filter(None, clean))[:MOST_LISTED])

    def _advise(
        self, kind: str, cases: list[Case], running: list[Attempt], now: float, has_idle_jobs: bool
    ) -> Advice:
        good_runs = _good_runs(running, [case.latest for case in cases], now)
        working = [
            each
            for each in self._slots.working(kind, good_runs)
            if each.pool is None or not self._is_in_doubt(each.pool, kind)
        ]
        has_news_coming = has_idle_jobs and self._evidence.kind(kind).longest is not None
        return Advice(
            kind,
            tuple(each.job for each in cases),
            self._slots.doubted(kind),
            tuple(working),
            has_news_coming,
        )

    def _is_in_doubt(self, pool: str, kind: str) -> bool:
        """A pool that fails every second job has its successes too."""
        place = Place(pool)
        if key(place) in self._standings.paused or self._standings.blames(place, kind):
            return True
        results = [each for each in self._evidence.record(place).results if each.kind == kind]
        failures = [each for each in results if each.outcome is Outcome.FAILURE]
        limit = max(SEVERAL, len(results) / SEVERAL)
        return (
            len(failures) >= limit
            and sum(not self._opinions.is_jobs_own(a) for a in failures) >= limit
        )

    def _running(self, kinds: Iterable[str]) -> dict[str, list[Attempt]]:
        """In one pass, since each node may be a kind of its own."""
        found: dict[str, list[Attempt]] = {kind: [] for kind in kinds}
        for each in self._evidence.all_running() if found else ():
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
        if marked in self._cases.bugs or self._cases.exhausted.get(mark(*marked), 0) >= SEVERAL:
            return True
        wave = sorted(each.started for each in failures)[-SEVERAL] + WAVE
        if any(each.started <= wave for each in running):
            return False
        records = self._slots.of_kind(marked.kind).items()
        failing = {slot for slot, record in records if record.failure == marked.result}
        return len(failing) <= MOST_LISTED and machines.has_slot_besides(failing) is False


def _good_runs(
    running: Iterable[Attempt], failures: Iterable[Attempt], now: float
) -> Iterator[Attempt]:
    """The jobs that have run well past these failures."""
    begun_by = now - horizon(slowest(failures)) - SETTLING
    return (each for each in running if each.started <= begun_by)
