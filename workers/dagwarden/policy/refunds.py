"""Which failed tries use up a retry, which wait, and which pool each retry should avoid."""

from __future__ import annotations

from collections.abc import Set
from math import inf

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
from dagwarden.policy.rule import Rule
from dagwarden.policy.tables import Table
from dagwarden.policy.tries import FailedTry, Tries

MAX_TRIES = 4096  # that can still be refunded
MAX_UNSENT = 65536
MAX_PLACES = 8  # for one try
MAX_PENDING = 15.0  # the shim must hear of a suspect before its own patience ends
MAX_SUSPECT_TRIES = 200  # DAGMan may run the shim for each of them at each scan of its log
STALE_SECONDS = 600.0  # nobody begins to wait on a failure this old
_WHOLE_CLUSTER = -1  # in place of a proc, for a condor_rm
_ENDS_OF_A_TRY = (Ending.EXIT, Ending.POST)
_UNDECIDED = (RetryDecision.PENDING, RetryDecision.SUSPECT)


class Refunds:
    def __init__(self, rule: Rule, tries: Tries) -> None:
        self._rule = rule
        self._tries = tries

    def observe(self, attempt: Attempt) -> None:
        if attempt.outcome is Outcome.SUCCESS:
            self._forget(attempt)
            return
        place = None
        if attempt.outcome is Outcome.FAILURE and attempt.pool is not None:
            place = Place(attempt.pool, attempt.host)
            if not self._rule.states.trusts(place):
                self._tries.detours.put(attempt.node, attempt.pool, MAX_TRIES)
        if attempt.ending in (*_ENDS_OF_A_TRY, Ending.REQUEUE):
            name = try_id(*attempt.id) if attempt.ending is Ending.REQUEUE else attempt.cluster
            self._open(name, attempt.node, attempt.proc, attempt.pool, place, attempt.ended)
            if not self._rule.counts(attempt):
                self._tries.failed[name].may_wait = False
        if attempt.ending not in _ENDS_OF_A_TRY and place is not None:
            self._note_setback(attempt, place)

    def observe_removal(self, removal: Removal) -> None:
        place = self._tries.setbacks.pop((removal.cluster, removal.proc), None)
        pool = place.pool if place else None
        if removal.by_policy:
            self._open(removal.cluster, removal.node, removal.proc, pool, place, removal.time)
        # DAGMan removes the other procs of a try that has failed, which changes nothing.
        elif removal.cluster not in self._tries.failed:
            self._open(removal.cluster, removal.node, _WHOLE_CLUSTER, pool, None, removal.time)

    def refund(self, restricted: Place) -> None:
        """Give back every remembered try that failed on this place and on no sound one."""
        for name in sorted(self._tries.unrefunded.get(restricted.pool, ()), key=_in_order):
            failed = self._tries.failed[name]
            left = Table((p, at) for p, at in failed.places.items() if not _is_in(at, restricted))
            if len(left) < len(failed.places):
                self._tries.set_places(name, failed, left)
                if not left:
                    self._apply(name, failed, RetryDecision.REFUND)

    def decide(self, now: float, unanswered: Set[Place]) -> None:
        outlook = Outlook(self._rule, now, unanswered)
        for name in self._tries.take_due(now, self._rule.evidence):
            if failed := self._tries.failed.get(name):
                self._apply(name, failed, self._decision(name, failed, outlook), now)

    def _open(
        self, name: TryId, node: str, proc: int, pool: str | None, place: Place | None, time: float
    ) -> None:
        tries = self._tries
        failed = tries.failed.get(name)
        if failed is None:
            failed = tries.failed[name] = FailedTry(pool, time, Table(), node=node)
            if len(tries.failed) > MAX_TRIES:
                self._close_oldest()
        elif proc >= 0 and failed.places.pop(_WHOLE_CLUSTER, True) is None:
            failed.pool = pool  # the removal of its siblings was seen before the cause
        is_refunded = place is not None and self._rule.states.covers(place)
        if not is_refunded and len(failed.places) < MAX_PLACES:
            tries.set_places(name, failed, Table([*failed.places.items(), (proc, place)]))
        if name not in tries.new[-1:]:
            tries.new.append(name)
            if len(tries.new) > 2 * MAX_TRIES:
                tries.new = [each for each in dict.fromkeys(tries.new) if each in tries.failed]

    def _close_oldest(self) -> None:
        name, failed = self._tries.failed.popitem(last=False)
        if failed.decision in (None, *_UNDECIDED):
            decision = RetryDecision.CHARGE if failed.places else RetryDecision.REFUND
            self._apply(name, failed, decision)
        self._tries.set_places(name, failed, Table())

    def _note_setback(self, attempt: Attempt, place: Place) -> None:
        failed = self._tries.failed.get(attempt.cluster)
        if failed is not None and failed.places.get(attempt.proc, place) is None:
            # Its removal by policy was seen first.
            del failed.places[attempt.proc]
            failed.pool = place.pool
            self._open(
                attempt.cluster, attempt.node, attempt.proc, place.pool, place, attempt.ended
            )
        else:
            self._tries.setbacks.put((attempt.cluster, attempt.proc), place, MAX_TRIES)

    def _forget(self, success: Attempt) -> None:
        tries = self._tries
        if tries.setbacks:
            tries.setbacks.pop((success.cluster, success.proc), None)
        if success.ending is Ending.POST:
            tries.detours.pop(success.node, None)
            if failed := tries.failed.pop(success.cluster, None):
                tries.set_places(success.cluster, failed, Table())
                if failed.decision in _UNDECIDED:
                    self._apply(success.cluster, failed, RetryDecision.CHARGE)

    def _decision(self, name: TryId, failed: FailedTry, outlook: Outlook) -> RetryDecision:
        if not failed.places:
            return RetryDecision.REFUND
        hosts = [host for host in failed.places.values() if host is not None]
        since = self._tries.waiting_since(name, outlook.now)
        is_own_fault = len(hosts) < len(failed.places) or not failed.may_wait
        is_stale = since - failed.failed > STALE_SECONDS
        if is_own_fault or is_stale or failed.decision is RetryDecision.CHARGE:
            return RetryDecision.CHARGE
        waited = outlook.now - since
        if waited < MAX_PENDING and all(map(outlook.is_decision_near, hosts)):
            return RetryDecision.PENDING
        has_room = name in self._tries.suspect or len(self._tries.suspect) < MAX_SUSPECT_TRIES
        has_room |= isinstance(name, str)  # a parked job waits at no cost
        may_wait_on = not failed.has_retry and waited < self._rule.settings.max_wait_seconds
        if has_room and may_wait_on and all(outlook.is_suspect(h, failed.failed) for h in hosts):
            return RetryDecision.SUSPECT
        return RetryDecision.CHARGE

    def _apply(
        self, name: TryId, failed: FailedTry, decision: RetryDecision, now: float = 0.0
    ) -> None:
        self._tries.note_wait(name, decision, now)
        if decision is not failed.decision:
            failed.decision = decision
            self._tries.unsent.put(name, DecidedTry(decision, failed.pool), MAX_UNSENT)
            if decision is RetryDecision.REFUND:
                # Or the pool, once mended, would count against the node.
                self._rule.evidence.nodes.withdraw(failed.node, failed.pool, is_refund=True)


class Outlook:
    """What a rule expects of places at one moment. Many tries share each answer."""

    def __init__(self, rule: Rule, now: float, unanswered: Set[Place]) -> None:
        self.now = now
        self._rule = rule
        # A wait goes on while the review that could refund it lacks the collector's answer.
        self._near = {place.pool: True for place in unanswered}
        self._since = dict.fromkeys(unanswered, -inf)

    def is_decision_near(self, host: Place) -> bool:
        if host.pool not in self._near:
            self._near[host.pool] = self._rule.is_decision_near(host.pool, self.now)
        return self._near[host.pool]

    def is_suspect(self, host: Place, failed: float) -> bool:
        return any(failed >= self._suspect_since(place) for place in (Place(host.pool), host))

    def _suspect_since(self, place: Place) -> float:
        if place not in self._since:
            self._since[place] = self._rule.suspect_since(place, self.now)
        return self._since[place]


def _is_in(host: Place | None, place: Place) -> bool:
    return host is not None and host.pool == place.pool and place.host in (None, host.host)


def _in_order(name: TryId) -> tuple[bool, TryId]:
    return isinstance(name, str), name
