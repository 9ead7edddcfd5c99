"""Which failed tries use up a retry, and which pool each retry should avoid."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dagwarden.model import Attempt, Ending, Liability, Outcome, Place, Removal, Ruling
from dagwarden.policy.rule import Rule
from dagwarden.policy.saving import remember

MAX_TRIES = 4096  # that can still be refunded
MAX_UNSENT = 65536
MAX_PLACES = 8  # for one try
MAX_WAIT = 18.0  # with a decision each second, no try is pending for 20 s
STALE_SECONDS = 600.0  # nobody still waits on a failure this old
_ENDS_OF_A_TRY = (Ending.EXIT, Ending.POST)


@dataclass(slots=True)
class FailedTry:
    pool: str | None
    failed: float
    places: dict[int, Place | None]  # by proc, the failures not yet refunded; None: the job's own
    ruling: Ruling | None = None
    may_wait: bool = True


class Docket:
    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._tries: OrderedDict[int, FailedTry] = OrderedDict()
        self._unrefunded: dict[str, set[int]] = {}  # the clusters in _tries, by pool
        self._setbacks: OrderedDict[tuple[int, int], Place] = OrderedDict()  # of queued jobs
        self._new: list[int] = []
        self._waiting: dict[int, float] = {}  # cluster: since when
        self._next_look = 0.0
        self._rulings: OrderedDict[int, Liability] = OrderedDict()
        self._detours: OrderedDict[str, str] = OrderedDict()

    def observe(self, attempt: Attempt) -> None:
        if attempt.outcome is Outcome.SUCCESS:
            self._forget(attempt)
            return
        place = None
        if attempt.outcome is Outcome.FAILURE and attempt.pool is not None:
            place = Place(attempt.pool, attempt.host)
            if not self._rule.standings.trusts(place):
                remember(self._detours, attempt.node, attempt.pool, MAX_TRIES)
        if attempt.ending in _ENDS_OF_A_TRY:
            self._open(attempt.cluster, attempt.proc, attempt.pool, place, attempt.ended)
            if not self._rule.counts(attempt):
                self._tries[attempt.cluster].may_wait = False
        elif place is not None:
            self._note_setback(attempt, place)

    def observe_removal(self, removal: Removal) -> None:
        place = self._setbacks.pop((removal.cluster, removal.proc), None)
        # DAGMan removes the other procs of a try that has failed, which changes nothing.
        if removal.cluster in self._tries and not removal.by_policy:
            return
        pool = place.pool if place else None
        blamed = place if removal.by_policy else None
        self._open(
            removal.cluster, removal.proc if removal.by_policy else -1, pool, blamed, removal.time
        )

    def refund(self, restricted: Place) -> None:
        """Give back every remembered try that failed on this place and on no sound one."""
        for cluster in sorted(self._unrefunded.get(restricted.pool, ())):
            failed = self._tries[cluster]
            left = {p: at for p, at in failed.places.items() if not _is_within(at, restricted)}
            if len(left) < len(failed.places):
                self._set_places(cluster, failed, left)
                if not left:
                    self._rule_on(cluster, failed, Ruling.REFUND)

    def settle(self, now: float) -> None:
        if not self._new and (not self._waiting or 0 < self._next_look - now <= 1):
            return
        near: dict[str, bool] = {}
        due, self._new = self._new, []
        if not 0 < self._next_look - now <= 1:
            due, self._next_look = [*self._waiting, *due], now + 1
        for cluster in due:
            if failed := self._tries.get(cluster):
                self._rule_on(cluster, failed, self._ruling(cluster, failed, now, near), now)

    def take_rulings(self) -> dict[int, Liability]:
        rulings = dict(self._rulings) if self._rulings else {}
        self._rulings.clear()
        return rulings

    def take_detours(self) -> dict[str, str]:
        detours = dict(self._detours) if self._detours else {}
        self._detours.clear()
        return detours

    def step_back(self, seconds: float) -> None:
        self._waiting = {cluster: since - seconds for cluster, since in self._waiting.items()}

    def dump(self) -> dict[str, Any]:
        return {
            "tries": [[cluster, *_try_row(failed)] for cluster, failed in self._tries.items()],
            "setbacks": [[*job, *place] for job, place in self._setbacks.items()],
            "new": list(self._new),
            "waiting": list(map(list, self._waiting.items())),
            "next_look": self._next_look,
            "rulings": [[key, str(ruling), pool] for key, (ruling, pool) in self._rulings.items()],
            "detours": list(map(list, self._detours.items())),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        for cluster, *row in state["tries"]:
            failed = self._tries[cluster] = _try_from(*row)
            self._set_places(cluster, failed, failed.places)
        self._setbacks.update(((c, p), Place(*place)) for c, p, *place in state["setbacks"])
        self._new = list(state["new"])
        self._waiting = dict(state["waiting"])
        self._next_look = state["next_look"]
        for cluster, ruling, pool in state["rulings"]:
            self._rulings[cluster] = Liability(Ruling(ruling), pool)
        self._detours.update(state["detours"])

    def _open(
        self, cluster: int, proc: int, pool: str | None, place: Place | None, time: float
    ) -> None:
        failed = self._tries.get(cluster)
        if failed is None:
            failed = self._tries[cluster] = FailedTry(pool, time, {})
            if len(self._tries) > MAX_TRIES:
                self._close_oldest()
        elif proc >= 0 and failed.places.pop(-1, True) is None:
            failed.pool = pool  # the removal of its siblings was seen before the cause
        is_excused = place is not None and self._rule.standings.covers(place)
        if not is_excused and len(failed.places) < MAX_PLACES:
            self._set_places(cluster, failed, failed.places | {proc: place})
        if cluster not in self._new[-1:]:
            self._new.append(cluster)
            if len(self._new) > 2 * MAX_TRIES:
                self._new = [each for each in dict.fromkeys(self._new) if each in self._tries]

    def _close_oldest(self) -> None:
        cluster, failed = self._tries.popitem(last=False)
        if failed.ruling in (None, Ruling.PENDING):
            self._rule_on(cluster, failed, Ruling.CHARGE if failed.places else Ruling.REFUND)
        self._set_places(cluster, failed, {})

    def _set_places(self, cluster: int, failed: FailedTry, places: dict[int, Place | None]) -> None:
        for pool in {place.pool for place in failed.places.values() if place}:
            self._unrefunded.get(pool, set()).discard(cluster)
            if not self._unrefunded.get(pool):
                self._unrefunded.pop(pool, None)
        failed.places = places
        for place in filter(None, places.values()):
            self._unrefunded.setdefault(place.pool, set()).add(cluster)

    def _note_setback(self, attempt: Attempt, place: Place) -> None:
        failed = self._tries.get(attempt.cluster)
        if failed is not None and failed.places.get(attempt.proc, place) is None:
            # Its removal by policy was seen first.
            del failed.places[attempt.proc]
            failed.pool = place.pool
            self._open(attempt.cluster, attempt.proc, place.pool, place, attempt.ended)
        else:
            remember(self._setbacks, (attempt.cluster, attempt.proc), place, MAX_TRIES)

    def _forget(self, success: Attempt) -> None:
        if self._setbacks:
            self._setbacks.pop((success.cluster, success.proc), None)
        if success.ending is Ending.POST:
            self._detours.pop(success.node, None)
            failed = self._tries.pop(success.cluster, None)
            if failed is not None:
                self._set_places(success.cluster, failed, {})
                if failed.ruling is Ruling.PENDING:
                    self._rule_on(success.cluster, failed, Ruling.CHARGE)

    def _ruling(self, cluster: int, failed: FailedTry, now: float, near: dict[str, bool]) -> Ruling:
        if not failed.places:
            return Ruling.REFUND
        is_overdue = now - self._waiting.get(cluster, now) >= MAX_WAIT
        is_stale = now - failed.failed > STALE_SECONDS
        if is_overdue or is_stale or not failed.may_wait or failed.ruling is Ruling.CHARGE:
            return Ruling.CHARGE
        for place in failed.places.values():
            if place is None:
                return Ruling.CHARGE
            if place.pool not in near:
                near[place.pool] = self._rule.is_verdict_near(place.pool, now)
            if not near[place.pool]:
                return Ruling.CHARGE
        return Ruling.PENDING

    def _rule_on(self, cluster: int, failed: FailedTry, ruling: Ruling, now: float = 0.0) -> None:
        if ruling is Ruling.PENDING:
            self._waiting.setdefault(cluster, now)
        else:
            self._waiting.pop(cluster, None)
        if ruling is not failed.ruling:
            failed.ruling = ruling
            remember(self._rulings, cluster, Liability(ruling, failed.pool), MAX_UNSENT)


def _is_within(host: Place | None, place: Place) -> bool:
    return host is not None and host.pool == place.pool and place.host in (None, host.host)


def _try_row(failed: FailedTry) -> list[Any]:
    places = [[proc, place and list(place)] for proc, place in failed.places.items()]
    return [
        failed.pool,
        failed.failed,
        places,
        failed.ruling and str(failed.ruling),
        failed.may_wait,
    ]


def _try_from(
    pool: str | None, time: float, places: list[Any], ruling: str | None, may_wait: bool
) -> FailedTry:
    by_proc = {proc: Place(*place) if place else None for proc, place in places}
    return FailedTry(pool, time, by_proc, Ruling(ruling) if ruling else None, may_wait)
