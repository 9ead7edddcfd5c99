"""The beat task's work: reconcile each schedd with the verdicts. Exclusions go first."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial

from dagwarden.errors import CondorError
from dagwarden.registry import Phase, Registration, Registry
from dagwarden.service.census import Census
from dagwarden.service.dag_push import DagPush
from dagwarden.service.link import Link
from dagwarden.service.pacing import Backoff, Every
from dagwarden.service_plan import ServicePlan
from dagwarden.store.board import Board
from dagwarden.store.connection import RedisError, connect

ROUTINE_SECONDS = 0.2  # of each tick: the longest that an exclusion waits behind other work
ROUTINE_CALLS = 5  # in each tick, for all of a schedd's DAGs together
log = logging.getLogger(__name__)


class Pusher:
    def __init__(self, plan: ServicePlan) -> None:
        self._plan = plan
        self._client = connect(plan.redis_url)
        self._board = Board(self._client, plan.home.id)
        self._registry = Registry(plan.home)
        self._census = Census(self._registry, self._board)
        self._links: dict[object, Link] = {}
        self._pushes: dict[str, DagPush] = {}
        self._dormant: list[Registration] = []
        self._stamp = 0
        self._rescan, self._look_at_ended, self._report = Every(5.0), Every(5.0), Every(0.9)

    def tick(self) -> None:
        try:
            self._board.note_beat()
            self._refresh()
            self._take_news()
            by_link: dict[Link, list[DagPush]] = defaultdict(list)
            for push in self._pushes.values():
                by_link[push.link].append(push)
            for link, pushes in by_link.items():
                self._push_exclusions(link, pushes)
            for link, pushes in by_link.items():
                self._do_routine(link, pushes)
            if self._report():
                self._adopt()
                self._tell_redis(in_use=by_link.keys())
        except RedisError as error:
            log.warning("Waiting for Redis: %s", error)
            for push in self._pushes.values():
                push.forget_redis()

    def _refresh(self) -> None:
        if self._registry.stamp() == self._stamp and not self._rescan():
            return
        self._stamp = self._registry.stamp()
        registrations = self._registry.all()
        self._dormant = [each for each in registrations if each.phase is not Phase.RUNNING]
        running = {each.key: each for each in registrations if each.phase is Phase.RUNNING}
        self._pushes = {
            key: push for key, push in self._pushes.items() if push.registration == running.get(key)
        }
        for key in running.keys() - self._pushes.keys():
            link, folder = self._link_of(running[key]), self._registry.folder_of(key)
            self._pushes[key] = DagPush(running[key], folder, link, self._client, self._board)
            link.census_due.hurry()

    def _link_of(self, registration: Registration) -> Link:
        # Two logins' search paths differ, and still lead to one schedd.
        name = tuple(sorted(pair for pair in registration.environment.items() if pair[0] != "PATH"))
        if name not in self._links:
            self._links[name] = Link(registration.environment, self._plan)
        return self._links[name]

    def _take_news(self) -> None:
        keys = list(self._pushes)
        news = zip(keys, self._board.standings(keys), self._board.take_arrivals(keys), strict=True)
        for key, (verdict, version), arrivals in news:
            self._pushes[key].take_news(verdict, version, arrivals)

    def _push_exclusions(self, link: Link, pushes: Sequence[DagPush]) -> None:
        for push in pushes:
            if push.is_urgent and link.urgent_backoff.is_over and link.load.allows_urgent:
                self._to_back(push)
                if self._attempt(push.push_exclusions, [push], "urgent", link.urgent_backoff):
                    link.load.note_urgent(link.schedd.last_seconds)

    def _do_routine(self, link: Link, pushes: Sequence[DagPush]) -> None:
        backoff = link.routine_backoff
        link.learn_duty_cycle()
        if not (backoff.is_over and link.urgent_backoff.is_over):
            return
        if not link.routine_due(link.load.slowdown):
            return
        if link.census_due(link.load.slowdown):
            self._attempt(partial(self._take_census, link, pushes), pushes, "routine", backoff)
        deadline, most_calls = time.monotonic() + ROUTINE_SECONDS, link.schedd.calls + ROUTINE_CALLS
        for push in pushes:
            if (
                time.monotonic() > deadline
                or link.schedd.calls >= most_calls
                or not backoff.is_over
            ):
                break
            if push.registration.key in self._pushes:
                self._to_back(push)
                self._attempt(partial(push.do_routine, deadline), [push], "routine", backoff)

    def _take_census(self, link: Link, pushes: Sequence[DagPush]) -> None:
        ads = self._census.check_running(link, [push.registration for push in pushes])
        link.load.note_routine(link.schedd.last_seconds)
        for push in pushes:
            if ad := ads.get(push.registration.key):
                push.take_ad(ad)
            else:
                self._board.note(push.registration.key, push_error="", spared=0)
                del self._pushes[push.registration.key]

    def _adopt(self) -> None:
        with_ended = self._look_at_ended()
        dormant = [each for each in self._dormant if with_ended or each.phase is Phase.PREPARED]
        by_link: dict[Link, list[Registration]] = defaultdict(list)
        for registration in self._census.stirring(dormant):
            by_link[self._link_of(registration)].append(registration)
        for link, stirring in by_link.items():
            if link.routine_backoff.is_over and link.adoption_due(link.load.slowdown):
                adopt = partial(self._census.adopt, link, stirring)
                self._attempt(adopt, [], "routine", link.routine_backoff)

    def _attempt(
        self, work: Callable[[], None], pushes: Sequence[DagPush], kind: str, backoff: Backoff
    ) -> bool:
        problem = ""
        try:
            work()
        except (CondorError, OSError) as error:
            problem = str(error)
            log.warning("Trying again later: %s", problem)
            backoff.fail()
            self._board.add("push_errors")
        else:
            backoff.succeed()
        for push in pushes:
            push.errors[kind] = problem
        return not problem

    def _to_back(self, push: DagPush) -> None:
        """So that every DAG gets its turn, and one that always fails holds up no other."""
        key = push.registration.key
        self._pushes[key] = self._pushes.pop(key)

    def _tell_redis(self, in_use: Collection[Link]) -> None:
        for push in self._pushes.values():
            push.report()
        for link in self._links.values():
            if link.schedd.calls:
                self._board.add("schedd_calls", link.schedd.calls)
                link.schedd.calls = 0
            elif link not in in_use and link.rest_due():
                link.schedd.close()
