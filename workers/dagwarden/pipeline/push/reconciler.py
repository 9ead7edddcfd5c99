"""Keeps one workflow's queued jobs in line with its desired state, one call or two at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Set
from functools import partial
from pathlib import Path

from dagwarden.clock import Backoff, Every
from dagwarden.condor.capacity import Capacity
from dagwarden.condor.log.attempts import NO_EPOCH
from dagwarden.condor.rate_limit import Urgency
from dagwarden.condor.session import Session
from dagwarden.job import advice, expressions
from dagwarden.job.second_opinion import HEAD_START, WORKS, HeadStart
from dagwarden.model import WorkingPool
from dagwarden.pipeline.push import dag_ad, sweep
from dagwarden.pipeline.push.edit import Edit, Plan, Signal
from dagwarden.pipeline.push.hook_edits import HookEdits
from dagwarden.pipeline.push.placing import LET_IN
from dagwarden.pipeline.push.plan import plan
from dagwarden.pipeline.push.queue import QueueReader
from dagwarden.pipeline.push.template import Template
from dagwarden.pipeline.push.wanted import Wanted
from dagwarden.state.registration import Registration
from dagwarden.store import open_jobs, readings
from dagwarden.store.connection import Client
from dagwarden.store.desired import DesiredState
from dagwarden.store.service_state import ServiceState, event

# A job reaches the queue a moment after its event reaches the log, so we look a few times.
SOON_SECONDS, SELDOM_SECONDS = 0.5, 30.0
SURVEY_SECONDS = 3.0  # between the looks that take in the idle jobs too
PLANNING_SECONDS = 0.1
LEASE_CHECK_SECONDS = 10
STRAGGLER_SECONDS = 120.0  # for so long after a change, a submission may have begun before it

Step = Callable[[], None]


class Reconciler:
    def __init__(
        self,
        registration: Registration,
        folder: Path,
        session: Session,
        client: Client,
        service: ServiceState,
    ) -> None:
        self._registration, self._ours = registration, expressions.of_dag(registration.key)
        self._session, self._clock, self._schedd = session, session.clock, session.schedd
        self._client, self._service = client, service
        self._reader = QueueReader(registration, session.schedd, client)
        pool = registration.naming.pool
        self._capacity = Capacity(session.collector, session.bindings, pool, self._clock)
        self.template, self.hook_edits = (
            Template(registration, folder),
            HookEdits(registration, folder),
        )
        seldom = min(SELDOM_SECONDS, registration.settings.park_seconds / 4)
        self._look_due = Backoff(self._clock, SOON_SECONDS, seldom)
        self._survey_due = Backoff(self._clock, SURVEY_SECONDS, SELDOM_SECONDS)
        self._routine_due = Every(self._clock, 0.9)
        self._desired, self._taken, self._version = DesiredState(), ("", 0.0), ""
        self._unpushed_since: float | None = None
        self._epoch_in_queue, self._epochs_met, self._changed = (
            0,
            {NO_EPOCH},
            self._clock.monotonic(),
        )
        self._batches: deque[Edit] = deque()
        self._plan: Plan | None = None
        self.spared = 0  # at the last look, for `status`
        self.forget()

    def forget(self) -> None:
        """Jobs may have arrived that Redis will not tell of."""
        self._jobs_are_behind, self._may_lack_kinds = self.template.pushed.epoch > 0, True
        self._made: dict[str, Edit] = {}  # the last routine edit of each attribute
        self._version_in_ad = ""
        self._look_due.soon()

    @property
    def attributes(self) -> dict[str, str]:
        """What a new job should get, besides its exclusions."""
        return {**self._clean_pools(), **self.hook_edits.queue.template}

    def take(self, desired: str | None, version: str | None, arrivals: Set[str]) -> None:
        """With no desired state in Redis, what the schedd has stays until there is one again."""
        self._version, lease_check = (
            version or self._version,
            self._clock.time() // LEASE_CHECK_SECONDS,
        )
        if desired and (desired, lease_check) != self._taken:
            self._want(DesiredState.from_json(desired))
            self._taken = desired, lease_check
        if arrivals:
            # A factory's jobs tell of the epoch of its submission for ever, edited or not.
            is_settled = self._clock.monotonic() - self._changed > STRAGGLER_SECONDS
            met = self._epochs_met if is_settled and not self.template.is_unwritten else set()
            epoch = self.template.pushed.epoch
            self._jobs_are_behind |= bool(epoch and arrivals - {str(epoch)} - met)
            self._epochs_met |= arrivals
            self.note_new_jobs()

    def note_new_jobs(self) -> None:
        self._may_lack_kinds = True
        self._survey_due.soon()
        if self._needs_kinds:
            self._look_due.soon()

    def next_step(self, urgency: Urgency) -> Step | None:
        """Exclusions come first, or a job could go back to the place that failed it."""
        if self._jobs_are_behind:
            return self._begin_sweep if urgency is Urgency.EXCLUSION else None
        if urgency is Urgency.WAITING:
            if self.hook_edits.queue.waiting:
                return lambda: self.hook_edits.make_first(self._schedd)
            return self._follow_plan if self._plan else self._look_if_due()
        if urgency is Urgency.ROUTINE:
            if self._routine_due(self._session.limit.slowdown):
                return self._make_routine_edits
            return self._go_on_sweeping if self._batches else None
        return None

    def _want(self, desired: DesiredState) -> None:
        needed_kinds = self._needs_kinds
        before, self._desired, pushed = self._desired, desired, self.template.pushed
        self.template.want(desired, self._clock.time())
        if self.template.pushed != pushed:
            self._jobs_are_behind, self._changed = True, self._clock.monotonic()
            self._epochs_met = {NO_EPOCH}
            if self._taken[0] and desired.decided != before.decided:
                self._unpushed_since = self._unpushed_since or desired.decided
        if desired.avoided != before.avoided:
            self._plan = None
            self._survey_due.soon()
        if _news_in(desired) != _news_in(before):
            self._look_due.soon()
        if self._needs_kinds and not needed_kinds:
            self._look_due.hurry()
        self.spared *= self._avoids_places

    @property
    def _avoids_places(self) -> bool:
        return bool(self._desired.avoided or self._registration.settings.exclude)

    @property
    def _needs_kinds(self) -> bool:
        desired = self._desired
        return self._may_lack_kinds and any(
            [desired.own_results, *(r.kinds for r in desired.avoided)]
        )

    def _begin_sweep(self) -> None:
        """The oldest jobs. New ones stand behind those that a sweep has yet to reach."""
        pushed = self.template.pushed
        is_repeat = pushed.epoch == self._epoch_in_queue
        if not (is_repeat and self._batches):
            logged = None if is_repeat else open_jobs.most(self._client, self._registration.key)
            jobs = f"{self._ours} && {expressions.behind(pushed.epoch)}"
            self._batches = deque(sweep.batches(self._session, jobs, pushed.attributes, logged))
            self._epoch_in_queue = 0  # until the first batch is made
            if self._batches:
                self._go_on_sweeping()
        self._jobs_are_behind, self._epoch_in_queue = False, pushed.epoch
        if self._unpushed_since is not None:
            self._service.note_push_latency(max(self._clock.time() - self._unpushed_since, 0))
            self._unpushed_since = None

    def _go_on_sweeping(self) -> None:
        self._batches[0].apply(self._schedd)
        self._batches.popleft()

    def _look_if_due(self) -> Step | None:
        desired, slowdown = self._desired, min(self._session.limit.slowdown, 5.0)
        may_strand = self._avoids_places or self._clock.time() < desired.detours_until
        has_work = desired.advice or desired.avoided or self._needs_kinds
        is_due, groups = has_work and self._look_due(), may_strand and self._survey_due(slowdown)
        return partial(self._look, groups=groups) if is_due or groups else None

    def _look(self, *, groups: bool) -> None:
        registration, desired, kinds = self._registration, self._desired, self._needs_kinds
        self._plan = iter([Signal.LOOK_AGAIN])  # if the reading fails
        queue = self._reader.read(desired, self._clock.time(), kinds=kinds, groups=groups)
        if kinds:
            self._may_lack_kinds = bool(queue.kinds)
        if queue.groups is not None and self._avoids_places:
            self.spared = sum(group.size for group in queue.groups if group.spared in LET_IN)
        now, naming, settings = int(self._clock.time()), registration.naming, registration.settings
        self._plan = plan(
            queue, Wanted(desired, now, self._ours, naming, settings, self._capacity.exists)
        )
        self._follow_plan()  # at once, since each change of exclusions drops the plan

    def _follow_plan(self) -> None:
        """As far as its next edit, or for a moment."""
        deadline = self._clock.monotonic() + PLANNING_SECONDS
        for step in self._plan or ():
            if isinstance(step, Edit):
                return self._apply(step)
            if step is not Signal.BREAK:
                (self._look_due if step is Signal.LOOK_AGAIN else self._survey_due).soon()
            if self._clock.monotonic() > deadline:
                return None
        self._plan = None
        return None

    def _apply(self, edit: Edit) -> None:
        edit.apply(self._schedd)
        if edit.vacate:
            (pool, host, *_), jobs = edit.vacate
            text = f"Moving {jobs} running job{'s' * (jobs != 1)} elsewhere."
            cluster = self._registration.cluster
            self._service.announce(event("vacated", cluster, text, pool=pool, host=host))

    def _clean_pools(self) -> dict[str, str]:
        """A job whose node has a spare try leaves its failure to that try, if its pool is clean."""
        registration = self._registration
        pools = [WorkingPool(pool, (), 0.0) for pool in self._desired.clean_pools]
        is_needed = registration.may_have_spare_tries and (pools or WORKS in self._made)
        return {WORKS: advice.works(pools, registration.naming)} if is_needed else {}

    def _make_routine_edits(self) -> None:
        registration, edits = self._registration, {}
        if clean := self._clean_pools():
            jobs = f"{HEAD_START} == {HeadStart.SPARE_TRY} && (NumShadowStarts ?: 0) == 0"
            edits[WORKS] = Edit(f"{self._ours} && {jobs}", clean)
        if not registration.plain and self._version != self._version_in_ad:
            status = dag_ad.status(readings.tallies(self._client, registration.key), self._desired)
            edits[expressions.STATUS] = Edit(
                [f"{registration.cluster}.0"], {expressions.STATUS: status}
            )
        for name, edit in edits.items():
            if edit != self._made.get(name):
                edit.apply(self._schedd)
                self._made[name] = edit
        self._version_in_ad = self._version


def _news_in(desired: DesiredState) -> object:
    """Which slots work changes with every job, and is no reason to look."""
    return (
        desired.avoided,
        desired.own_results,
        [(each.jobs, each.doubted) for each in desired.advice],
    )
