"""One workflow at one moment: its registration, and what its summary says."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from dagwarden.condor.log.job_counts import RUNNING_STATES
from dagwarden.job import avoided
from dagwarden.model import EVERYWHERE, Attempt, Restriction, State
from dagwarden.state.registration import Phase, Registration
from dagwarden.status.pool import PoolStatus, pool_status, total
from dagwarden.status.traits import traits
from dagwarden.status.waiting import Reason, Wait, merged, waits
from dagwarden.store import failures, queue
from dagwarden.store.readings import Summary, Tally
from dagwarden.store.records import UNKNOWN_POOL


class RunState(StrEnum):
    """A finer word than the phase, whose three values scripts rely on."""

    PREPARED = "prepared"
    RUNNING = "running"
    HELD = "held"  # DAGMan is, or each queued job of a plain cluster
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REMOVED = "removed"
    ENDED = "ended"  # nothing tells how

    @staticmethod
    def of(run: Registration, info: Mapping[str, str]) -> RunState:
        if run.phase is Phase.RUNNING and info.get("held") == "1":
            return RunState.HELD
        if run.phase is not Phase.ENDED:
            return RunState(run.phase)
        if run.removed:
            return RunState.REMOVED
        if run.exit_code is None:
            return RunState.ENDED
        return RunState.FAILED if run.exit_code else RunState.SUCCEEDED


class Hold(NamedTuple):
    """The jobs that are held for one cause."""

    code: int
    subcode: int
    jobs: int
    reason: str  # HTCondor's words, for the one that was held first


class HookStatus(NamedTuple):
    name: str
    calls: int
    failures: int
    last_error: str | None


class WorkflowStatus:
    def __init__(
        self,
        run: Registration,
        summary: Summary,
        now: float,
        unguarded: Sequence[str] = (),  # a sentence on each DAGMan that could not be guarded
        has_counts: bool = True,  # False if only Redis has them, and it does not answer
        is_followed: bool = True,  # by a service that runs
    ) -> None:
        self.run, self.now, self.unguarded = run, now, unguarded
        self.has_counts, self.is_followed = has_counts, is_followed
        self.plain, self.is_running = run.plain, run.phase is Phase.RUNNING
        self._take_decisions(summary)
        self._take_info(summary.info)
        # The log of one that has ended may never tell of its last jobs' ends.
        jobs = summary.queue if self.is_running else {}
        running = _running(jobs)
        self.jobs = _jobs(jobs, running, run.gives_second_opinions)
        self.holds = _holds(queue.groups(jobs, "held"))
        self.waits = self._waits(jobs, summary.info) if self.is_running else []
        self.failures = failures.groups(summary.info)
        self.unknown, *self.pools = _pools(summary, self.avoided, running)
        self.total = total([self.unknown, *self.pools])
        self.completions = summary.tallies.get(UNKNOWN_POOL, Tally()).numbers["completions"]
        self.hooks = [_hook(name, summary.hooks) for name in run.settings.hooks]
        cited = {each.kind: each.node for decision in self.history for each in decision.examples}
        self.node_of_kind = cited | queue.under(summary.queue, queue.KIND)
        self.not_avoided = len(avoided.fit(self.desired.avoided).left_out)  # for lack of room

    @property
    def shown_pools(self) -> list[PoolStatus]:
        """With the unknown one, if any host must stand under it."""
        return self.pools + [self.unknown] * bool(
            self.unknown.avoided or self.unknown.trusted_hosts
        )

    def is_by_a_trait(self, failure: Attempt) -> bool:
        return any(each.explains(failure) for each in self.traits)

    @property
    def kept_off(self) -> list[Restriction]:
        """The places that idle jobs may not use: those that are only paused first."""
        avoided = (each for each in self.desired.avoided if each.place != EVERYWHERE)
        return sorted(avoided, key=lambda each: each.state is not State.PAUSED)

    def _waits(self, jobs: Mapping[str, str], info: Mapping[str, str]) -> list[Wait]:
        idle_for = parked_for = Reason.TURN
        if not self.run.settings.observe:
            is_at_rest = self.kept_off and not queue.groups(jobs, "running")
            idle_for = Reason.PAUSE if is_at_rest else idle_for
            parked_for = Reason.PARKED if self.run.gives_second_opinions else idle_for
            if self.outage:
                idle_for = parked_for = Reason.OUTAGE
        found = waits(jobs, info, idle_for, parked_for)
        if idle_for is Reason.OUTAGE and all(each.reason is not idle_for for each in found):
            found.insert(0, Wait(idle_for, queue.JobGroup()))
        ended = (self.nodes.get(name, 0) for name in ("queued", "done", "failed", "removed"))
        if self.plain and (unmade := self.nodes.get("total", 0) - sum(ended)) > 0 and jobs:
            limits = "max_materialize or max_idle"
            found.append(Wait(Reason.THROTTLE, queue.JobGroup(unmade, self.run.created, limits)))
        return found

    def _take_decisions(self, summary: Summary) -> None:
        self.desired, self.history = summary.desired, summary.decisions  # oldest first
        if self.run.phase is Phase.ENDED:  # nothing waits any more
            self.desired = replace(self.desired, pauses=(), in_doubt=())
        # These two hold pools and hosts only.
        self.decisions = [each for each in self.history if each.place.pool or each.place.host]
        self.avoided = [each for each in self.desired.avoided if each.place.pool or each.place.host]
        self.traits = traits(self.desired.avoided, self.history)
        outages = (each for each in self.desired.avoided if each.place == EVERYWHERE)
        in_force = (each for each in outages if each.until is None or each.until > self.now)
        self.outage = next(in_force, None) if self.is_running else None

    def _take_info(self, info: Mapping[str, str]) -> None:
        self.state = RunState.of(self.run, info)
        self.settled = "closed" in info and self.run.phase is Phase.ENDED  # its counts are final
        self.nodes = {
            n.removeprefix("nodes_"): int(info[n]) for n in info if n.startswith("nodes_")
        }
        if self.run.phase is Phase.ENDED and "queued" in self.nodes:
            self.nodes["queued"] = 0  # a DAGMan that is removed does not count again
        self.spared = int(info.get("spared", 0))  # queued jobs that may use an excluded place
        self.dropped_records = int(info.get("dropped", 0))  # counted, and never decided on
        self.step_seconds = int(info.get("step", 1))
        self.push_error = info.get("push_error") or None
        self.read_error = info.get("read_error") or None
        self.progress_error = info.get("progress_error") or None  # of DAGMan's output
        self.missing_from_log = list(filter(None, info.get("missing", "").split(",")))
        self.condor_version = info.get("condor", "")  # known if anything is missing


def by_interest(runs: Iterable[Registration]) -> list[Registration]:
    """Those that run, and then the rest, each with the newest first."""
    return sorted(runs, key=lambda r: (r.phase is not Phase.RUNNING, -(r.ended or r.created)))


def _pools(
    summary: Summary, restrictions: Iterable[Restriction], running: Mapping[str, queue.JobGroup]
) -> list[PoolStatus]:
    """By name, so the unknown one is first."""
    desired, tallies, avoided = summary.desired, summary.tallies, defaultdict(list)
    for each in restrictions:
        avoided[each.place.pool].append(each)
    names = {UNKNOWN_POOL, *tallies, *avoided, *running, *(each.pool for each in desired.trusted)}
    no_jobs = queue.JobGroup()
    return [
        pool_status(n, tallies.get(n) or Tally(), running.get(n, no_jobs), avoided[n], desired)
        for n in sorted(names)
    ]


def _running(fields: Mapping[str, str]) -> dict[str, queue.JobGroup]:
    """By pool."""
    found = defaultdict(list)
    for state in RUNNING_STATES:
        for pool, group in queue.groups(fields, state).items():
            found[pool].append(group)
    return {pool: merged(groups) for pool, groups in found.items()}


def _jobs(
    fields: Mapping[str, str], running: Mapping[str, queue.JobGroup], can_park: bool
) -> dict[str, int]:
    idle, parked, held = (
        merged(queue.groups(fields, state).values()).jobs for state in ("idle", "parked", "held")
    )
    idle, parked = (idle, parked) if can_park else (idle + parked, 0)
    return {"running": merged(running.values()).jobs, "idle": idle, "parked": parked, "held": held}


def _holds(held: Mapping[str, queue.JobGroup]) -> list[Hold]:
    holds = []
    for cause, group in held.items():
        code, subcode = map(int, cause.split("."))
        holds.append(Hold(code, subcode, group.jobs, group.reason))
    return sorted(holds, key=lambda hold: (-hold.jobs, hold.code, hold.subcode))


def _hook(name: str, fields: Mapping[str, str]) -> HookStatus:
    calls, failures = (int(fields.get(f"{each}\t{name}", 0)) for each in ("calls", "failures"))
    return HookStatus(name, calls, failures, fields.get(f"error\t{name}"))
