"""The shipped policy, inside a model of the service: its log reads, pushes, tickets and detours."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence, Set
from math import ceil, inf

from bench.simulator.clock import Clock
from bench.simulator.guard import PUSH_SECONDS, Guard
from bench.simulator.world import Job, Result, Slot
from dagwarden.model import (
    Attempt,
    Decisions,
    Ending,
    Outcome,
    Place,
    Restriction,
    RetryDecision,
    State,
    TryId,
)
from dagwarden.policy.policy import Policy
from dagwarden.policy.settings import PolicySettings

EPOCH = 1_800_000_000.013  # off the whole second, as a live clock is
TICK = 0.1  # the log is read this often, and its events get the time of the reading
ROUNDING = 1e-4  # of a tick: times near the epoch are not exact
DETOUR_SECONDS = 180.0


class Shipped(Guard):
    settings = PolicySettings()
    has_post_script = True

    def __init__(self, clock: Clock, slots: Sequence[Slot], result: Result) -> None:
        super().__init__(clock, slots, result)
        self.policy = Policy(self.settings)
        self._machines = _Machines(self.hosts)
        self._next_tick = inf  # at which the policy is reviewed
        self._wanted: tuple[Restriction, ...] = ()
        self._probations: list[Restriction] = []
        self._pushed: dict[Place, float] = {}  # as the schedd has it: closed until when
        self._is_all_closed = False
        self._tickets: Counter[Place] = Counter()  # on idle jobs
        self._unseen: Counter[Place] = Counter()  # tickets handed out, with no start seen yet
        self._ticket_of: dict[int, Place] = {}
        self._retries: dict[TryId, RetryDecision] = {}
        self._detours: dict[str, str] = {}
        self._plan_review()

    def admits(self, slot: Slot, job: Job) -> bool:
        pushed = self._pushed
        if not pushed or self._is_all_closed:
            return True
        for place in (slot.pool, slot.host):
            if place in pushed and pushed[place] > self.clock.now and not self._tickets.get(place):
                return job.node.pinned_to is not None
        return True

    def submitted(self, job: Job) -> None:
        pool = self._detours.pop(job.node.name, None)
        if pool is not None and job.node.pinned_to is None and self._has_open_pool_besides(pool):
            job.avoids = (Place(pool),)
            job.avoids_until = self.clock.now + DETOUR_SECONDS

    def matched(self, slot: Slot, job: Job) -> None:
        if self._probations:
            for place in (slot.pool, slot.host):
                if self._tickets.get(place):
                    self._tickets[place] -= 1
                    self._ticket_of[job.cluster] = place

    def started(self, slot: Slot, job: Job) -> None:
        if place := self._ticket_of.pop(job.cluster, None):
            self._unseen[place] -= 1
        node, (pool, host) = job.node, slot.host
        seen = _stamp(self.clock.now)
        self._observe(
            Attempt(job.cluster, 0, job.runs, node.name, node.kind, pool, host or "", seen)
        )

    def ended(self, slot: Slot, job: Job, started: float, has_failed: bool, is_held: bool) -> None:
        node, (pool, host) = job.node, slot.host
        outcome = Outcome.FAILURE if has_failed else Outcome.SUCCESS
        ending = Ending.HOLD if is_held else Ending.EXIT
        times = _stamp(started), _stamp(self.clock.now)
        names = node.name, node.kind, pool, host or ""
        self._observe(
            Attempt(job.cluster, 0, job.runs, *names, *times, outcome, ending, int(has_failed))
        )

    def retried(self, job: Job) -> None:
        self.policy.observe_retry(job.cluster)
        self._plan_review()

    def is_refunded(self, job: Job) -> bool:
        return self._retries.get(job.cluster) is RetryDecision.REFUND

    def must_wait(self, job: Job) -> bool:
        return self._retries.get(job.cluster) not in (RetryDecision.REFUND, RetryDecision.CHARGE)

    def _observe(self, attempt: Attempt) -> None:
        self.policy.observe(attempt)
        self._plan_review()

    def _plan_review(self, earliest: float = 0) -> None:
        """At the first reading of the log at which the policy wants one."""
        wanted = ceil((self.policy.next_review - EPOCH) / TICK - ROUNDING)
        tick = max(wanted, earliest, self.clock.now // TICK + 1)
        if tick < self._next_tick:
            self._next_tick = tick
            self.clock.after(tick * TICK - self.clock.now, self._tick, tick)

    def _tick(self, tick: float) -> None:
        if tick == self._next_tick:  # else an earlier one has taken its place
            self._next_tick = inf
            if self.policy.wants_review(now := EPOCH + self.clock.now):
                self._act_on(self.policy.decide(now, self._machines))
            self._plan_review(earliest=tick + 1)

    def _act_on(self, decided: Decisions) -> None:
        for cluster, retry in decided.retries.items():
            self._retries[cluster] = retry.decision
        if decided.detours:
            self._detours.update(decided.detours)
        for decision in decided.decisions:
            self.result.exclusions += decision.state is State.EXCLUDED
        has_changed = decided.restrictions is not self._wanted
        if has_changed:
            self._wanted = decided.restrictions
            self._probations = [each for each in self._wanted if each.state is State.PROBATION]
        tickets = self._new_tickets() if self._probations else []
        if has_changed or tickets:
            # Half a tick has gone by, on average, before the policy hears of an event.
            self.clock.after(PUSH_SECONDS - TICK / 2, self._push, self._wanted, tickets)

    def _new_tickets(self) -> list[Place]:
        tickets = []
        for each in self._probations:
            tickets += [each.place] * (each.probes - self._unseen[each.place])
        self._unseen.update(tickets)
        return tickets

    def _push(self, restrictions: tuple[Restriction, ...], tickets: list[Place]) -> None:
        self._pushed = {r.place: inf if r.until is None else r.until - EPOCH for r in restrictions}
        self._is_all_closed = not self._has_open_pool_besides("")
        self._tickets.update(tickets)
        on_probation = {each.place for each in restrictions if each.state is State.PROBATION}
        for place in [place for place in self._tickets if place not in on_probation]:
            self._unseen[place] -= self._tickets.pop(place)

    def _has_open_pool_besides(self, avoided: str) -> bool:
        return any(pool != avoided and (pool, None) not in self._pushed for pool in self.hosts)


class Threshold(Shipped):
    settings = PolicySettings(rule="threshold")


class _Machines:
    def __init__(self, hosts: dict[str, set[str]]) -> None:
        self._hosts = {pool: set(sorted(names)[:8]) for pool, names in hosts.items()}

    def hosts(self, pool: str) -> Set[str]:
        return self._hosts[pool]

    def has_pool_besides(self, pools: Set[str]) -> bool:
        return any(pool not in pools for pool in self._hosts)


def _stamp(seconds: float) -> float:
    return EPOCH + (seconds // TICK + 1) * TICK
