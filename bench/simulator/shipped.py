"""The shipped judge, inside a model of the service: its ticks, pushes, tickets and detours."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence, Set
from math import inf

from bench.simulator.clock import Clock
from bench.simulator.guard import PUSH_SECONDS, Guard
from bench.simulator.world import Job, Result, Slot
from dagwarden.model import Attempt, Ending, Outcome, Place, Restriction, RetryDecision, State
from dagwarden.policy.policy import Policy
from dagwarden.policy.settings import PolicySettings

EPOCH = 1_800_000_000.013  # off the whole second, as a live clock is
TICK = 0.1  # the log is read this often, and its events get the time of the reading
IDLE_TICKS = 10
DETOUR_SECONDS = 180.0


class Shipped(Guard):
    settings = PolicySettings()
    has_post_script = True

    def __init__(self, clock: Clock, slots: Sequence[Slot], result: Result) -> None:
        super().__init__(clock, slots, result)
        self.judge = Policy(self.settings)
        self._fleet = _Fleet(self.hosts)
        self._is_tick_due = False
        self._wanted: tuple[Restriction, ...] = ()
        self._probations: list[Restriction] = []
        self._pushed: dict[Place, float] = {}  # as the schedd has it: closed until when
        self._is_all_closed = False
        self._tickets: Counter[Place] = Counter()  # on idle jobs
        self._unseen: Counter[Place] = Counter()  # tickets handed out, with no start seen yet
        self._ticket_of: dict[int, Place] = {}
        self._rulings: dict[int, RetryDecision] = {}
        self._detours: dict[str, str] = {}
        clock.after(TICK, self._idle_tick)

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
            Attempt(job.cluster, 0, job.runs, *names, *times, outcome, ending, has_failed)
        )

    def retried(self, job: Job) -> None:
        self.judge.observe_retry(job.cluster)

    def is_refunded(self, job: Job) -> bool:
        return self._rulings.get(job.cluster) is RetryDecision.REFUND

    def must_wait(self, job: Job) -> bool:
        return self._rulings.get(job.cluster) not in (RetryDecision.REFUND, RetryDecision.CHARGE)

    def _observe(self, attempt: Attempt) -> None:
        self.judge.observe(attempt)
        if not self._is_tick_due:
            self._is_tick_due = True
            self.clock.after(TICK - self.clock.now % TICK, self._tick)

    def _idle_tick(self) -> None:
        if not self._is_tick_due:
            self._tick()
        self.clock.after(IDLE_TICKS * TICK, self._idle_tick)

    def _tick(self) -> None:
        self._is_tick_due = False
        verdict = self.judge.decide(EPOCH + self.clock.now, self._fleet)
        for cluster, liability in verdict.retries.items():
            self._rulings[cluster] = liability.decision
        if verdict.detours:
            self._detours.update(verdict.detours)
        for decision in verdict.decisions:
            self.result.exclusions += decision.state is State.EXCLUDED
        has_changed = verdict.restrictions is not self._wanted
        if has_changed:
            self._wanted = verdict.restrictions
            self._probations = [each for each in self._wanted if each.state is State.PROBATION]
        tickets = self._new_tickets() if self._probations else []
        if has_changed or tickets:
            # Half a tick has gone by, on average, before the judge hears of an event.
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


class _Fleet:
    def __init__(self, hosts: dict[str, set[str]]) -> None:
        self._hosts = {pool: set(sorted(names)[:8]) for pool, names in hosts.items()}

    def hosts(self, pool: str) -> Set[str]:
        return self._hosts[pool]

    def has_pool_besides(self, pools: Set[str]) -> bool:
        return any(pool not in pools for pool in self._hosts)


def _stamp(seconds: float) -> float:
    return EPOCH + (seconds // TICK + 1) * TICK
