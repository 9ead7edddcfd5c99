"""Which failed tries use up a retry, which wait, and which pool each retry should avoid."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from msgspec import Struct, field

from dagwarden.model import (
    Attempt,
    DecidedTry,
    Ending,
    Outcome,
    Place,
    Removal,
    RetryDecision,
    TryId,
    try_id,
)
from dagwarden.policy.evidence import speaks_for
from dagwarden.policy.places import Places
from dagwarden.tables import FlatTable, Table

MAX_TRIES, MAX_UNSENT = 4096, 65536
MAX_PLACES = 8  # for one try
MAX_PENDING = 15.0  # the shim must hear of a suspect before its own patience ends
MAX_SUSPECT_TRIES = 200  # DAGMan may run the shim for each of them at each scan of its log
STALE_SECONDS = 600.0  # nobody begins to wait on a failure this old
_WHOLE_CLUSTER = -1  # in place of a proc, for a condor_rm
_UNDECIDED = (RetryDecision.PENDING, RetryDecision.SUSPECT)


class Look(NamedTuple):
    """When a place is next reviewed, and what its last review means for its victims."""

    due: float = 0.0
    is_near: bool = True
    suspect_since: float | None = None


class FailedTry(Struct, array_like=True):
    pool: str | None
    failed: float
    places: Table[int, Place | None]  # by proc, those not yet refunded; None: the job's own fault
    decision: RetryDecision | None = None
    may_wait: bool = True
    node: str = ""
    has_retry: bool = False
    kind: str | None = None


class Tries(Struct):
    failed: FlatTable[TryId, FailedTry] = field(default_factory=FlatTable, name="tries")
    # By cluster and proc, where a job that is still queued last failed.
    setbacks: FlatTable[tuple[int, int], Place] = field(default_factory=FlatTable)
    new: list[TryId] = field(default_factory=list)
    waiting: Table[TryId, float] = field(default_factory=Table)  # since when
    unsent: FlatTable[TryId, DecidedTry] = field(default_factory=FlatTable, name="rulings")
    detours: Table[str, str] = field(default_factory=Table)


class Refunds:
    def __init__(self, places: Places, tries: Tries) -> None:
        self._places, self._tries = places, tries

    def observe(self, attempt: Attempt) -> None:
        if attempt.outcome is Outcome.SUCCESS:
            self._forget(attempt)
            return
        place, ending = None, attempt.ending
        if attempt.outcome is Outcome.FAILURE and attempt.pool is not None:
            place = Place(attempt.pool, attempt.host)
            if not self._places.trusts(place):
                self._tries.detours.put(attempt.node, attempt.pool, MAX_TRIES)
        ends_the_try = ending in (Ending.EXIT, Ending.POST)
        if ends_the_try or ending is Ending.REQUEUE or (ending is Ending.HOLD and place):
            name = attempt.cluster if ends_the_try else try_id(*attempt.id)
            self._open(name, attempt, attempt.pool, place)
            if not self._places.counts(attempt):
                self._tries.failed[name].may_wait = False
        if place and not ends_the_try:
            self._note_setback(attempt, place)

    def observe_removal(self, removal: Removal) -> None:
        cluster, proc, node, time, by_policy = removal
        place = self._tries.setbacks.pop((cluster, proc), None)
        pool, proc = place.pool if place else None, proc if by_policy else _WHOLE_CLUSTER
        # DAGMan removes the other procs of a try that has failed, which changes nothing.
        if by_policy or cluster not in self._tries.failed:
            attempt = Attempt(cluster, proc, 0, node, "", pool, "", time, time)
            self._open(cluster, attempt, pool, place if by_policy else None)

    def refund(self, pools: set[str]) -> None:
        """Give back every remembered try that failed on these pools' blamed places only."""
        for name, failed in self._tries.failed.items():
            for proc, place in list(failed.places.items()) if failed.places else ():
                if place and place.pool in pools and self._places.blames(place, failed.kind):
                    del failed.places[proc]
                    if not failed.places:
                        self._apply(name, failed, RetryDecision.REFUND)

    def decide(self, now: float, looks: Mapping[Place, Look], *, with_waiting: bool) -> None:
        tries = self._tries
        due, tries.new = [*(tries.waiting if with_waiting else ()), *tries.new], []
        tried = [(name, tries.failed[name]) for name in dict.fromkeys(due) if name in tries.failed]
        waiting = (tries.failed.get(name) for name in tries.waiting if isinstance(name, int))
        shims = (
            sum(each.decision is RetryDecision.SUSPECT for each in waiting if each) if due else 0
        )
        for name, failed in tried:
            # A parked job waits at no cost.
            is_new = isinstance(name, int) and failed.decision is not RetryDecision.SUSPECT
            since, has_room = tries.waiting.get(name, now), not is_new or shims < MAX_SUSPECT_TRIES
            self._apply(
                name, failed, self._decision(failed, since, now - since, looks, has_room), now
            )
            shims += is_new and failed.decision is RetryDecision.SUSPECT

    def _decision(
        self,
        failed: FailedTry,
        since: float,
        waited: float,
        looks: Mapping[Place, Look],
        has_room: bool,
    ) -> RetryDecision:
        if not failed.places:
            return RetryDecision.REFUND
        is_stale = since - failed.failed > STALE_SECONDS or failed.decision is RetryDecision.CHARGE
        hosts = [host for host in failed.places.values() if host]
        if is_stale or len(hosts) < len(failed.places) or not failed.may_wait:
            return RetryDecision.CHARGE
        is_near = is_suspect = True
        for host in hosts:
            found = [looks[place] for place in (Place(host.pool), host) if place in looks]
            starts = [look.suspect_since for look in found if look.suspect_since is not None]
            is_suspect &= failed.failed >= min(starts, default=inf)
            is_near &= any(look.is_near for look in found)
        if waited < MAX_PENDING and (is_near or is_suspect):
            return RetryDecision.PENDING
        may_wait = has_room and waited < self._places.settings.max_wait_seconds
        if is_suspect and may_wait and not failed.has_retry:
            return RetryDecision.SUSPECT
        return RetryDecision.CHARGE

    def _open(self, name: TryId, attempt: Attempt, pool: str | None, place: Place | None) -> None:
        tries, failed = self._tries, self._tries.failed.get(name)
        if failed is None:
            failed = FailedTry(pool, attempt.ended, Table(), node=attempt.node, kind=attempt.kind)
            tries.failed[name] = failed
            if len(tries.failed) > MAX_TRIES:
                oldest, lapsed = tries.failed.popitem(last=False)
                if lapsed.decision in (None, *_UNDECIDED):
                    decision = RetryDecision.CHARGE if lapsed.places else RetryDecision.REFUND
                    self._apply(oldest, lapsed, decision)
        elif attempt.proc >= 0 and failed.places.pop(_WHOLE_CLUSTER, True) is None:
            failed.pool = pool  # the removal of its siblings was seen before the cause
        is_refunded = place is not None and self._places.blames(place, attempt.kind)
        if not is_refunded and len(failed.places) < MAX_PLACES:
            failed.places[attempt.proc] = place
        tries.new.append(name)
        if len(tries.new) > 2 * MAX_TRIES:
            tries.new = [each for each in dict.fromkeys(tries.new) if each in tries.failed]

    def _note_setback(self, attempt: Attempt, place: Place) -> None:
        failed = self._tries.failed.get(attempt.cluster)
        if failed is not None and failed.places.get(attempt.proc, place) is None:
            del failed.places[attempt.proc]  # its removal by policy was seen first
            failed.pool = place.pool
            self._open(attempt.cluster, attempt, place.pool, place)
        else:
            self._tries.setbacks.put((attempt.cluster, attempt.proc), place, MAX_TRIES)

    def _forget(self, success: Attempt) -> None:
        tries = self._tries
        if tries.setbacks:
            tries.setbacks.pop((success.cluster, success.proc), None)
        if success.ending is Ending.POST:
            tries.detours.pop(success.node, None)
            failed = tries.failed.pop(success.cluster, None)
            if failed and failed.decision in _UNDECIDED:
                self._apply(success.cluster, failed, RetryDecision.CHARGE)

    def _apply(
        self, name: TryId, failed: FailedTry, decision: RetryDecision, now: float = 0
    ) -> None:
        if decision in _UNDECIDED:
            self._tries.waiting.setdefault(name, now)
        else:
            self._tries.waiting.pop(name, None)
        if decision is not failed.decision:
            failed.decision = decision
            self._tries.unsent.put(name, DecidedTry(decision, failed.pool), MAX_UNSENT)
            is_the_nodes = isinstance(name, int) or speaks_for(failed.node, name.rpartition(".")[0])
            if decision is RetryDecision.REFUND and is_the_nodes:
                # Or the pool, once mended, would count against the node.
                self._places.evidence.withdraw(failed.node, failed.pool, is_refund=True)
