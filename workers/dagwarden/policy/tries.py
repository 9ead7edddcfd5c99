"""The failed tries that can still be refunded, and when those that wait are looked at again."""

from __future__ import annotations

from math import inf

from msgspec import Struct, field

from dagwarden.model import DecidedTry, Place, RetryDecision, TryId
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.tables import FlatTable, Table

LOOK, SUSPECT_LOOK = 1.0, 15.0  # seconds between looks; weighing a suspect takes a baseline

Failures = Table[int, Place | None]  # by proc; None: the job's own fault


class FailedTry(Struct, array_like=True):
    pool: str | None
    failed: float
    places: Failures  # those not yet refunded
    decision: RetryDecision | None = None
    may_wait: bool = True
    node: str = ""
    has_retry: bool = False


class Tries(Struct, dict=True):
    failed: FlatTable[TryId, FailedTry] = field(default_factory=FlatTable, name="tries")
    # By cluster and proc, where a job that is still queued last failed.
    setbacks: FlatTable[tuple[int, int], Place] = field(default_factory=FlatTable)
    new: list[TryId] = field(default_factory=list)
    pending: Table[TryId, float] = field(default_factory=Table, name="waiting")  # since when
    suspect: Table[TryId, float] = field(default_factory=Table, name="in_doubt")
    next_look: float = 0.0
    next_suspect_look: float = field(default=0.0, name="next_doubt_look")
    unsent: FlatTable[TryId, DecidedTry] = field(default_factory=FlatTable, name="rulings")
    detours: Table[str, str] = field(default_factory=Table)

    def __post_init__(self) -> None:
        if not self.suspect.keys() <= self.failed.keys():
            raise ValueError("A try waits that has not failed")
        self.unrefunded: dict[str, set[TryId]] = {}  # by pool
        for name, failed in self.failed.items():
            self.set_places(name, failed, failed.places)

    def set_places(self, name: TryId, failed: FailedTry, places: Failures) -> None:
        for place in filter(None, failed.places.values()):
            self.unrefunded.get(place.pool, set()).discard(name)
            if not self.unrefunded.get(place.pool):
                self.unrefunded.pop(place.pool, None)
        failed.places = places
        for place in filter(None, places.values()):
            self.unrefunded.setdefault(place.pool, set()).add(name)

    def suspects(self) -> list[Place]:
        """The hosts on whose account tries wait, after their pools."""
        tries = (self.failed[name] for name in self.suspect)
        hosts = [host for failed in tries for host in failed.places.values() if host]
        return list(dict.fromkeys([*(Place(host.pool) for host in hosts), *hosts]))

    def next_due(self, now: float) -> float:
        if self.new or self.unsent or self.detours:
            return 0.0
        if not (self.pending or self.suspect):
            return inf
        return self.next_look if _is_ahead(self.next_look, now, LOOK) else 0.0

    def are_suspects_due(self, now: float, evidence: Evidence) -> bool:
        if not self.suspect or _is_ahead(self.next_look, now, LOOK):
            return False
        is_early = _is_ahead(self.next_suspect_look, now, SUSPECT_LOOK)
        return not is_early or not evidence.is_running(None)

    def take_due(self, now: float, evidence: Evidence) -> list[TryId]:
        """The tries whose turn it is for another look, and then the new ones."""
        due: list[TryId] = []
        if (self.pending or self.suspect) and not _is_ahead(self.next_look, now, LOOK):
            due += self.pending
            if self.are_suspects_due(now, evidence):
                due += self.suspect
                self.next_suspect_look = now + SUSPECT_LOOK
            self.next_look = now + LOOK
        due, self.new = due + self.new, []
        return due

    def waiting_since(self, name: TryId, now: float) -> float:
        return self.pending.get(name) or self.suspect.get(name) or now

    def note_wait(self, name: TryId, decision: RetryDecision, now: float) -> None:
        since = self.waiting_since(name, now)
        waits = (self.pending, RetryDecision.PENDING), (self.suspect, RetryDecision.SUSPECT)
        for waiting, its_decision in waits:
            if decision is its_decision:
                waiting[name] = since
            else:
                waiting.pop(name, None)

    def step_back(self, seconds: float) -> None:
        for waiting in (self.pending, self.suspect):
            waiting.update({name: since - seconds for name, since in waiting.items()})


def _is_ahead(time: float, now: float, most: float) -> bool:
    """A time further off than it was ever set for is from before the clock went back."""
    return 0 < time - now <= most
