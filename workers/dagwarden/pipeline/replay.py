"""Feeds an old log to the policy, in the log's own time.

Those jobs went on using an excluded place, so only its first exclusion would really have happened.
A stalled input transfer is in no log, and so is not seen.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Set
from dataclasses import dataclass
from math import inf
from pathlib import Path

from dagwarden.condor.collector import POOL_ATTRIBUTES
from dagwarden.condor.log import whole_log
from dagwarden.condor.log.attempts import SEQUEL_SECONDS, Tracker, Where
from dagwarden.condor.log.events import Event, Kind, parent_of
from dagwarden.condor.log.locator import host_of
from dagwarden.condor.machines import ENOUGH_HOSTS
from dagwarden.config import Settings
from dagwarden.errors import DagError
from dagwarden.model import (
    EVERYWHERE,
    Amendment,
    Attempt,
    Decision,
    Outcome,
    Place,
    Removal,
    Restriction,
    Silence,
    State,
)
from dagwarden.policy.evidence import duration
from dagwarden.policy.places import places_of
from dagwarden.policy.policy import Policy
from dagwarden.store.counters import is_eviction

EVENTS_BETWEEN_TIDYING = 10_000
LONGEST_QUIET = 30 * 86400.0  # the rest is skipped: a damaged date can lie centuries ahead
# A policy that waits on running jobs wants a review each second, through days without an event.
# So a review may be late by this share of the quiet so far. An exclusion still ends on time.
LATE_SHARE = 0.05
AFTER_THE_END = 3.0  # the policy may put off its review of the last events for a moment


@dataclass
class SlotTime:
    """In hours."""

    useful: float = 0.0
    lost: float = 0.0  # to failures and evictions
    avoidable: float = 0.0  # of those, by attempts that began during an exclusion or a pause


class LoggedMachines:
    """The machines that appear anywhere in the log."""

    def __init__(self, path: Path, settings: Settings) -> None:
        given = settings.pool_attribute
        starts = (event for event in whole_log.read(path) if event.kind == Kind.EXECUTE)
        named = {name for event in starts for name, value in event.attributes.items() if value}
        candidates = [given] if given else POOL_ATTRIBUTES
        # None: the log names no pools, so each host stands for one.
        self.attribute = next((name for name in candidates if name.lower() in named), None)
        self._host_attribute = settings.host_attribute.lower()
        self._slots: dict[str, Where] = {}
        self._hosts: dict[str, set[str]] = defaultdict(set)
        for event in whole_log.read(path):
            if event.kind == Kind.EXECUTE:
                pool, host = self.locate(event.slot, event)
                if pool and len(self._hosts[pool]) < ENOUGH_HOSTS:
                    self._hosts[pool].add(host)

    def locate(self, slot: str, execute: Event | None) -> Where:
        if execute is None:
            host = host_of(slot)
            return self._slots.get(parent_of(slot), (None if self.attribute else host, host))
        host = execute.attributes.get(self._host_attribute) or host_of(slot, execute.address)
        pool = execute.attributes.get(self.attribute.lower()) if self.attribute else host
        self._slots[parent_of(slot)] = pool or None, host
        return pool or None, host

    def hosts(self, pool: str) -> Set[str] | None:
        return self._hosts.get(pool)

    def has_pool_besides(self, pools: Set[str]) -> bool | None:
        has_lone_host = any(pool is None for pool, _ in self._slots.values())
        return has_lone_host or not self._hosts.keys() <= pools

    def has_slot_besides(self, slots: Set[str], within: Place = EVERYWHERE) -> bool | None:
        return any(
            name not in slots and within.pool in ("", pool) and within.host in (None, host)
            for name, (pool, host) in self._slots.items()
        )


class Replay:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.machines = LoggedMachines(path, settings)
        self.decisions: list[Decision] = []
        self.counts: dict[str | None, Counter[str]] = defaultdict(Counter)
        self.evictions: Counter[str | None] = Counter()
        self.pauses: dict[Place, Restriction] = {}  # the first of each place
        self.wasted_in: Counter[tuple[State, Outcome]] = Counter()  # by their place's state
        self.slot_time: dict[str | None, SlotTime] = defaultdict(SlotTime)  # by pool
        self.silences: tuple[Silence, ...] = ()
        self._began_in: dict[tuple[int, int, int], State | None] = {}  # of running attempts
        self.began = self._now = 0.0
        self._next_expiry = inf
        self._policy = Policy(settings)
        self._tracker = Tracker(settings, self.machines.locate, traits=settings.trait_attributes)
        self._avoided: dict[Place, list[Restriction]] = {}
        for number, event in enumerate(whole_log.read(path)):
            self._advance_to(event.time)
            self._tracker.feed(event)
            self._take_news()
            if number % EVENTS_BETWEEN_TIDYING == 0:
                self._tracker.take_changes()
        if not self.began:
            remedy = "Give a DAG's .nodes.log, or the file that a submit file names as its log."
            raise DagError("No job event can be read in this file.", remedy, str(path))
        self._advance_to(self._now + AFTER_THE_END)
        self._tracker.settle(inf)
        self._take_news()
        self._review()

    @property
    def avoidable(self) -> int:
        """The failed attempts that began where the DAG would have been excluded."""
        return self.wasted_in[State.EXCLUDED, Outcome.FAILURE]

    def _advance_to(self, time: float) -> None:
        """Review in the quiet between events too: a job that is still running is evidence."""
        if not self.began:
            self.began = self._now = time
        last_event = self._now
        settled = last_event + SEQUEL_SECONDS + 0.01  # when an eviction is known to be just that
        while self._now < time and self._now - last_event < LONGEST_QUIET:
            self._tracker.settle(self._now)
            self._take_news()
            self._review()
            latest = min(settled, time) if self._now < settled else time
            late = min(self._now + (self._now - last_event) * LATE_SHARE, self._next_expiry)
            self._now = min(max(self._policy.next_review, late), latest)
        self._now = max(self._now, time)

    def _take_news(self) -> None:
        for news in self._tracker.take_news():
            if isinstance(news, Removal):
                self._policy.observe_removal(news)
            elif isinstance(news, Amendment):
                self._count(news.before, -1)
                self._observe(news.after)
            else:
                self._observe(news)

    def _observe(self, attempt: Attempt) -> None:
        self._policy.observe(attempt)
        self._count(attempt, 1)

    def _count(self, attempt: Attempt, sign: int) -> None:
        if attempt.outcome is Outcome.RUNNING:
            self._began_in[attempt.id] = self._state_at_start(attempt)
            return
        state = self._began_in.pop(attempt.id, None) or self._state_at_start(attempt)
        slot_time = self.slot_time[attempt.pool]
        hours = sign * duration(attempt) / 3600 if attempt.started else 0.0
        self.counts[attempt.pool][attempt.outcome] += sign
        self.evictions[attempt.pool] += sign * is_eviction(attempt)
        if attempt.outcome is Outcome.SUCCESS:
            slot_time.useful += hours
        elif attempt.outcome is Outcome.FAILURE or is_eviction(attempt):
            slot_time.lost += hours
            if state:
                self.wasted_in[state, attempt.outcome] += sign
                slot_time.avoidable += hours

    def _state_at_start(self, attempt: Attempt) -> State | None:
        """The exclusion or pause that would have kept this attempt away, if one would."""
        over = (each for place in places_of(attempt) for each in self._avoided.get(place, ()))
        began = attempt.started or attempt.ended
        states = {each.state for each in over if each.since < began and each.binds(attempt.kind)}
        return next((each for each in (State.EXCLUDED, State.PAUSED) if each in states), None)

    def _review(self) -> None:
        while self._policy.wants_review(self._now):
            has_idle_jobs = self._tracker.has_idle_jobs
            decided = self._policy.decide(self._now, self.machines, has_idle_jobs=has_idle_jobs)
            self.decisions += decided.decisions
            self.silences = decided.silences
            excluded = [each for each in decided.restrictions if each.state is State.EXCLUDED]
            ends = (each.until for each in excluded if each.until and each.until > self._now)
            self._next_expiry, self._avoided = min(ends, default=inf), {}
            for each in (*excluded, *decided.pauses):
                self._avoided.setdefault(each.place, []).append(each)
            for each in decided.pauses:
                self.pauses.setdefault(each.place, each)
