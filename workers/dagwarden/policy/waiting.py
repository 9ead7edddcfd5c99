"""The failed tries that wait for a verdict on their place, and how long each may."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from math import inf
from typing import Any

from dagwarden.model import Place, RetryDecision
from dagwarden.policy.rule import Rule

UNDECIDED = (RetryDecision.PENDING, RetryDecision.SUSPECT)
MAX_PENDING = 15.0  # the shim must hear of a doubt before its own patience ends
MAX_IN_DOUBT = 200  # DAGMan may run the shim for each of them at each scan of its log
STALE_SECONDS = 600.0  # nobody begins to wait on a failure this old
LOOK, DOUBT_LOOK = 1.0, 15.0  # seconds between looks; weighing a doubt takes a survey


class WaitingRoom:
    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._pending: dict[int, float] = {}  # cluster: since when
        self._in_doubt: dict[int, float] = {}
        self._next_look = self._next_doubt_look = 0.0

    @property
    def in_doubt(self) -> Set[int]:
        return self._in_doubt.keys()

    def next_look(self, now: float) -> float:
        if not (self._pending or self._in_doubt):
            return inf
        return self._next_look if _is_ahead(self._next_look, now, LOOK) else 0.0

    def are_doubts_due(self, now: float) -> bool:
        if not self._in_doubt or _is_ahead(self._next_look, now, LOOK):
            return False
        is_early = _is_ahead(self._next_doubt_look, now, DOUBT_LOOK)
        return not is_early or not self._rule.evidence.is_running(None)

    def take_due(self, now: float) -> list[int]:
        """The tries whose turn it is for another look."""
        if not (self._pending or self._in_doubt) or _is_ahead(self._next_look, now, LOOK):
            return []
        due = list(self._pending)
        if self.are_doubts_due(now):
            due += self._in_doubt
            self._next_doubt_look = now + DOUBT_LOOK
        self._next_look = now + LOOK
        return due

    def ruling(
        self, cluster: int, hosts: Sequence[Place], failed: float, view: Outlook, has_retry: bool
    ) -> RetryDecision:
        since = self._since(cluster, view.now)
        if since - failed > STALE_SECONDS:
            return RetryDecision.CHARGE
        waited = view.now - since
        if waited < MAX_PENDING and all(map(view.is_verdict_near, hosts)):
            return RetryDecision.PENDING
        has_room = cluster in self._in_doubt or len(self._in_doubt) < MAX_IN_DOUBT
        may_wait_on = has_room and not has_retry and waited < self._rule.settings.max_wait_seconds
        if may_wait_on and all(view.is_in_doubt(host, failed) for host in hosts):
            return RetryDecision.SUSPECT
        return RetryDecision.CHARGE

    def note(self, cluster: int, ruling: RetryDecision, now: float) -> None:
        since = self._since(cluster, now)
        for room, its_ruling in (
            (self._pending, RetryDecision.PENDING),
            (self._in_doubt, RetryDecision.SUSPECT),
        ):
            if ruling is its_ruling:
                room[cluster] = since
            else:
                room.pop(cluster, None)

    def step_back(self, seconds: float) -> None:
        for room in (self._pending, self._in_doubt):
            room.update({cluster: since - seconds for cluster, since in room.items()})

    def dump(self) -> dict[str, Any]:
        return {
            "waiting": list(map(list, self._pending.items())),
            "in_doubt": list(map(list, self._in_doubt.items())),
            "next_look": self._next_look,
            "next_doubt_look": self._next_doubt_look,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._pending = dict(state["waiting"])
        self._in_doubt = dict(state.get("in_doubt", ()))
        self._next_look = state["next_look"]
        self._next_doubt_look = state.get("next_doubt_look", 0.0)

    def _since(self, cluster: int, now: float) -> float:
        return self._pending.get(cluster) or self._in_doubt.get(cluster) or now


class Outlook:
    """What a rule expects of places at one moment. Many tries share each answer."""

    def __init__(self, rule: Rule, now: float, unanswered: Set[Place]) -> None:
        self.now = now
        self._rule = rule
        # No wait may end while the review that could refund it lacks the collector's answer.
        self._near = {place.pool: True for place in unanswered}
        self._doubts = dict.fromkeys(unanswered, -inf)

    def is_verdict_near(self, host: Place) -> bool:
        if host.pool not in self._near:
            self._near[host.pool] = self._rule.is_verdict_near(host.pool, self.now)
        return self._near[host.pool]

    def is_in_doubt(self, host: Place, failed: float) -> bool:
        return any(failed >= self._doubted_since(place) for place in (Place(host.pool), host))

    def _doubted_since(self, place: Place) -> float:
        if place not in self._doubts:
            self._doubts[place] = self._rule.doubted_since(place, self.now)
        return self._doubts[place]


def _is_ahead(time: float, now: float, most: float) -> bool:
    """A time further off than it was ever set for is from before the clock went back."""
    return 0 < time - now <= most
