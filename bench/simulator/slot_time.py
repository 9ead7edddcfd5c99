"""Measures the time of healthy slots that a rule costs.

A healthy slot's time is lost from the moment when it would have got a job but for the rule: at
the end of its last job, or in a negotiation cycle with offers to spare. It stays lost while jobs
wait that could use it, until it has one. So the wait for a cycle after a reopening counts too.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from bench.simulator.guard import Guard
from bench.simulator.idle_jobs import IdleJobs
from bench.simulator.machines import Machines
from bench.simulator.world import Slot, World


class SlotTime:
    def __init__(self, world: World, machines: Machines, idle: IdleJobs) -> None:
        self._clock, self._result = world.clock, world.result
        self._machines, self._idle = machines, idle
        self._blocked: dict[Slot, float] = {}  # since when, by `IdleJobs.seconds_waited`
        self._for_outage: set[Slot] = set()  # of those
        self._counted_until = 0.0
        self._healthy_slots = machines.healthy_slots()
        self._healthy_seconds = 0.0

    def note_refusal(self, slot: Slot, guard: Guard) -> None:
        """A claimed slot has found no job."""
        if slot not in self._blocked and self._is_kept_idle(slot, guard):
            self._blocked[slot] = self._idle.seconds_waited
            self._for_outage |= {slot} if guard.is_in_outage else set()

    def note_match(self, slot: Slot) -> None:
        if slot in self._blocked:
            self._count(slot, self._idle.seconds_waited - self._blocked.pop(slot))
            self._for_outage.discard(slot)

    def note_cycle(self, unmatched: Iterable[Slot], offers_left: int, guard: Guard) -> None:
        self._healthy_seconds = self._healthy_seconds_now()
        self._counted_until, self._healthy_slots = self._clock.now, self._machines.healthy_slots()
        waited = self._idle.seconds_waited
        for slot, since in self._blocked.items():
            self._count(slot, waited - since)
        slots = [slot for slot in self._blocked if self._useful_kinds(slot)]
        if offers_left and self._idle.count:
            new = (s for s in unmatched if s not in self._blocked and self._is_kept_idle(s, guard))
            slots += islice(new, offers_left)
        self._blocked = dict.fromkeys(slots[: self._idle.count], waited)
        self._for_outage = {s for s in self._blocked if guard.is_in_outage or s in self._for_outage}

    def note_progress(self) -> None:
        """The idle hours before a stuck run is given up must not thin out the share lost."""
        self._result.healthy_seconds = self._healthy_seconds_now()

    def _count(self, slot: Slot, seconds: float) -> None:
        self._result.blocked_seconds += seconds
        self._result.outage_seconds += seconds * (slot in self._for_outage)

    def _healthy_seconds_now(self) -> float:
        return self._healthy_seconds + self._healthy_slots * (self._clock.now - self._counted_until)

    def _is_kept_idle(self, slot: Slot, guard: Guard) -> bool:
        return any(guard.is_closed(slot, kind) for kind in self._useful_kinds(slot))

    def _useful_kinds(self, slot: Slot) -> list[str]:
        now = self._clock.now
        if slot.is_retired or slot.is_bad(now):
            return []
        return [kind for kind in self._idle.kinds_for(slot) if not slot.is_bad(now, kind)]
