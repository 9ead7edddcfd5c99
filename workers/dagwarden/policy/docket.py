"""Which failed tries use up a retry, and which pool each retry should avoid."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

from dagwarden.model import Attempt, DecidedTry, Ending, Outcome, Place, Removal, RetryDecision
from dagwarden.policy.rule import Rule
from dagwarden.policy.saving import remember
from dagwarden.policy.waiting import UNDECIDED, Outlook, WaitingRoom

MAX_TRIES = 4096  # that can still be refunded
MAX_UNSENT = 65536
MAX_PLACES = 8  # for one try
_ENDS_OF_A_TRY = (Ending.EXIT, Ending.POST)


@dataclass(slots=True)
class FailedTry:
    pool: str | None
    failed: float
    places: dict[int, Place | None]  # by proc, the failures not yet refunded; None: the job's own
    ruling: RetryDecision | None = None
    may_wait: bool = True
    node: str = ""
    has_retry: bool = False


class Docket:
    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._tries: OrderedDict[int, FailedTry] = OrderedDict()
        self._unrefunded: dict[str, set[int]] = {}  # the clusters in _tries, by pool
        self._setbacks: OrderedDict[tuple[int, int], Place] = OrderedDict()  # of queued jobs
        self._new: list[int] = []
        self._waiting = WaitingRoom(rule)
        self._rulings: OrderedDict[int, DecidedTry] = OrderedDict()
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
            self._open(attempt, attempt.proc, attempt.pool, place, attempt.ended)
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
        proc = removal.proc if removal.by_policy else -1
        self._open(removal, proc, pool, blamed, removal.time)

    def observe_retry(self, cluster: int) -> None:
        if failed := self._tries.get(cluster):
            failed.has_retry = True

    def refund(self, restricted: Place) -> None:
        """Give back every remembered try that failed on this place and on no sound one."""
        for cluster in sorted(self._unrefunded.get(restricted.pool, ())):
            failed = self._tries[cluster]
            left = {p: at for p, at in failed.places.items() if not _is_within(at, restricted)}
            if len(left) < len(failed.places):
                self._set_places(cluster, failed, left)
                if not left:
                    self._rule_on(cluster, failed, RetryDecision.REFUND)

    def places_in_doubt(self) -> list[Place]:
        """The hosts on which the tries in doubt failed, after their pools."""
        tries = (self._tries[cluster] for cluster in self._waiting.in_doubt)
        hosts = [host for failed in tries for host in failed.places.values() if host]
        return list(dict.fromkeys([*(Place(host.pool) for host in hosts), *hosts]))

    def next_look(self, now: float) -> float:
        return 0.0 if self._new or self._rulings or self._detours else self._waiting.next_look(now)

    def are_doubts_due(self, now: float) -> bool:
        return self._waiting.are_doubts_due(now)

    def settle(self, now: float, unanswered: Set[Place]) -> None:
        due, self._new = self._waiting.take_due(now) + self._new, []
        if not due:
            return
        outlook = Outlook(self._rule, now, unanswered)
        for cluster in due:
            if failed := self._tries.get(cluster):
                self._rule_on(cluster, failed, self._ruling(cluster, failed, outlook), now)

    def take_rulings(self) -> dict[int, DecidedTry]:
        rulings = dict(self._rulings) if self._rulings else {}
        self._rulings.clear()
        return rulings

    def take_detours(self) -> dict[str, str]:
        detours = dict(self._detours) if self._detours else {}
        self._detours.clear()
        return detours

    def step_back(self, seconds: float) -> None:
        self._waiting.step_back(seconds)

    def dump(self) -> dict[str, Any]:
        return {
            "tries": [[cluster, *_try_row(failed)] for cluster, failed in self._tries.items()],
            "setbacks": [[*job, *place] for job, place in self._setbacks.items()],
            "new": list(self._new),
            **self._waiting.dump(),
            "rulings": [[key, str(ruling), pool] for key, (ruling, pool) in self._rulings.items()],
            "detours": list(map(list, self._detours.items())),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        for cluster, *row in state["tries"]:
            failed = self._tries[cluster] = _try_from(*row)
            self._set_places(cluster, failed, failed.places)
        self._setbacks.update(((c, p), Place(*place)) for c, p, *place in state["setbacks"])
        self._new = list(state["new"])
        self._waiting.restore(state)
        for cluster, ruling, pool in state["rulings"]:
            self._rulings[cluster] = DecidedTry(RetryDecision(ruling), pool)
        self._detours.update(state["detours"])

    def _open(
        self, job: Attempt | Removal, proc: int, pool: str | None, place: Place | None, time: float
    ) -> None:
        cluster = job.cluster
        failed = self._tries.get(cluster)
        if failed is None:
            failed = self._tries[cluster] = FailedTry(pool, time, {}, node=job.node)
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
        if failed.ruling in (None, *UNDECIDED):
            self._rule_on(
                cluster, failed, RetryDecision.CHARGE if failed.places else RetryDecision.REFUND
            )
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
            self._open(attempt, attempt.proc, place.pool, place, attempt.ended)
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
                if failed.ruling in UNDECIDED:
                    self._rule_on(success.cluster, failed, RetryDecision.CHARGE)

    def _ruling(self, cluster: int, failed: FailedTry, outlook: Outlook) -> RetryDecision:
        if not failed.places:
            return RetryDecision.REFUND
        hosts = [host for host in failed.places.values() if host is not None]
        if (
            len(hosts) < len(failed.places)
            or not failed.may_wait
            or failed.ruling is RetryDecision.CHARGE
        ):
            return RetryDecision.CHARGE
        return self._waiting.ruling(cluster, hosts, failed.failed, outlook, failed.has_retry)

    def _rule_on(
        self, cluster: int, failed: FailedTry, ruling: RetryDecision, now: float = 0.0
    ) -> None:
        self._waiting.note(cluster, ruling, now)
        if ruling is not failed.ruling:
            failed.ruling = ruling
            if (
                ruling is RetryDecision.REFUND
            ):  # or the pool, once mended, would speak against the node
                self._rule.evidence.nodes.strike(failed.node, failed.pool, is_refund=True)
            remember(self._rulings, cluster, DecidedTry(ruling, failed.pool), MAX_UNSENT)


def _is_within(host: Place | None, place: Place) -> bool:
    return host is not None and host.pool == place.pool and place.host in (None, host.host)


def _try_row(failed: FailedTry) -> list[Any]:
    places = [[proc, place and list(place)] for proc, place in failed.places.items()]
    ruling = failed.ruling and str(failed.ruling)
    rest = failed.may_wait, failed.node, failed.has_retry
    return [failed.pool, failed.failed, places, ruling, *rest]


def _try_from(
    pool: str | None, time: float, places: list[Any], ruling: str | None, *rest: Any
) -> FailedTry:
    by_proc = {proc: Place(*place) if place else None for proc, place in places}
    return FailedTry(pool, time, by_proc, RetryDecision(ruling) if ruling else None, *rest)
