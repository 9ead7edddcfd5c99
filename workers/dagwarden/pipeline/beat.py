"""The beat task. It takes each running workflow through discover and push, by urgency."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from dagwarden.clock import Clock, Every
from dagwarden.condor.rate_limit import Urgency
from dagwarden.condor.schedd import Schedd
from dagwarden.condor.session import Session
from dagwarden.condor.tools import Environment
from dagwarden.errors import CondorError
from dagwarden.pipeline.discover import ends
from dagwarden.pipeline.discover.starts import Starts
from dagwarden.pipeline.pushed_workflow import PushedWorkflow
from dagwarden.state.registration import Phase, Registration
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.service_state import ServiceState

SLICE_SECONDS = 0.2  # the longest that an exclusion waits behind other work, and one call
log = logging.getLogger(__name__)


class Beat:
    def __init__(self, plan: ServicePlan, clock: Clock) -> None:
        self._plan, self._clock = plan, clock
        self._client = connect(plan.redis_url)
        self._service = ServiceState(self._client, plan.home.id)
        self._registry = Registry(plan.home)
        self._starts = Starts(self._registry, plan.home.spool, self._service, clock)
        self._sessions: dict[object, Session] = {}
        self._workflows: dict[str, PushedWorkflow] = {}
        self._dormant: list[Registration] = []
        self._stamp = self._calls_told = 0
        self._rescan, self._adopt, self._report = (Every(clock, s) for s in (5.0, 0.9, 0.9))
        self._ends_due: dict[Session, Every] = defaultdict(partial(Every, clock, 5.0))

    def tick(self) -> None:
        try:
            self._service.note_beat()
            self._refresh()
            self._take_news()
            self._serve(Urgency.EXCLUSION)
            has_more = self._serve(Urgency.WAITING)
            self._discover()
            if self._serve(Urgency.ROUTINE) or has_more:
                self._service.wake_pusher()
            if self._report():
                self._tell_redis()
        except RedisError as error:
            log.warning("Waiting for Redis: %s", error)
            for workflow in self._workflows.values():
                workflow.forget_redis()

    def _refresh(self) -> None:
        if self._registry.stamp() == self._stamp and not self._rescan():
            return
        self._stamp = self._registry.stamp()
        registrations = self._registry.all()
        self._dormant = [each for each in registrations if each.phase is not Phase.RUNNING]
        running = {each.key: each for each in registrations if each.phase is Phase.RUNNING}
        self._workflows = {
            k: w for k, w in self._workflows.items() if w.registration == running.get(k)
        }
        for key in running.keys() - self._workflows.keys():
            session, folder = (
                self._session_of(running[key].environment),
                self._registry.folder_of(key),
            )
            self._workflows[key] = PushedWorkflow(
                running[key], folder, session, self._client, self._service
            )
            self._ends_due[session].hurry()

    def _session_of(self, environment: Environment) -> Session:
        # Two logins' search paths differ, and still lead to one schedd.
        name = tuple(sorted(pair for pair in environment.items() if pair[0] != "PATH"))
        if name not in self._sessions:
            seconds, turn = self._plan.settings.schedd_seconds, self._plan.home.schedd_turn
            self._sessions[name] = Session(Schedd(environment, seconds, turn), self._clock)
        return self._sessions[name]

    def _take_news(self) -> None:
        keys = list(self._workflows)
        states, arrivals = self._service.desired_states(keys), self._service.take_arrivals(keys)
        for key, (desired, version), epochs in zip(keys, states, arrivals, strict=True):
            self._workflows[key].take_news(desired, version, epochs)

    def _serve(self, urgency: Urgency) -> bool:
        """A step of each workflow in turn. True if the time ran out before the work did."""
        deadline, has_worked = self._clock.monotonic() + SLICE_SECONDS, True
        while has_worked:
            has_worked = False
            for key, workflow in list(self._workflows.items()):
                if workflow.session.limit.allows(urgency) and (step := workflow.next_step(urgency)):
                    self._workflows[key], has_worked = self._workflows.pop(key), True
                    self._call(workflow.session, urgency, step, [workflow])
                    if self._clock.monotonic() > deadline:
                        return True
        return False

    def _discover(self) -> None:
        by_session: dict[Session, list[PushedWorkflow]] = defaultdict(list)
        for workflow in self._workflows.values():
            by_session[workflow.session].append(workflow)
        for session, workflows in by_session.items():
            session.learn_duty_cycle()
            may_call, due = session.limit.allows(Urgency.WAITING), self._ends_due[session]
            if any([each.end.look_at_doubt(may_call) for each in workflows]):  # noqa: C419  # each must look
                due.hurry()
            if may_call and due(session.limit.slowdown):
                self._call(
                    session,
                    Urgency.WAITING,
                    partial(self._find_ends, session, workflows),
                    workflows,
                )
        for registration in self._starts.stirring(self._dormant) if self._adopt() else ():
            if (session := self._session_of(registration.environment)).limit.allows(
                Urgency.WAITING
            ):
                self._call(
                    session, Urgency.WAITING, partial(self._starts.adopt, session, registration)
                )

    def _find_ends(self, session: Session, workflows: Sequence[PushedWorkflow]) -> None:
        for registration, ending in ends.find(session, [each.end for each in workflows]):
            ends.record(registration, ending, self._plan.home, self._service)
            self._starts.note_end(registration)
            del self._workflows[registration.key]

    def _call(
        self,
        session: Session,
        urgency: Urgency,
        step: Callable[[], object],
        workflows: Sequence[PushedWorkflow] = (),
    ) -> None:
        calls, problem = session.schedd.calls, ""
        try:
            with session.calling(urgency):
                step()
        except (CondorError, OSError) as error:
            log.warning("Trying again later: %s", problem := str(error))
            self._service.add("push_errors")
        for workflow in workflows if problem or session.schedd.calls > calls else ():
            workflow.errors[urgency.name] = problem

    def _tell_redis(self) -> None:
        for workflow in self._workflows.values():
            workflow.report()
        if (calls := sum(each.schedd.calls for each in self._sessions.values())) > self._calls_told:
            self._service.add("schedd_calls", calls - self._calls_told)
            self._calls_told = calls
        for session in {*self._sessions.values()} - {w.session for w in self._workflows.values()}:
            session.bindings.close()
