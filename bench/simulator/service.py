"""A model of the service around a policy: its log reads, pushes, probe tickets and doubts."""

from __future__ import annotations

from collections import Counter
from math import ceil, inf

from bench.simulator.advice import Adviser
from bench.simulator.clock import EPOCH
from bench.simulator.guard import PUSH_SECONDS, JobControl
from bench.simulator.machines import Machines
from bench.simulator.restrictions import Restrictions
from bench.simulator.scenario import Scenario
from bench.simulator.second_opinion import FAILURE_CODE, SecondOpinions, result_of
from bench.simulator.world import End, Job, Run, Slot, World
from dagwarden.model import (
    EVERYWHERE,
    HOLD_RESULTS,
    Attempt,
    Decisions,
    Ending,
    Outcome,
    Place,
    Restriction,
    State,
)
from dagwarden.policy.policy import Policy
from dagwarden.policy.settings import PolicySettings

TICK = 0.1  # the log is read this often, and its events get the time of the reading
ROUNDING = 1e-4  # of a tick: times near the epoch are not exact
DECIDED_TO_PUSHED = PUSH_SECONDS - TICK / 2  # on average, an event is half a tick old when read
TICKET_SECONDS = 1.5  # on average: the service hands out probe tickets every 3 s
SEQUEL_SECONDS = 2.0  # an eviction waits so long for a hold that would explain it
DETOUR_SECONDS = 180.0  # on average
POLICY_HOLD = 3


