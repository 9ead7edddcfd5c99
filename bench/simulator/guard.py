"""What a rule can see and do in the simulation. This base does nothing: no protection."""

from __future__ import annotations

from collections.abc import Sequence

from bench.simulator.clock import Clock
from bench.simulator.world import Job, Result, Slot

PUSH_SECONDS = 0.3  # on average, from an event to its exclusion in the schedd; for every rule


class Guard:
    in_job_retries = 0
    has_post_script = False

    def __init__(self, clock: Clock, slots: Sequence[Slot], result: Result) -> None:
        self.clock = clock
        self.result = result
        self.hosts: dict[str, set[str]] = {}
        for slot in slots:
            self.hosts.setdefault(slot.pool.pool, set()).add(slot.host.host or "")

    def admits(self, slot: Slot, job: Job) -> bool:
        """Whether the slot is open to jobs of this kind."""
        return True

    def submitted(self, job: Job) -> None: ...

    def matched(self, slot: Slot, job: Job) -> None: ...

    def started(self, slot: Slot, job: Job) -> None: ...

    def ended(self, slot: Slot, job: Job, started: float, has_failed: bool, is_held: bool) -> None:
        """An attempt has ended."""

    def retried(self, job: Job) -> None:
        """The node of this failed job goes on to another try."""

    def is_refunded(self, job: Job) -> bool:
        return False

    def must_wait(self, job: Job) -> bool:
        """Whether a node that has failed its last try waits for a decision."""
        return False
