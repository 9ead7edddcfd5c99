"""Puts an old log before the shipped policy, in the log's own time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Set
from pathlib import Path

from dagwarden.condor.collector import POOL_ATTRIBUTES
from dagwarden.condor.fleet import ENOUGH_HOSTS
from dagwarden.condor.log import whole_log
from dagwarden.condor.log.attempts import Tracker, Where
from dagwarden.condor.log.events import Event, Kind
from dagwarden.condor.log.locator import host_of, parent_of
from dagwarden.config import Settings
from dagwarden.errors import DagError
from dagwarden.model import Amendment, Attempt, Decision, Outcome, Place, Removal, State
from dagwarden.policy.policy import Policy

EVENTS_BETWEEN_TIDYING = 10_000


class LoggedFleet:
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
        return not self._hosts.keys() <= pools


class Replay:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.fleet = LoggedFleet(path, settings)
        self.decisions: list[Decision] = []
        self.counts: dict[str | None, Counter[str]] = defaultdict(Counter)
        self.avoidable = 0  # failed attempts that began where the DAG would have been excluded
        self.began = self._now = 0.0
        self._judge = Policy(settings)
        self._tracker = Tracker(settings, self.fleet.locate)
        self._excluded: dict[Place, tuple[float, float | None]] = {}  # since, until
        for number, event in enumerate(whole_log.read(path)):
            self._advance_to(event.time)
            self._tracker.feed(event)
            self._hear()
            if number % EVENTS_BETWEEN_TIDYING == 0:
                self._tracker.take_changes()
        if not self.began:
            remedy = "Give a DAG's .nodes.log, or the file that a submit file names as its log."
            raise DagError("No job event can be read in this file.", remedy, str(path))
        self._tracker.settle(float("inf"))
        self._hear()
        self._decide(self._now)

    def _advance_to(self, time: float) -> None:
        """Decide in the quiet between events too: a job that is still running is evidence."""
        self.began = self.began or time
        start, wait = self._now or time, 0.0
        while (moment := start + wait) < time:
            self._tracker.settle(moment)
            self._hear()
            self._decide(moment)
            ends = (until - start for _, until in self._excluded.values() if until)
            wait = min([max(wait * 1.25, wait + 1), *(end for end in ends if end > wait)])
        self._now = max(self._now, time)

    def _hear(self) -> None:
        for news in self._tracker.take_news():
            if isinstance(news, Removal):
                self._judge.observe_removal(news)
            elif isinstance(news, Amendment):
                self._count(news.before, -1)
                self._observe(news.after)
            else:
                self._observe(news)

    def _observe(self, attempt: Attempt) -> None:
        self._judge.observe(attempt)
        self._count(attempt, 1)

    def _count(self, attempt: Attempt, sign: int) -> None:
        if attempt.outcome is not Outcome.RUNNING:
            self.counts[attempt.pool][attempt.outcome] += sign
        if attempt.outcome is Outcome.FAILURE and attempt.pool:
            places = Place(attempt.pool), Place(attempt.pool, attempt.host)
            spans = (self._excluded[place] for place in places if place in self._excluded)
            self.avoidable += sign * any(since < attempt.started for since, _ in spans)

    def _decide(self, now: float) -> None:
        verdict = self._judge.decide(now, self.fleet)
        self.decisions += verdict.decisions
        excluded = (each for each in verdict.restrictions if each.state is State.EXCLUDED)
        self._excluded = {each.place: (each.since, each.until) for each in excluded}
