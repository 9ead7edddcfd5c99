"""DAGMan: it submits ready nodes, reads its log now and then, and retries what failed."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from bench.simulator.nodes import make_nodes
from bench.simulator.schedd import Schedd
from bench.simulator.world import Job, Node, Run, World

MAX_IDLE = 1000  # DAGMAN_MAX_JOBS_IDLE
SUBMIT_SECONDS = (0.35, 2.0)  # for one scan's submits, from an idle access point to a busy one
GIVE_UP_SECONDS = 7200.0  # without progress: twice any rule's longest exclusion or wait

Sequel = Callable[[Node], None]


class Dagman:
    def __init__(self, world: World, schedd: Schedd) -> None:
        self._scenario, self._clock, self._result = world.scenario, world.clock, world.result
        self._schedd, self._guard = schedd, schedd.guard
        random = world.random("nodes")
        nodes = make_nodes(world.scenario, random)
        self._result.nodes_broken = sum(node.is_broken for node in nodes)
        self._ready = deque(n for n in nodes if not n.parents_left)
        self._unfinished = self._scenario.nodes
        self._clusters = 0
        self._submit_gap = random.uniform(*SUBMIT_SECONDS) / self._scenario.submits_per_scan
        self._unread: list[tuple[Sequel, Node]] = []  # ends of POST scripts, for the next scan
        self._clock.after(0.0, self._scan)

    def _scan(self) -> None:
        # Submits come first, so a retry goes out one scan after its failure was read.
        room = min(self._scenario.submits_per_scan, MAX_IDLE - self._schedd.waiting)
        count = max(0, min(len(self._ready), room))
        for index in range(count):
            self._clock.after(index * self._submit_gap, self._submit, self._ready.popleft())
        unread, self._unread = self._unread, []
        for sequel, node in unread:
            sequel(node)
        for run in self._schedd.take_exits():
            self._read_exit(run)
        patience = max(GIVE_UP_SECONDS, 4 * self._scenario.job_seconds)
        if self._clock.now > max(self._result.makespan, self._schedd.busy_until) + patience:
            self._result.nodes_stranded = self._unfinished
            self._clock.is_stopped = True
        self._clock.after(self._scenario.scan_seconds + count * self._submit_gap, self._scan)

    def _submit(self, node: Node) -> None:
        self._clusters += 1
        self._schedd.submit(Job(self._clusters, node))

    def _read_exit(self, run: Run) -> None:
        node = run.job.node
        sequel: Sequel = self._succeed
        if run.has_failed:
            node.failed_tries += 1
            node.has_lost_a_try |= run.is_wasted
            sequel = self._fail
            if node.failed_tries <= self._scenario.retries:
                sequel = self._ready.append
        if self._guard.has_post_script:
            self._unread.append((sequel, node))
        else:
            sequel(node)

    def _succeed(self, node: Node) -> None:
        self._result.nodes_done += 1
        for child in node.children:
            child.parents_left -= 1
            if not child.parents_left:
                self._ready.append(child)
        self._finish(1)

    def _fail(self, node: Node) -> None:
        count = 1 + _make_futile(node)
        if node.has_lost_a_try and not node.is_broken:
            self._result.nodes_lost += count
        self._finish(count)

    def _finish(self, count: int) -> None:
        self._unfinished -= count
        self._result.makespan = self._clock.now
        self._schedd.slot_time.note_progress()
        self._clock.is_stopped = not self._unfinished


def _make_futile(node: Node) -> int:
    """Returns how many descendants could still have run."""
    count = 0
    for child in node.children:
        if not child.is_futile:
            child.is_futile = True
            count += 1 + _make_futile(child)
    return count
