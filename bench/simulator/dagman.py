"""DAGMan: it submits ready nodes, reads its log now and then, and retries what failed."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from random import Random

from bench.simulator.clock import Clock
from bench.simulator.guard import Guard
from bench.simulator.schedd import Schedd
from bench.simulator.world import Job, Node, Result, Scenario

MAX_IDLE = 1000  # DAGMAN_MAX_JOBS_IDLE
MAX_REFUNDS = 10  # for each node, as in the default settings
SUBMIT_SECONDS = (0.35, 2.0)  # for one scan's submits, from an idle access point to a busy one

Sequel = Callable[[Node], None]


class Dagman:
    def __init__(
        self, scenario: Scenario, random: Random, schedd: Schedd, guard: Guard, result: Result
    ) -> None:
        self._scenario = scenario
        self._clock: Clock = guard.clock
        self._schedd = schedd
        self._guard = guard
        self._result = result
        self._ready = deque(_nodes(scenario, random))
        self._unfinished = scenario.nodes
        self._clusters = 0
        self._submit_gap = random.uniform(*SUBMIT_SECONDS) / scenario.submits_per_scan
        self._deferred: list[Job] = []
        self._unread: list[tuple[Sequel, Node]] = []  # ends of POST scripts, for the next scan
        self._clock.after(0.0, self._scan)

    def _scan(self) -> None:
        # Submits come first, so a retry goes out one scan after its failure was read.
        count = min(len(self._ready), self._scenario.submits_per_scan, MAX_IDLE - self._schedd.idle)
        for index in range(count):
            self._clock.after(index * self._submit_gap, self._submit, self._ready.popleft())
        self._read_post_ends()
        deferred, self._deferred = self._deferred, []
        for job in deferred:
            self._retry_or_fail(job)
        for job, has_failed in self._schedd.take_exits():
            if has_failed:
                job.node.failed_tries.append(job)
                self._retry_or_fail(job)
            else:
                self._result.nodes_done += 1
                self._end_try(self._finish, job.node)
        self._clock.after(self._scenario.scan_seconds + count * self._submit_gap, self._scan)

    def _end_try(self, sequel: Sequel, node: Node) -> None:
        if self._guard.has_post_script:
            self._unread.append((sequel, node))
        else:
            sequel(node)

    def _read_post_ends(self) -> None:
        unread, self._unread = self._unread, []
        for sequel, node in unread:
            sequel(node)

    def _submit(self, node: Node) -> None:
        self._clusters += 1
        self._schedd.enqueue(Job(self._clusters, node))

    def _retry_or_fail(self, job: Job) -> None:
        node = job.node
        charged = self._charged(node)
        if len(charged) <= self._scenario.retries:
            self._guard.retried(job)
            self._end_try(self._ready.append, node)
        elif self._guard.must_wait(job):
            self._defer(job)
        else:
            self._result.nodes_lost += not node.is_broken and any(
                each.was_failed_by_fault for each in charged
            )
            self._end_try(self._finish, node)

    def _defer(self, job: Job) -> None:
        result, now = self._result, self._clock.now
        job.waiting_since = min(job.waiting_since, now)
        result.deferrals += 1
        result.longest_wait = max(
            result.longest_wait, now + self._scenario.scan_seconds - job.waiting_since
        )
        self._deferred.append(job)

    def _charged(self, node: Node) -> list[Job]:
        tries = node.failed_tries
        if not self._guard.has_post_script:
            return tries
        refunded = [job for job in tries if self._guard.is_refunded(job)][:MAX_REFUNDS]
        return [job for job in tries if job not in refunded]

    def _finish(self, node: Node) -> None:
        if node.failed_tries:
            self._result.refunds += len(node.failed_tries) - len(self._charged(node))
        self._unfinished -= 1
        if not self._unfinished:
            self._result.makespan = self._clock.now
            self._clock.is_stopped = True


def _nodes(scenario: Scenario, random: Random) -> list[Node]:
    nodes = []
    for index in range(scenario.nodes):
        name = f"node{index}"
        seconds = scenario.job_seconds
        if scenario.job_spread:
            seconds *= random.lognormvariate(0, scenario.job_spread)
        if random.random() < scenario.pinned_share:
            nodes.append(Node(name, "pinned", seconds, True, "pool0"))
        else:
            kind = name if scenario.has_kind_for_each_node else "common"
            nodes.append(Node(name, kind, seconds, random.random() < scenario.poisoned_share, None))
    return nodes
