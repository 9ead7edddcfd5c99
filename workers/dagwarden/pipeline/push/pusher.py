"""The beat task's work: reconcile each schedd with what was decided. Exclusions go first."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial

from dagwarden.clock import Clock, Cooldown, Every
from dagwarden.condor.tools import Environment
from dagwarden.errors import CondorError
from dagwarden.pipeline.discover.discovery import Discovery
from dagwarden.pipeline.discover.newcomers import Newcomers
from dagwarden.pipeline.push.dag_push import DagPush
from dagwarden.pipeline.push.session import ScheddSession
from dagwarden.state.registration import Phase, Registration
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan
from dagwarden.state.watch_order import WatchOrder
from dagwarden.store import readings
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.service_state import ServiceState

ROUTINE_SECONDS = 0.2  # of each tick: the longest that an exclusion waits behind other work
ROUTINE_CALLS = 5  # in each tick, for all of a schedd's DAGs together
CLUSTER_CALLS = 10  # in each round of discovery, to ask which plain clusters have ended
log = logging.getLogger(__name__)


class Pusher:
    def __init__(self, plan: ServicePlan, clock: Clock) -> None:
        self._plan, self._clock = plan, clock
        self._client = connect(plan.redis_url)
        self._service = ServiceState(self._client, plan.home.id)
        self._registry = Registry(plan.home)
        self._discovery = Discovery(self._registry, plan.home.spool, self._service, clock)
        self._newcomers = Newcomers(plan.home, clock)
        self._sessions: dict[object, ScheddSession] = {}
        self._pushes: dict[str, DagPush] = {}
        self._dormant: list[Registration] = []
        self._stamp = 0
        self._rescan, self._look_at_ended = Every(clock, 5.0), Every(clock, 5.0)
        self._report = Every(clock, 0.9)

    def tick(self) -> None:
        try:
            self._service.note_beat()
            self._refresh()
            self._take_news()
            by_session: dict[ScheddSession, list[DagPush]] = defaultdict(list)
            for push in self._pushes.values():
                by_session[push.session].append(push)
            for session, pushes in by_session.items():
                self._push_exclusions(session, pushes)
            for session, pushes in by_session.items():
                self._advise_parked_jobs(session, pushes)
                self._do_routine(session, pushes)
            if self._report():
                self._adopt()
                self._watch_newcomers()
                self._tell_redis(in_use=by_session.keys())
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
            session = self._session_of(running[key].environment)
            folder = self._registry.folder_of(key)
            self._pushes[key] = DagPush(running[key], folder, session, self._client, self._service)
            session.discovery_due.hurry()

    def _session_of(self, environment: Environment) -> ScheddSession:
        # Two logins' search paths differ, and still lead to one schedd.
        name = tuple(sorted(pair for pair in environment.items() if pair[0] != "PATH"))
        if name not in self._sessions:
            self._sessions[name] = ScheddSession(environment, self._plan, self._clock)
        return self._sessions[name]

    def _take_news(self) -> None:
        keys = list(self._pushes)
        news = zip(
            keys, self._service.desired_states(keys), self._service.take_arrivals(keys), strict=True
        )
        for key, (desired, version), arrivals in news:
            self._pushes[key].isolated(
                "news", partial(self._pushes[key].take_news, desired, version, arrivals)
            )

    def _push_exclusions(self, session: ScheddSession, pushes: Sequence[DagPush]) -> None:
        for push in pushes:
            if push.is_urgent and session.urgent_cooldown.is_over and session.load.allows_urgent:
                self._to_back(push)
                if self._serve(push, push.push_exclusions, "urgent", session.urgent_cooldown):
                    session.load.note_urgent(session.schedd.last_seconds)

    def _advise_parked_jobs(self, session: ScheddSession, pushes: Sequence[DagPush]) -> None:
        cooldown, deadline = session.parked_cooldown, self._clock.monotonic() + ROUTINE_SECONDS
        for push in pushes:
            may_call = cooldown.is_over and session.urgent_cooldown.is_over
            if (
                self._clock.monotonic() < deadline
                and may_call
                and push.isolated("due", push.has_jobs_to_advise)
            ):
                self._to_back(push)
                self._serve(push, push.advise_parked_jobs, "parked", cooldown)

    def _do_routine(self, session: ScheddSession, pushes: Sequence[DagPush]) -> None:
        cooldown = session.routine_cooldown
        session.learn_duty_cycle()
        may_call = cooldown.is_over and session.urgent_cooldown.is_over
        for push in (each for each in pushes if each.is_unconfirmed):
            session.discovery_due.hurry()
            push.cluster_end.hurry()
            if not may_call:
                push.confirm_without_schedd()
        if not (may_call and session.routine_due(session.load.slowdown)):
            return
        if session.discovery_due(session.load.slowdown):
            discover = partial(self._take_discovery, session, pushes)
            self._attempt(discover, pushes, "routine", cooldown)
        deadline = self._clock.monotonic() + ROUTINE_SECONDS
        most_calls = session.schedd.calls + ROUTINE_CALLS

        def is_time_up() -> bool:
            return self._clock.monotonic() > deadline

        for push in pushes:
            if is_time_up() or session.schedd.calls >= most_calls or not cooldown.is_over:
                break
            if push.registration.key in self._pushes:
                self._to_back(push)
                self._serve(push, partial(push.do_routine, is_time_up), "routine", cooldown)

    def _take_discovery(self, session: ScheddSession, pushes: Sequence[DagPush]) -> None:
        if dags := [push for push in pushes if not push.registration.plain]:
            ads = self._discovery.check_running(session, [push.registration for push in dags])
            session.load.note_routine(session.schedd.last_seconds)
            for push in dags:
                if ad := ads.get(push.registration.key):
                    push.take_ad(ad)
                else:
                    self._let_go(push)
        self._end_clusters(session, [push for push in pushes if push.registration.plain])

    def _end_clusters(self, session: ScheddSession, pushes: Sequence[DagPush]) -> None:
        infos = readings.infos(self._client, [push.registration.key for push in pushes])
        most_calls = session.schedd.calls + CLUSTER_CALLS
        for push in pushes:
            if session.schedd.calls >= most_calls:
                return
            if ending := push.cluster_end.look(infos[push.registration.key]):
                self._discovery.end(push.registration, ending)
                self._let_go(push)

    def _let_go(self, push: DagPush) -> None:
        self._service.note(push.registration.key, push_error="", spared=0)
        del self._pushes[push.registration.key]

    def _adopt(self) -> None:
        with_ended = self._look_at_ended()
        dormant = [each for each in self._dormant if with_ended or each.phase is Phase.PREPARED]
        by_session: dict[ScheddSession, list[Registration]] = defaultdict(list)
        for registration in self._discovery.stirring(dormant):
            by_session[self._session_of(registration.environment)].append(registration)
        for session, stirring in by_session.items():
            if session.routine_cooldown.is_over and session.adoption_due(session.load.slowdown):
                adopt = partial(self._discovery.adopt, session, stirring)
                self._attempt(adopt, [], "routine", session.routine_cooldown)

    def _watch_newcomers(self) -> None:
        if not (order := WatchOrder.file(self._plan.home).load_if_sound()):
            return
        session = self._session_of(order.environment)
        if session.routine_cooldown.is_over and self._newcomers.is_due(session.load.slowdown):
            known = [push.registration for push in self._pushes.values() if push.session is session]
            look = partial(self._newcomers.look, order, session.schedd, known)
            if self._attempt(look, [], "routine", session.routine_cooldown):
                session.load.note_routine(session.schedd.last_seconds)

    def _serve(
        self, push: DagPush, work: Callable[[], None], kind: str, cooldown: Cooldown
    ) -> bool:
        """Only a fault of the schedd makes its other DAGs wait."""
        return self._attempt(partial(push.isolated, f"own {kind}", work), [push], kind, cooldown)

    def _attempt(
        self, work: Callable[[], object], pushes: Sequence[DagPush], kind: str, cooldown: Cooldown
    ) -> bool:
        problem = ""
        try:
            work()
        except (CondorError, OSError) as error:
            problem = str(error)
            log.warning("Trying again later: %s", problem)
            cooldown.fail()
            self._service.add("push_errors")
        else:
            cooldown.succeed()
        for push in pushes:
            push.errors[kind] = problem
        return not problem

    def _to_back(self, push: DagPush) -> None:
        """So that every DAG gets its turn, and one that always fails holds up no other."""
        key = push.registration.key
        self._pushes[key] = self._pushes.pop(key)

    def _tell_redis(self, in_use: Collection[ScheddSession]) -> None:
        for push in self._pushes.values():
            push.isolated("progress", push.read_progress)
            push.report()
        for session in self._sessions.values():
            if session.schedd.calls:
                self._service.add("schedd_calls", session.schedd.calls)
                session.schedd.calls = 0
            elif session not in in_use and session.rest_due():
                session.bindings.close()
