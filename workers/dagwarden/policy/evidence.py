"""What one DAG has lately seen of each pool, failing host, kind and failed node."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec import Struct, field

from dagwarden.model import SERVICE_KIND, Attempt, Ending, Place
from dagwarden.policy.tables import AttemptId, FlatTable, Table
from dagwarden.policy.tuning import MANY, SEVERAL, WINDOW
from dagwarden.policy.window import FAILURE, SUCCESS, Window

MAX_POOLS, MAX_HOSTS, MAX_KINDS, MAX_NODES = 2048, 512, 256, 32768
MAX_RUNNING = 1024  # for each pool
MAX_EARLY_ENDS = 1024  # events are reordered by a few hundred at most
MAX_REASON = 240


def speaks_for(node: str, job_id: str) -> bool:
    """A node's history is its first job's, since many jobs meet many holes by no fault of theirs.
    A plain job is a node by itself."""
    return job_id.endswith(".0") or node == job_id


class NodeHistory(NamedTuple):
    """Where a node has failed in one way, since it last succeeded."""

    pools: tuple[str, ...] = ()  # less those on which it was refunded
    refunds: int = 0
    first_pool: str | None = None
    code: int | None = None


class Evidence(Struct, dict=True):
    pools: Table[str, Window] = field(default_factory=Table)
    hosts: Table[Place, Window] = field(default_factory=Table)
    kinds: Table[str, tuple[str, ...]] = field(default_factory=Table)  # its first few nodes
    nodes: FlatTable[str, NodeHistory] = field(default_factory=FlatTable, name="failed_on")
    early_ends: FlatTable[AttemptId, tuple[()]] = field(default_factory=FlatTable)
    longest: Table[str, float] = field(default_factory=Table)  # each kind's longest success

    def resize(self, size: int) -> None:
        """Say how many results a pool keeps. That comes of the settings, so it is not saved."""
        self._size = size
        for windows, most in ((self.pools, size), (self.hosts, WINDOW)):
            for window in windows.values():
                window.results = deque(window.results, most)

    def start(self, attempt: Attempt, pool: str) -> None:
        if attempt.id not in self.early_ends:
            running = self._pool_window(pool, attempt).running
            running[attempt.id] = attempt
            if len(running) > MAX_RUNNING:
                del running[next(iter(running))]

    def end(self, attempt: Attempt, pool: str) -> None:
        window, place = self._pool_window(pool, attempt), Place(pool, attempt.host)
        if attempt.ending is Ending.POST:
            self._retract(attempt, place)
        elif (start := window.running.pop(attempt.id, None)) is None:
            self.early_ends.put(attempt.id, (), MAX_EARLY_ENDS)
        elif attempt.started > attempt.ended:  # the clock went back while it ran
            attempt = attempt._replace(started=start.started)
        if attempt.outcome is SUCCESS:
            self._add_success(attempt, place, window)
        elif attempt.outcome is FAILURE or attempt.ending is Ending.EVICT:
            self._add_setback(attempt, place, window)

    def window(self, place: Place) -> Window:
        found = self.pools.get(place.pool) if place.host is None else self.hosts.get(place)
        return found or Window()

    def running(self, place: Place) -> Iterator[Attempt]:
        """The attempts that run on a place and began since its state last changed."""
        since = self.window(place).counts_from
        for attempt in self.window(Place(place.pool)).running.values():
            if attempt.started >= since and place.host in (None, attempt.host):
                yield attempt

    def is_running(self, kind: str | None) -> bool:
        """Whether a job of this kind, or of any that the DAG waits for, runs anywhere."""
        kinds = (job.kind for window in self.pools.values() for job in window.running.values())
        return any(each != SERVICE_KIND and kind in (None, each) for each in kinds)

    def is_rare(self, kind: str) -> bool:
        return len(self.kinds.get(kind, ())) < SEVERAL

    def history(self, failure: Attempt) -> NodeHistory:
        """A node that ended in another way before, perhaps on purpose, has none."""
        found = self.nodes.get(failure.node)
        return found if found and found.code in (None, failure.code) else NodeHistory()

    def withdraw(self, node: str, pool: str | None, *, is_refund: bool) -> None:
        if found := self.nodes.get(node):
            pools = tuple(each for each in found.pools if each != pool)
            self.nodes[node] = found._replace(pools=pools, refunds=found.refunds + is_refund)

    def restart(self, place: Place, since: float) -> None:
        """Forget a place's results, and ignore those to come of attempts that began earlier."""
        window = self._pool_window(place.pool, None)
        if place.host is None:
            for host in [host for host in self.hosts if host.pool == place.pool]:
                del self.hosts[host]
        else:
            window.keep(attempt for attempt in window.results if attempt.host != place.host)
            window = self._host_window(place)
        window.keep(attempt for attempt in window.results if attempt.started >= since)
        window.counts_from, window.failing_since = since, None

    def carry_over(self, since: float) -> None:
        """Keep what a rescue run can use: recent results, less the failures of broken nodes."""
        for window in (*self.pools.values(), *self.hosts.values()):
            window.running.clear()
            window.failing_since, window.is_needed = None, False
            recent = (each for each in window.results if each.ended >= since)
            window.keep(each for each in recent if set(self.history(each).pools) <= {each.pool})
        self.nodes.clear()
        self.early_ends.clear()

    def _pool_window(self, pool: str, attempt: Attempt | None) -> Window:
        window = self.pools.get(pool)
        if window is None or len(self.pools) == MAX_POOLS:
            window = window or Window(deque(maxlen=self._size))
            self.pools.put(pool, window, MAX_POOLS)
        if attempt:
            if len(window.hosts) < SEVERAL and attempt.host not in window.hosts:
                window.hosts.append(attempt.host)
            nodes = self.kinds.get(attempt.kind, ())
            if len(nodes) < SEVERAL and attempt.node not in nodes:
                self.kinds.put(attempt.kind, (*nodes, attempt.node), MAX_KINDS)
        return window

    def _host_window(self, host: Place) -> Window:
        window = self.hosts.get(host) or Window()
        self.hosts.put(host, window, MAX_HOSTS)
        return window

    def _add_success(self, attempt: Attempt, place: Place, window: Window) -> None:
        window.has_succeeded, seconds = True, attempt.ended - attempt.started
        if seconds > self.longest.get(attempt.kind, -1.0):
            self.longest.put(attempt.kind, seconds, MAX_KINDS)
        if attempt.proc == 0:
            self.nodes.pop(attempt.node, None)
        if attempt.started < window.counts_from:
            return
        window.add(attempt)
        if (host := self.hosts.get(place)) and attempt.started >= host.counts_from:
            host.add(attempt)
            if sum(a.outcome is SUCCESS for a in islice(reversed(host.results), MANY)) == MANY:
                del self.hosts[place]

    def _add_setback(self, attempt: Attempt, place: Place, window: Window) -> None:
        pools, refunds, first, _ = self.history(attempt)
        is_the_nodes = speaks_for(attempt.node, f"{attempt.cluster}.{attempt.proc}")
        if attempt.outcome is FAILURE and is_the_nodes and place.pool not in pools:
            pools = (*pools[-SEVERAL:], place.pool)
            history = NodeHistory(pools, refunds, first or place.pool, attempt.code)
            self.nodes.put(attempt.node, history, MAX_NODES)
        if attempt.started >= window.counts_from:
            attempt = attempt._replace(reason=attempt.reason[:MAX_REASON])
            if attempt.started >= (host := self._host_window(place)).counts_from:
                host.add(attempt)
                window.add(attempt)

    def _retract(self, amended: Attempt, host: Place) -> None:
        for window in (self.window(host), pool := self.pools[host.pool]):
            window.keep(attempt for attempt in window.results if attempt.id != amended.id)
        if len(pool.results) < self._size - 1 and not pool.counts_from:
            pool.has_succeeded = bool(pool.latest(SUCCESS))
        if amended.outcome is not FAILURE:
            self.withdraw(amended.node, host.pool, is_refund=False)
