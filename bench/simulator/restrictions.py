"""The service's exclusions, probations and pauses, as the schedd has them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from bench.simulator.clock import Clock
from bench.simulator.machines import Machines
from bench.simulator.world import Job, Slot
from dagwarden.model import EVERYWHERE, Place, Restriction, State

SPARE_SECONDS = 3.0  # until the service sees that an idle job has nowhere to run


class Restrictions:
    def __init__(self, clock: Clock, machines: Machines) -> None:
        self._clock, self._machines = clock, machines
        self._at: dict[Place, list[Restriction]] = {}
        self._pushed = 0.0
        self._open_pools: dict[str, set[str]] = {}  # by kind
        self._nowhere_since: dict[str, float] = {}
        self.tickets: Counter[Place] = Counter()  # on idle jobs

    def replace(self, restrictions: Iterable[Restriction]) -> None:
        self._at, self._open_pools, self._pushed = {}, {}, self._clock.now
        for each in restrictions:
            self._at.setdefault(each.place, []).append(each)
        self._nowhere_since = {
            kind: since for kind, since in self._nowhere_since.items() if not self._open_to(kind)
        }

    def is_on_probation(self, place: Place) -> bool:
        return any(each.state is State.PROBATION for each in self._at.get(place, ()))

    def is_closed(self, slot: Slot, kind: str) -> bool:
        return bool(self._at) and any(self._over(slot, kind))

    def avoids(self, slot: Slot, kind: str) -> bool:
        return any(each.place != EVERYWHERE for each in self._over(slot, kind))

    def wants_probe(self, slot: Slot, kind: str) -> bool:
        over = list(self._over(slot, kind))
        return bool(over) and all(
            r.state is State.PROBATION and self.tickets[r.place] for r in over
        )

    def take_tickets(self, slot: Slot, kind: str) -> set[Place]:
        places = {each.place for each in self._over(slot, kind)}
        self.tickets -= Counter(places)
        return places

    def spares(self, job: Job) -> bool:
        kind, pinned_to = job.node.kind, job.node.pinned_to
        if any(each.binds(kind) for each in self._at.get(EVERYWHERE, ())):
            return False
        if pinned_to:
            return pinned_to not in self._open_to(kind) and self._is_noticed(job.idle_since)
        if self._open_to(kind):
            return False
        since = self._nowhere_since.setdefault(kind, self._pushed)
        return self._is_noticed(max(since, job.idle_since))

    def lifts_detour(self, job: Job) -> bool:
        has_no_other = job.node.pinned_to or self._open_to(job.node.kind) <= {job.avoids[0].pool}
        return bool(has_no_other) and self._is_noticed(job.idle_since)

    def _is_noticed(self, since: float) -> bool:
        return self._clock.now >= since + SPARE_SECONDS

    def _over(self, slot: Slot, kind: str) -> Iterator[Restriction]:
        for place in (EVERYWHERE, *slot.places):
            for each in self._at.get(place, ()):
                if not each.kinds or kind in each.kinds:
                    yield each

    def _open_to(self, kind: str) -> set[str]:
        """A busy slot is somewhere to run, too."""
        if kind not in self._open_pools:
            self._open_pools[kind] = {
                pool
                for pool, hosts in self._machines.pools.items()
                if not all(self.avoids(slot, kind) for slots in hosts.values() for slot in slots)
                or not hosts
            }
        return self._open_pools[kind]
