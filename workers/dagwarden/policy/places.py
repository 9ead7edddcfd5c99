"""Each place's state, and what follows from it and from the evidence about who is to blame."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct, field

from dagwarden.model import SERVICE_KIND, Attempt, Decision, Machines, Place
from dagwarden.policy import tuning
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.outcome import is_named_pool_fault
from dagwarden.policy.settings import PolicySettings
from dagwarden.policy.tables import Restrictions, Table
from dagwarden.policy.verdict import Trouble
from dagwarden.policy.window import EVICTION, FAILURE, SUCCESS, duration


class Backoff(Struct, array_like=True):
    """What a place's exclusions leave behind: its back-off, and what its probation takes."""

    exclusions: int = 0
    successes: int = 0
    passes_needed: int = 1
    failures_allowed: int = 0
    pass_age: float = tuning.GRACE - 1  # a probe that has run this long has passed, or is stuck
    post_wait: float = 0.0  # for the POST script that may yet fail a probe
    pace: int = 1  # exclusions for each doubling of their length
    trouble: Trouble = "failed"
    kind: str | None = None  # of the jobs that it was compared with
    code: int = 0  # of its latest failure then
    is_hearsay: bool = False  # only another DAG has excluded it, so it is not blamed


class PlaceStates(Struct):
    restricted: Restrictions = field(default_factory=Restrictions)
    paused: Restrictions = field(default_factory=Restrictions)
    trusted: Table[Place, float | None] = field(default_factory=Table)  # until when
    backoffs: Table[Place, Backoff] = field(default_factory=Table, name="pasts")
    decisions: deque[Decision] = field(default_factory=deque)  # not yet told


@dataclass(frozen=True)
class Places:
    settings: PolicySettings
    evidence: Evidence
    states: PlaceStates

    def blames(self, place: Place, kind: str | None) -> bool:
        """Whether the place, or the pool around it, is restricted for failing this kind."""
        for each in (place, Place(place.pool)) if self.states.restricted else ():
            found, backoff = self.states.restricted.get(each), self.states.backoffs.get(each)
            is_hearsay = backoff and backoff.is_hearsay
            if found and found.binds(kind) and (found.manual or not is_hearsay):
                return True
        return False

    def is_closed(self, pool: str, kind: str | None) -> bool:
        """Whether it is blamed, or its running jobs are stuck and so no good runs."""
        place, states = Place(pool), self.states
        is_stuck = place in states.paused and not self.evidence.window(place).failing_since
        return is_stuck or (place in states.restricted and self.blames(place, kind))

    def trusts(self, place: Place) -> bool:
        return place in self.states.trusted or (place.pool, None) in self.states.trusted

    def counts(self, failure: Attempt) -> bool:
        """Against its place. That of a node which also fails on a working pool does not."""
        if self.states.trusted and self.trusts(Place(failure.pool or "", failure.host)):
            return False
        others = (pool for pool in self.evidence.history(failure).pools if pool != failure.pool)
        is_cleared = self.settings.rule == "peers" and any(self._works(p, failure) for p in others)
        return not is_cleared or is_named_pool_fault(failure, self.settings)

    def is_spread(self, place: Place, bad: Sequence[Attempt], hosts: int, live: Machines) -> bool:
        """Whether so many of a pool's hosts had them, or all. A sole host goes by its pool."""
        failing = len({each.host for each in bad})
        if place.host is not None:
            return self.hosts(place.pool, live) > 1
        return failing >= hosts or failing >= self.hosts(place.pool, live)

    def hosts(self, pool: str, live: Machines) -> int:
        return len(live.hosts(pool) or self.evidence.window(Place(pool)).hosts) or 1

    def is_last_pool(self, place: Place, live: Machines) -> bool:
        closed = {each.pool for each in (place, *self.states.restricted) if each.host is None}
        has_another = live.has_pool_besides(closed)
        return self.evidence.pools.keys() <= closed if has_another is None else not has_another

    def kinds_to_keep_out(self, place: Place, kind: str | None, now: float) -> tuple[str, ...]:
        """Only this one, if another common kind runs well there. Otherwise none, which is all."""
        running = self.evidence.running(place)
        does_well = {each.kind: True for each in running if now - each.started > tuning.GRACE}
        for each in self.evidence.window(Place(place.pool)).results:
            if place.host in (None, each.host) and each.outcome is not EVICTION:
                does_well[each.kind] = each.outcome is SUCCESS
        others = (k for k in does_well.keys() - {kind, SERVICE_KIND} if does_well[k])
        return (kind,) if kind and not all(map(self.evidence.is_rare, others)) else ()

    def _works(self, pool: str, failure: Attempt) -> bool:
        """Whether the pool has a good run to show, and no streak of other nodes' failures."""
        window = self.evidence.window(Place(pool))
        latest = [a.outcome for a in window.results if a.node != failure.node][-tuning.REPEATS :]
        if self.is_closed(pool, failure.kind) or latest == [FAILURE] * tuning.REPEATS:
            return False
        oldest = next(iter(window.running.values()), failure)
        is_old = failure.ended - oldest.started > 2 * duration(failure) + tuning.WAVE
        return is_old or SUCCESS in latest