class Service(SecondOpinions):
    def __init__(self, world: World, machines: Machines, jobs: JobControl) -> None:
        super().__init__(world, machines, jobs)
        self.policy = self.make_policy(world.scenario)
        self._jobs = jobs
        self._adviser = Adviser(self)
        self._pushed = Restrictions(self.clock, machines)
        self._next_tick = inf  # at which the policy is reviewed
        self._wanted = Decisions()
        self._probations: list[Restriction] = []
        self._unseen: Counter[Place] = Counter()  # tickets handed out, with no start seen yet
        self._tickets_of: dict[int, set[Place]] = {}
        self._vacated: set[tuple[Place, float]] = set()
        self._detours: dict[str, tuple[str, float]] = {}  # by node: a pool, and until when
        self._evictions: dict[int, Attempt] = {}  # not yet told to the policy
        self._doubts: set[tuple[Place, bool]] = set()  # each with whether it is blamed
        self._wasted: set[tuple[int, int, int]] = set()
        self._never_started = 0
        for pool in machines.bad_first[: world.scenario.forewarned_pools]:
            self.policy.forewarn(Place(pool), EPOCH)
        # DAGMan takes longer to start than the first decision does to reach the template.
        self._act_on(self.policy.decide(EPOCH, machines, has_idle_jobs=False), delay=0.0)
        self._plan_review()

    def make_policy(self, scenario: Scenario) -> Policy:
        return Policy(PolicySettings(vacate_stuck=scenario.vacate_stuck))

    def is_closed(self, slot: Slot, kind: str) -> bool:
        return self._pushed.is_closed(slot, kind)

    def avoids(self, slot: Slot, kind: str) -> bool:
        return self._pushed.avoids(slot, kind)

    def spares(self, job: Job) -> bool:
        return self._pushed.spares(job)

    def lifts_detour(self, job: Job) -> bool:
        return self._pushed.lifts_detour(job)

    def wants_probe(self, slot: Slot, kind: str) -> bool:
        return self._pushed.wants_probe(slot, kind)

    def probed(self, slot: Slot, job: Job) -> None:
        self._tickets_of[job.cluster] = self._pushed.take_tickets(slot, job.node.kind)
        self.has_probes = bool(self._pushed.tickets)
        self.ads[job.cluster].is_probe = True

    def submitted(self, job: Job) -> None:
        super().submitted(job)
        self._never_started += 1
        if detour := self._detours.pop(job.node.name, None):
            job.avoids, job.avoids_until = (Place(detour[0]),), detour[1]

    def started(self, run: Run) -> None:
        super().started(run)
        cluster = run.job.cluster
        self._never_started -= run.number == 1
        if cluster in self._tickets_of:
            self.result.wasted_probes += run.is_wasted
            self._unseen.subtract(self._tickets_of.pop(cluster))
        if cluster in self._evictions:
            self._tell_eviction(self._evictions[cluster])
        self._observe(_attempt(run))

    def ended(self, run: Run) -> None:
        super().ended(run)
        outcome, ending, code = _ending(run)
        ended = _stamp(self.clock.now)
        attempt = _attempt(run)._replace(ended=ended, outcome=outcome, ending=ending, code=code)
        if run.end is End.EVICTION:
            self._evictions[attempt.cluster] = attempt
            self.clock.after(SEQUEL_SECONDS, self._tell_eviction, attempt)
            return
        if run.is_wasted:
            self._wasted.add(attempt.id)
        self._observe(attempt)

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
        before, self._wanted = self._wanted, decided
        is_new = (decided.restrictions, decided.pauses) != (before.restrictions, before.pauses)
        if is_new:
            avoided = *decided.restrictions, *decided.pauses
            self._probations = [each for each in avoided if each.state is State.PROBATION]
            self.result.pauses += len(_places(decided.pauses) - _places(before.pauses))
            self.clock.after(delay, self._push, avoided)
        if self._probations and (tickets := self._new_tickets()):
            self.clock.after(delay + TICKET_SECONDS, self._hand_out, tickets)
        if (decided.advice, decided.own_results) != (before.advice, before.own_results) or is_new:
            self.clock.after(delay, self._advise, decided)  # after the push, as the service does
        for node, pool in decided.detours.items():
            self._detours[node] = pool, self.clock.now + DETOUR_SECONDS
        self.result.refunds += len(decided.refunds)
        self.result.false_refunds += sum(each.id not in self._wasted for each in decided.refunds)

    def _advise(self, decided: Decisions) -> None:
        self.own_results = decided.own_results
        self._adviser.want(decided)

    def _new_tickets(self) -> list[Place]:
        tickets = []
        for each in self._probations:
            tickets += [each.place] * (each.probes - self._unseen[each.place])
        self._unseen.update(tickets)
        return tickets

    def _push(self, restrictions: tuple[Restriction, ...]) -> None:
        self._pushed.replace(restrictions)
        self.is_in_outage = self._pushed.is_on_probation(EVERYWHERE)
        self._hand_out([])
        told, self._doubts = (
            self._doubts,
            {(r.place, r.state is not State.PAUSED) for r in restrictions},
        )
        for place, is_blamed in self._doubts - told:
            self._doubt(place, is_blamed)
        for each in restrictions:
            if each.vacate and (each.place, each.since) not in self._vacated:
                self._vacated.add((each.place, each.since))
                self._jobs.vacate(each.place, each.since - EPOCH, each.kinds)

    def _doubt(self, place: Place, is_blamed: bool) -> None:
        """Tell the jobs that run there and, if it is blamed, those that it has held."""
        for ad in self.ads.values():
            if ad.runs and place in (run := ad.runs[0]).slot.places:
                is_held = ad.ended >= run.started and run.end is End.HOLD
                ad.is_in_doubt |= is_blamed or not is_held
                if is_held and not ad.is_again and self.reruns(run):
                    self.clock.after(0.0, self._jobs.release, run)

    def _hand_out(self, new: list[Place]) -> None:
        tickets = self._pushed.tickets
        tickets.update(new)
        for place in [place for place in tickets if not self._pushed.is_on_probation(place)]:
            self._unseen[place] -= tickets.pop(place)
        self.has_probes = bool(tickets)


class Threshold(Service):
    def make_policy(self, scenario: Scenario) -> Policy:
        return Policy(PolicySettings(rule="threshold", vacate_stuck=scenario.vacate_stuck))


def _attempt(run: Run) -> Attempt:
    job = run.job
    return run.slot.attempt(
        job.cluster, run.number, job.node.name, job.node.kind, _stamp(run.started)
    )


def _ending(run: Run) -> tuple[Outcome, Ending, int]:
    match run.end:
        case End.SUCCESS:
            return Outcome.SUCCESS, Ending.EXIT, 0
        case End.FAILURE | End.OWN_REQUEUE:
            return Outcome.FAILURE, Ending.EXIT if run.is_last else Ending.REQUEUE, result_of(run)
        case End.HOLD:
            code = POLICY_HOLD if result_of(run) == FAILURE_CODE else result_of(run) - HOLD_RESULTS
            return Outcome.FAILURE, Ending.HOLD, code
        case End.EVICTION:
            return Outcome.NEUTRAL, Ending.EVICT, 0


def _places(restrictions: tuple[Restriction, ...]) -> set[Place]:
    return {each.place for each in restrictions}


def _stamp(seconds: float) -> float:
    return EPOCH + (seconds // TICK + 1) * TICK
