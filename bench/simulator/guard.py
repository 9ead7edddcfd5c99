"""What a rule can see and do in the simulation. This base does nothing: no protection."""

from __future__ import annotations

from typing import Protocol

from bench.simulator.machines import Machines
from bench.simulator.world import Job, Run, Slot, World
from dagwarden.model import Place

PUSH_SECONDS = 0.3  # on average, from an event to its exclusion in the schedd; for every rule


class JobControl(Protocol):
    """What a user can do to their jobs."""

    def release(self, run: Run) -> None: ...

    def vacate(self, place: Place, started_by: float, kinds: tuple[str, ...]) -> None: ...


class Guard:
    in_job_retries = 0
    has_post_script = False
    is_in_outage = False
    has_probes = False  # waiting for a slot

    def __init__(self, world: World, machines: Machines, jobs: JobControl) -> None:
        self.clock = world.clock
        self.result = world.result
        self.machines = machines

    def is_closed(self, slot: Slot, kind: str) -> bool:
        """Whether jobs of this kind avoid the slot."""
        return False

    def avoids(self, slot: Slot, kind: str) -> bool:
        """The same, but not for an outage, which speaks against no slot."""
        return self.is_closed(slot, kind)

    def spares(self, job: Job) -> bool:
        """Whether the job may run on closed slots, having no others."""
        return job.node.pinned_to is not None

    def lifts_detour(self, job: Job) -> bool:
        """Whether the job may run on the places that it avoids, having no others."""
        return False

    def wants_probe(self, slot: Slot, kind: str) -> bool:
        """Whether one job of this kind may run on this closed slot."""
        return False

    def probed(self, slot: Slot, job: Job) -> None: ...

    def submitted(self, job: Job) -> None: ...

    def started(self, run: Run) -> None: ...

    def reruns(self, run: Run) -> bool:
        """Whether the job gives this run back, and stays in the queue for another."""
        return False

    def ended(self, run: Run) -> None: ...

    def count_exclusion(self, place: Place) -> None:
        self.result.exclusions += 1
        self.result.false_exclusions += not self.machines.has_been_bad(place)
