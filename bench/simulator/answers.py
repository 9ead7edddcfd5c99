"""The service's answers to parked and held jobs: each runs again, ends, or goes on waiting."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf

from bench.simulator.guard import JobControl
from bench.simulator.world import End, Run, World
from dagwarden.model import DecidedTry, RetryDecision, TryId, try_id

MAX_REFUNDS = 10  # for each node, as in the default settings
LOOK_SECONDS = 1.0  # at least, between two looks at the queue
DETOUR_SECONDS = 180.0  # on average


class Answers:
    def __init__(self, world: World, jobs: JobControl) -> None:
        self._clock, self._result, self._jobs = world.clock, world.result, jobs
        self._unrefunded: dict[int, dict[TryId, Run]] = {}  # by cluster, while it is in the queue
        self._decisions: dict[TryId, RetryDecision] = {}
        self._waiting: dict[int, tuple[Run, float]] = {}  # by cluster; since when
        self._due: dict[int, None] = {}
        self._last_look = -inf

    def note_stop(self, run: Run) -> None:
        job, now = run.job, self._clock.now
        # A hold's refund is its release, so it pays for no later failure.
        earlier = self._unrefunded.get(job.cluster, {}).items()
        runs = {name: each for name, each in earlier if each.end is not End.HOLD}
        self._unrefunded[job.cluster] = runs | {_name(run): run}
        self._waiting[job.cluster] = run, now
        if run.end is End.HOLD:  # in case its own policy releases it
            self._give_detour(run)
        if run.end is End.OWN_REQUEUE or runs:
            self._look_soon(job.cluster)

    def note_exit(self, cluster: int) -> None:
        self._unrefunded.pop(cluster, None)
        self._waiting.pop(cluster, None)

    def note_decisions(self, retries: Mapping[TryId, DecidedTry]) -> None:
        for name, (decision, _) in retries.items():
            if isinstance(name, str):  # a node's try is refunded only for its user's POST script
                self._decisions[name] = decision
                if (cluster := int(name.partition(".")[0])) in self._waiting:
                    self._look_soon(cluster)

    def _look_soon(self, cluster: int) -> None:
        if not self._due:
            wait = max(0.0, self._last_look + LOOK_SECONDS - self._clock.now)
            self._clock.after(wait, self._look)
        self._due[cluster] = None

    def _look(self) -> None:
        due, self._due, self._last_look = self._due, {}, self._clock.now
        for run, since in [self._waiting[cluster] for cluster in due if cluster in self._waiting]:
            if run.job.stopped_by is run and self._answer(run):
                self._waiting.pop(run.job.cluster, None)
                self._result.longest_wait = max(self._result.longest_wait, self._clock.now - since)

    def _answer(self, run: Run) -> bool:
        if self._grant_refunds(run.job.cluster) or run.end is End.OWN_REQUEUE:
            self._give_detour(run)
            self._jobs.resume(run)
            return True
        is_decided = self._decisions.get(_name(run)) in (RetryDecision.CHARGE, RetryDecision.REFUND)
        if is_decided and run.end is End.FAILURE:
            self.note_exit(run.job.cluster)
            self._jobs.charge(run)
            return True
        return False

    def _grant_refunds(self, cluster: int) -> bool:
        """The late refund of an earlier run of the same job pays for its latest failure."""
        runs, is_granted = self._unrefunded[cluster], False
        for name in [name for name in runs if self._decisions.get(name) is RetryDecision.REFUND]:
            run = runs.pop(name)
            if run.job.node.refunds < MAX_REFUNDS:
                run.job.node.refunds += 1
                run.job.refunds += 1
                self._result.refunds += 1
                self._result.false_refunds += not run.is_wasted
                is_granted = True
        return is_granted

    def _give_detour(self, run: Run) -> None:
        run.job.avoids, run.job.avoids_until = (run.slot.pool,), self._clock.now + DETOUR_SECONDS


def _name(run: Run) -> str:
    return try_id(run.job.cluster, 0, run.number)
