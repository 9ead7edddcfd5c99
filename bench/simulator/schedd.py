"""The schedd, the negotiator and the slots.

A free slot waits for a negotiation cycle. A claimed one takes the oldest job that it matches as
soon as its last has ended, which is how a black hole eats a queue.
"""

from __future__ import annotations

from bisect import insort
from collections import Counter
from collections.abc import Sequence
from random import Random

from bench.simulator.guard import Guard
from bench.simulator.world import Job, Result, Scenario, Slot

CLAIM_SECONDS = (0.05, 0.35)  # from a match to the start of its job
REUSE_SECONDS = (0.05, 0.15)  # from one job's end to the next one's start on the same claim
RELEASE_SECONDS = 2.0  # periodic_release


class Schedd:
    def __init__(
        self,
        scenario: Scenario,
        random: Random,
        slots: Sequence[Slot],
        guard: Guard,
        result: Result,
        even_failure_share: float,
    ) -> None:
        self._scenario = scenario
        self._random = random
        self._guard = guard
        self._clock = guard.clock
        self._result = result
        self._even_failure_share = even_failure_share
        self._slot_count = len(slots)
        self._faults = Counter(slot.fault for slot in slots if slot.fault)
        self._free = list(slots)
        self._queue: list[Job] = []  # oldest first
        self._pinned: list[Job] = []
        self._exits: list[tuple[Job, bool]] = []
        self._clock.after(random.uniform(0.1, scenario.negotiation_seconds), self._negotiate)

    @property
    def idle(self) -> int:
        return len(self._queue) + len(self._pinned)

    def enqueue(self, job: Job) -> None:
        self._guard.submitted(job)
        queue = self._pinned if job.node.pinned_to else self._queue
        if job.runs:
            insort(queue, job)
        else:
            queue.append(job)

    def take_exits(self) -> list[tuple[Job, bool]]:
        exits, self._exits = self._exits, []
        return exits

    def _negotiate(self) -> None:
        if self.idle:
            self._random.shuffle(self._free)
            self._free = [slot for slot in self._free if not self._claim(slot, CLAIM_SECONDS)]
        self._account(self._scenario.negotiation_seconds)
        self._clock.after(self._scenario.negotiation_seconds, self._negotiate)

    def _account(self, seconds: float) -> None:
        """Whatever is free now stays so until the next cycle."""
        now, result = self._clock.now, self._result
        bad = sum(slots for fault, slots in self._faults.items() if fault.is_active(now))
        result.healthy_seconds += (self._slot_count - bad) * seconds
        if self._queue:
            for slot in self._free:
                if not slot.is_bad(now) and not self._guard.admits(slot, self._queue[0]):
                    result.blocked_seconds += seconds
                    if slot.fault is not None and now >= slot.fault.opens:
                        result.blocked_after_repair_seconds += seconds

    def _claim(self, slot: Slot, delay: tuple[float, float]) -> bool:
        job = self._take_match(slot)
        if job is None:
            return False
        job.runs += 1
        self._guard.matched(slot, job)
        self._clock.after(self._random.uniform(*delay) + self._jitter(), self._start, slot, job)
        return True

    def _take_match(self, slot: Slot) -> Job | None:
        queue, pinned = self._queue, self._pinned
        index = self._first_match(slot) if queue else None
        may_run_pinned = pinned and pinned[0].node.pinned_to == slot.pool.pool
        if may_run_pinned and (index is None or pinned[0] < queue[index]):
            return pinned.pop(0)
        return None if index is None else queue.pop(index)

    def _first_match(self, slot: Slot) -> int | None:
        if not self._guard.admits(slot, self._queue[0]):
            return None
        for index, job in enumerate(self._queue):
            avoids = job.avoids
            if slot.pool not in avoids and slot.host not in avoids:
                return index
            if job.avoids_until <= self._clock.now:
                return index
        return None

    def _start(self, slot: Slot, job: Job) -> None:
        now, random = self._clock.now, self._random
        self._result.attempts += 1
        self._guard.started(slot, job)
        fault = slot.fault
        is_wasted = fault is not None and fault.is_active(now) and random.random() < fault.share
        job.was_failed_by_fault = is_wasted
        self._result.wasted_attempts += is_wasted
        seconds, has_failed = job.node.seconds, True
        outage = self._scenario.outage
        if is_wasted or job.node.is_broken or outage[0] <= now < outage[1]:
            seconds = random.uniform(*self._scenario.failure_seconds)
        elif random.random() >= self._even_failure_share:
            has_failed = False
        elif random.random() < 0.5:  # half of a job's own failures come at once, half at any time
            seconds = random.uniform(*self._scenario.failure_seconds)
        else:
            seconds *= random.random()
        self._clock.after(
            seconds * slot.slowness + self._jitter(), self._end, slot, job, now, has_failed
        )

    def _end(self, slot: Slot, job: Job, started: float, has_failed: bool) -> None:
        is_held = job.was_failed_by_fault and slot.fault is not None and slot.fault.holds
        self._guard.ended(slot, job, started, has_failed, is_held)
        if is_held:
            self._clock.after(RELEASE_SECONDS, self.enqueue, job)
        elif has_failed and job.runs <= self._guard.in_job_retries:
            # On the real pool an in-job retry gives up its claim.
            self.enqueue(job)
            self._free.append(slot)
            return
        else:
            self._exits.append((job, has_failed))
        if not self._claim(slot, REUSE_SECONDS):
            self._free.append(slot)

    def _jitter(self) -> float:
        most = self._scenario.jitter_seconds
        return most * self._random.random() if most else 0.0
