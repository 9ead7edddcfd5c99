"""A model of the service around a policy: its log reads, pushes, probe tickets and detours."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from math import ceil, inf
from typing import Protocol

from bench.simulator.answers import DETOUR_SECONDS, MAX_REFUNDS, Answers
from bench.simulator.guard import PUSH_SECONDS, Guard, JobControl
from bench.simulator.machines import Machines
from bench.simulator.restrictions import Restrictions
from bench.simulator.scenario import Effect, Scenario
from bench.simulator.world import End, Job, Run, Slot, World
from dagwarden import model
from dagwarden.model import Attempt, Decisions, Ending, Outcome, Place, Restriction, State

EPOCH = 1_800_000_000.013  # off the whole second, as a live clock is
TICK = 0.1  # the log is read this often, and its events get the time of the reading
ROUNDING = 1e-4  # of a tick: times near the epoch are not exact
DECIDED_TO_PUSHED = PUSH_SECONDS - TICK / 2  # on average, an event is half a tick old when read
TICKET_SECONDS = 1.5  # on average: the service hands out probe tickets every 3 s
SEQUEL_SECONDS = 2.0  # an eviction waits so long for a hold that would explain it
FAILURE_CODE, REQUEUE_CODE = 1, 85  # a hole's failures look just like a job's own
POLICY_HOLD, TRANSFER_HOLD = 3, 12


class Rule(Protocol):
    """The part of `Policy` that the service uses."""

    @property
    def next_review(self) -> float: ...

    def observe(self, attempt: Attempt) -> None: ...

    def observe_retry(self, cluster: int) -> None: ...

    def forewarn(self, place: Place, now: float) -> None: ...

    def wants_review(self, now: float) -> bool: ...

    def decide(self, now: float, machines: model.Machines, *, has_idle_jobs: bool) -> Decisions: ...


class Service(Guard):
    has_post_script = True

    def __init__(self, world: World, machines: Machines, jobs: JobControl) -> None:
        super().__init__(world, machines, jobs)
        self.policy = self.make_policy(world.scenario)
        self._jobs = jobs
        self._answers = Answers(world, jobs)
        self._pushed = Restrictions(self.clock, machines)
        self._next_tick = inf  # at which the policy is reviewed
        self._wanted = Decisions()
        self._probations: list[Restriction] = []
        self._unseen: Counter[Place] = Counter()  # tickets handed out, with no start seen yet
        self._tickets_of: dict[int, set[Place]] = {}
        self._vacated: set[tuple[Place, float]] = set()
        self._detours: dict[str, tuple[str, float]] = {}  # by node: a pool, and until when
        self._evictions: dict[int, Attempt] = {}  # not yet told to the policy
        self._never_started = 0
        for pool in machines.bad_first[: world.scenario.forewarned_pools]:
            self.policy.forewarn(Place(pool), EPOCH)
        # DAGMan takes longer to start than the first decision does to reach the template.
        self._act_on(self.policy.decide(EPOCH, machines, has_idle_jobs=False), delay=0.0)
        self._plan_review()

    def make_policy(self, scenario: Scenario) -> Rule:
        raise NotImplementedError

    def is_closed(self, slot: Slot, kind: str) -> bool:
        return self._pushed.is_closed(slot, kind)

    def spares(self, job: Job) -> bool:
        return self._pushed.spares(job)

    def lifts_detour(self, job: Job) -> bool:
        return self._pushed.lifts_detour(job)

    def wants_probe(self, slot: Slot, kind: str) -> bool:
        return self._pushed.wants_probe(slot, kind)

    def probed(self, slot: Slot, job: Job) -> None:
        self._tickets_of[job.cluster] = self._pushed.take_tickets(slot, job.node.kind)
        self.has_probes = bool(self._pushed.tickets)

    def submitted(self, job: Job) -> None:
        self._never_started += 1
        if detour := self._detours.pop(job.node.name, None):
            job.avoids, job.avoids_until = (Place(detour[0]),), detour[1]

    def started(self, run: Run) -> None:
        cluster = run.job.cluster
        self._never_started -= run.number == 1
        if cluster in self._tickets_of:
            self._unseen.subtract(self._tickets_of.pop(cluster))
        if cluster in self._evictions:
            self._tell_eviction(self._evictions[cluster])
        self._observe(_attempt(run))

    def parks(self, job: Job) -> bool:
        return job.refunds < MAX_REFUNDS

    def ended(self, run: Run) -> None:
        attempt = _attempt(run, _stamp(self.clock.now), *_ending(run))
        if run.end is End.EVICTION:
            self._evictions[attempt.cluster] = attempt
            self.clock.after(SEQUEL_SECONDS, self._tell_eviction, attempt)
            return
        if run.job.stopped_by:
            self._answers.note_stop(run)
        elif run.number > 1 and attempt.ending is Ending.EXIT:
            self._answers.note_exit(attempt.cluster)
        self._observe(attempt)

    def retried(self, job: Job) -> None:
        self.policy.observe_retry(job.cluster)
        self._plan_review()

    def _tell_eviction(self, attempt: Attempt) -> None:
        if self._evictions.get(attempt.cluster) is attempt:
            self._observe(self._evictions.pop(attempt.cluster))

    def _observe(self, attempt: Attempt) -> None:
        self.policy.observe(attempt)
        self._plan_review()

    def _plan_review(self, earliest: float = 0) -> None:
        """At the first reading of the log at which the policy wants one."""
        soonest = max(earliest, self.clock.now // TICK + 1)
        if self._next_tick <= soonest or (wanted := self.policy.next_review) == inf:
            return
        tick = max(soonest, ceil((max(wanted, EPOCH) - EPOCH) / TICK - ROUNDING))
        if tick < self._next_tick:
            self._next_tick = tick
            self.clock.after(tick * TICK - self.clock.now, self._tick, tick)

    def _tick(self, tick: float) -> None:
        if tick == self._next_tick:  # else an earlier one has taken its place
            self._next_tick = inf
            if self.policy.wants_review(now := EPOCH + self.clock.now):
                has_idle_jobs = self._never_started > 0
                self._act_on(self.policy.decide(now, self.machines, has_idle_jobs=has_idle_jobs))
            self._plan_review(earliest=tick + 1)

    def _act_on(self, decided: Decisions, delay: float = DECIDED_TO_PUSHED) -> None:
        for decision in decided.decisions:
            if decision.state is State.EXCLUDED:
                self.count_exclusion(decision.place)
        before = self._wanted
        if decided.restrictions is not before.restrictions or decided.pauses is not before.pauses:
            self._wanted = decided
            self._probations = [r for r in decided.restrictions if r.state is State.PROBATION]
            self.result.pauses += len(_places(decided.pauses) - _places(before.pauses))
            self.clock.after(delay, self._push, (*decided.restrictions, *decided.pauses))
        if self._probations and (tickets := self._new_tickets()):
            self.clock.after(delay + TICKET_SECONDS, self._hand_out, tickets)
        if decided.retries:  # after the push, or a refunded job could go back to its hole
            self.clock.after(delay, self._answers.note_decisions, decided.retries)
        if decided.detours:
            self._note_detours(decided.detours)

    def _note_detours(self, detours: Mapping[str, str]) -> None:
        for node, pool in detours.items():
            self._detours[node] = pool, self.clock.now + DETOUR_SECONDS

    def _new_tickets(self) -> list[Place]:
        tickets = []
        for each in self._probations:
            tickets += [each.place] * (each.probes - self._unseen[each.place])
        self._unseen.update(tickets)
        return tickets

    def _push(self, restrictions: tuple[Restriction, ...]) -> None:
        self._pushed.replace(restrictions)
        self._hand_out([])
        for each in restrictions:
            if each.vacate and (each.place, each.since) not in self._vacated:
                self._vacated.add((each.place, each.since))
                self._jobs.vacate(each.place, each.since - EPOCH, each.kinds)

    def _hand_out(self, new: list[Place]) -> None:
        tickets = self._pushed.tickets
        tickets.update(new)
        for place in [place for place in tickets if not self._pushed.is_on_probation(place)]:
            self._unseen[place] -= tickets.pop(place)
        self.has_probes = bool(tickets)


def _attempt(
    run: Run,
    ended: float = 0.0,
    outcome: Outcome = Outcome.RUNNING,
    ending: Ending = Ending.NONE,
    code: int = 0,
) -> Attempt:
    job, (pool, host) = run.job, run.slot.host
    names = job.node.name, job.node.kind, pool, host or ""
    times = _stamp(run.started), ended
    return Attempt(job.cluster, 0, run.number, *names, *times, outcome, ending, code)


def _ending(run: Run) -> tuple[Outcome, Ending, int]:
    match run.end:
        case End.SUCCESS:
            return Outcome.SUCCESS, Ending.EXIT, 0
        case End.FAILURE:
            ending = Ending.REQUEUE if run.job.stopped_by else Ending.EXIT
            return Outcome.FAILURE, ending, FAILURE_CODE
        case End.OWN_REQUEUE:
            return Outcome.FAILURE, Ending.REQUEUE, REQUEUE_CODE
        case End.HOLD:
            is_transfer = run.slot.fault and run.slot.fault.effect is Effect.HOLDS
            return Outcome.FAILURE, Ending.HOLD, TRANSFER_HOLD if is_transfer else POLICY_HOLD
        case End.EVICTION:
            return Outcome.NEUTRAL, Ending.EVICT, 0


def _places(restrictions: tuple[Restriction, ...]) -> set[Place]:
    return {each.place for each in restrictions}


def _stamp(seconds: float) -> float:
    return EPOCH + (seconds // TICK + 1) * TICK
