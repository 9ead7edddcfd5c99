"""The schedd and the negotiator, as in HTCondor 25.14.

A free slot waits for a negotiation cycle, which sees only the user's oldest jobs. A claimed one
takes the oldest job that it matches as soon as its last has left the queue, which is how a black
hole eats a queue. A job that stays in the queue, parked, held or evicted, gives up its claim.
"""

from __future__ import annotations

from math import inf
from operator import attrgetter

from bench.simulator.fate import Fate
from bench.simulator.guard import Guard
from bench.simulator.idle_jobs import IdleJobs
from bench.simulator.machines import Machines
from bench.simulator.scenario import Effect, Span
from bench.simulator.slot_time import SlotTime
from bench.simulator.world import End, Job, Run, Slot, World
from dagwarden.model import Place

CLAIM_SECONDS = (0.05, 0.35)  # from a match to the start of its job
REUSE_SECONDS = (0.05, 0.15)  # from one job's end to the next one's start on the same claim
RELEASE_SECONDS = 2.0  # periodic_release
KEEP_CLAIM_SECONDS = 20.0  # DAGMAN_HOLD_CLAIM_TIME, which DAGMan gives to nodes with children
KEPT_CLAIM_LOOK_SECONDS = 1.0  # from a submit until the schedd tries its idle claims


class Schedd:
    def __init__(self, world: World, machines: Machines, rule: type[Guard]) -> None:
        self._scenario, self._clock, self._result = world.scenario, world.clock, world.result
        self._random = world.random("schedd")
        self._machines = machines
        self._fate = Fate(world)
        self._idle = IdleJobs(world.clock)
        self._held: set[Run] = set()
        self._running: dict[Slot, Run] = {}
        self._kept: dict[Slot, float] = {}  # idle claims, and until when
        self._is_look_due = False
        self._exits: list[Run] = []
        self.busy_until = 0.0  # the latest end of a run that does its job's work
        self.slot_time = SlotTime(world, machines, self._idle)
        self.guard = rule(world, machines, self)
        if self._scenario.first_offers is None:
            first = self._random.uniform(0.1, self._scenario.negotiation_seconds)
            self._clock.after(first, self._negotiate)

    @property
    def waiting(self) -> int:
        """The jobs that count toward DAGMan's idle limit."""
        return self._idle.count + len(self._held)

    def submit(self, job: Job) -> None:
        self.guard.submitted(job)
        self._enqueue(job)
        if job.cluster == self._scenario.first_offers:
            self._negotiate()

    def take_exits(self) -> list[Run]:
        exits, self._exits = self._exits, []
        return exits

    def release(self, run: Run) -> None:
        if run in self._held:
            self._held.remove(run)
            self._enqueue(run.job)

    def vacate(self, place: Place, started_by: float, kinds: tuple[str, ...]) -> None:
        for slot, run in list(self._running.items()):
            is_meant = run.started <= started_by and (not kinds or run.job.node.kind in kinds)
            if is_meant and place in slot.places and not run.job.was_moved:
                run.job.was_moved = True
                self._result.moves += 1
                run.end = End.EVICTION
                self._end(run)

    def _enqueue(self, job: Job) -> None:
        self._idle.add(job)
        if self._kept and not self._is_look_due:
            self._is_look_due = True
            self._clock.after(KEPT_CLAIM_LOOK_SECONDS, self._try_kept_claims)

    def _negotiate(self) -> None:
        if self._kept:
            self._try_kept_claims()
        offers = min(self._scenario.offers or self._idle.count, self._idle.count)
        if offers:
            offers -= self._match_free_slots(offers)
        self.slot_time.note_cycle(self._machines.free, offers, self.guard)
        self._clock.after(self._scenario.negotiation_seconds, self._negotiate)

    def _match_free_slots(self, offers: int) -> int:
        idle, guard = self._idle, self.guard
        free = sorted((s for s in self._machines.free if not s.is_retired), key=attrgetter("rank"))
        matched: set[Slot] = set()
        for slot in free if guard.has_probes else ():  # probes stand first in the queue
            if len(matched) < offers and (job := idle.take_probe(slot, guard)):
                self._match(slot, job, CLAIM_SECONDS)
                matched.add(slot)
        last_offered = idle.last_of_first(offers - len(matched))
        for slot in free:
            if len(matched) == offers:
                break
            if slot not in matched and (job := idle.take_oldest(slot, guard, last_offered)):
                self._match(slot, job, CLAIM_SECONDS)
                matched.add(slot)
        self._machines.free = [slot for slot in free if slot not in matched]
        return len(matched)

    def _try_kept_claims(self) -> None:
        kept, self._kept, self._is_look_due = self._kept, {}, False
        for slot, until in kept.items():
            if until <= self._clock.now:
                self._machines.free.append(slot)
            elif not self._reuse(slot):
                self._kept[slot] = until

    def _reuse(self, slot: Slot) -> bool:
        idle, guard = self._idle, self.guard
        if slot.is_retired or not idle.count:
            return False
        job = idle.take_probe(slot, guard) if guard.has_probes else None
        if job := job or idle.take_oldest(slot, guard):
            self._match(slot, job, REUSE_SECONDS)
        else:
            self.slot_time.note_refusal(slot, guard)
        return job is not None

    def _match(self, slot: Slot, job: Job, delay: Span) -> None:
        self.slot_time.note_match(slot)
        self._clock.after(self._random.uniform(*delay) + self._jitter(), self._start, slot, job)

    def _start(self, slot: Slot, job: Job) -> None:
        job.runs += 1
        run = self._running[slot] = self._fate.run(slot, job, self._clock.now)
        self._result.attempts += 1
        self._result.wasted_attempts += run.is_wasted
        self.guard.started(run)
        if run.end is End.SUCCESS or run.end is End.OWN_REQUEUE:
            self.busy_until = max(self.busy_until, run.started + run.seconds)
        if run.seconds < inf:
            self._clock.after(run.seconds + self._jitter(), self._end, run)

    def _end(self, run: Run) -> None:
        slot, job, end, guard = run.slot, run.job, run.end, self.guard
        if self._running.get(slot) is not run:  # it was vacated
            return
        del self._running[slot]
        self._result.wasted_seconds += run.is_wasted * (self._clock.now - run.started)
        job.failures += end is End.FAILURE
        job.requeues += end is End.OWN_REQUEUE
        is_again = guard.reruns(run)
        self._result.reruns += is_again and run.has_failed and not run.is_wasted
        releases_itself = slot.fault and slot.fault.effect is Effect.HOLDS_AND_RELEASES
        if is_again and end is End.HOLD and releases_itself:  # our ruling outranks on_exit_hold
            end = run.end = End.FAILURE
        has_given_up = end is End.FAILURE and job.failures > guard.in_job_retries and not is_again
        run.is_last = end is End.SUCCESS or has_given_up
        guard.ended(run)
        if run.is_last:
            self._exit(run)
            return
        self._machines.free.append(slot)
        if end is End.HOLD:
            self._held.add(run)
            if is_again or releases_itself:
                self._clock.after(RELEASE_SECONDS, self.release, run)
        else:
            self._enqueue(job)

    def _exit(self, run: Run) -> None:
        self._exits.append(run)
        if self._reuse(run.slot):
            return
        if run.job.node.children:
            self._kept[run.slot] = self._clock.now + KEEP_CLAIM_SECONDS
        else:
            self._machines.free.append(run.slot)

    def _jitter(self) -> float:
        most = self._scenario.jitter_seconds
        return most * self._random.random() if most else 0.0
