"""What one DAG has lately seen on each pool, and on each host that has failed."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct, field

from dagwarden.model import SERVICE_KIND, Attempt, Ending, Place
from dagwarden.policy.nodes import FailedNodes
from dagwarden.policy.tables import AttemptId, FlatTable, Table
from dagwarden.policy.window import FAILURE, SUCCESS, WINDOW_SIZE, Window

MAX_POOLS = 2048
MAX_HOSTS = 512
MAX_RUNNING = 1024  # for each pool
MAX_EARLY_ENDS = 1024  # events are reordered by a few hundred at most
MAX_KINDS = 256
COMMON_KIND = 3  # nodes
MAX_REASON = 240
HOST_FORGOTTEN_AFTER = 8  # successes in a row
LOG_LAG = 0.25  # seconds by which the events that we have seen may trail the clock


class Evidence(Struct, dict=True):
    pools: Table[str, Window] = field(default_factory=Table)
    hosts: Table[Place, Window] = field(default_factory=Table)
    kinds: Table[str, tuple[str, ...]] = field(default_factory=Table)  # its first few nodes
    latest_event: float = 0.0
    nodes: FailedNodes = field(default_factory=FailedNodes, name="failed_on")
    early_ends: FlatTable[AttemptId, tuple[()]] = field(default_factory=FlatTable)

    def resize(self, size: int) -> None:
        """Say how many results a pool keeps. That comes of the settings, so it is not saved."""
        self._size = size
        for windows, most in ((self.pools, size), (self.hosts, WINDOW_SIZE)):
            for window in windows.values():
                window.results = deque(window.results, most)

    def start(self, attempt: Attempt, pool: str) -> None:
        key = attempt.id
        if key in self.early_ends:
            return
        running = self._pool_window(pool, attempt.host).running
        running[key] = attempt
        self._note_kind(attempt)
        if len(running) > MAX_RUNNING:
            del running[next(iter(running))]
        if attempt.started > self.latest_event:
            self.latest_event = attempt.started

    def end(self, attempt: Attempt, pool: str) -> None:
        window = self._pool_window(pool, attempt.host)
        if attempt.ending is Ending.POST:
            self._retract(attempt, pool)
        elif (start := window.running.pop(attempt.id, None)) is None:
            self.early_ends.put(attempt.id, (), MAX_EARLY_ENDS)
            self._note_kind(attempt)
        elif attempt.started > attempt.ended:  # the clock went back while it ran
            attempt = attempt._replace(started=start.started)
        if attempt.ended > self.latest_event:
            self.latest_event = attempt.ended
        if attempt.outcome is SUCCESS:
            self._add_success(attempt, pool, window)
        elif attempt.outcome is FAILURE:
            self._add_failure(attempt, pool, window)

    def window(self, place: Place) -> Window:
        found = self.pools.get(place.pool) if place.host is None else self.hosts.get(place)
        return found or Window()

    def knows(self, place: Place) -> bool:
        return place.pool in self.pools if place.host is None else place in self.hosts

    def is_unproven(self, place: Place) -> bool:
        """Whether it is a pool on which no job has succeeded."""
        return place.host is None and not self.window(place).has_succeeded

    def running(self, place: Place) -> Iterator[Attempt]:
        """The attempts that run on a place and began since its state last changed."""
        since = self.window(place).counts_from
        for attempt in self.window(Place(place.pool)).running.values():
            if attempt.started >= since and place.host in (None, attempt.host):
                yield attempt

    def clock(self, now: float) -> float:
        """The time up to which we trust that a job with no end event was still running."""
        return min(now, max(self.latest_event, now - LOG_LAG))

    def has_a_success(self, kind: str | None) -> bool:
        results = (result for window in self.pools.values() for result in window.results)
        return any(each.outcome is SUCCESS and kind in (None, each.kind) for each in results)

    def is_running(self, kind: str | None) -> bool:
        """Whether a job of this kind, or of any that the DAG waits for, runs anywhere."""
        kinds = (job.kind for window in self.pools.values() for job in window.running.values())
        return any(each != SERVICE_KIND and kind in (None, each) for each in kinds)

    def is_rare(self, kind: str) -> bool:
        return len(self.kinds.get(kind, ())) < COMMON_KIND

    def restart(self, place: Place, since: float) -> None:
        """Forget a place's results, and ignore those to come of attempts that began earlier."""
        if place.host is None:
            window = self._pool_window(place.pool, None)
            for host in [host for host in self.hosts if host.pool == place.pool]:
                del self.hosts[host]
        else:
            window = self._host_window(place)
            pool = self.window(Place(place.pool))
            pool.keep(attempt for attempt in pool.results if attempt.host != place.host)
        window.keep(attempt for attempt in window.results if attempt.started >= since)
        window.counts_from, window.failing_since = since, None

    def step_back(self, now: float, seconds: float) -> None:
        """After the clock went back, let no time of ours lie in the future."""
        self.latest_event = min(self.latest_event, now)
        for window in (*self.pools.values(), *self.hosts.values()):
            window.step_back(now, seconds)

    def carry_over(self, since: float) -> None:
        """Keep what a rescue run can use: recent results, less the failures of broken nodes."""
        for window in (*self.pools.values(), *self.hosts.values()):
            window.running.clear()
            window.failing_since = None
            window.keep(
                attempt
                for attempt in window.results
                if attempt.ended >= since
                and (attempt.outcome is SUCCESS or not self.nodes.other_pools(attempt))
            )
        self.nodes = FailedNodes()
        self.early_ends.clear()

    def _pool_window(self, pool: str, host: str | None) -> Window:
        window = self.pools.get(pool)
        if window is None:
            window = self.pools[pool] = Window(deque(maxlen=self._size))
            if len(self.pools) > MAX_POOLS:
                self.pools.popitem(last=False)
        elif len(self.pools) == MAX_POOLS:
            self.pools.move_to_end(pool)
        if host and len(window.hosts) < 3 and host not in window.hosts:
            window.hosts.append(host)
        return window

    def _note_kind(self, attempt: Attempt) -> None:
        nodes = self.kinds.get(attempt.kind, ())
        if len(nodes) < COMMON_KIND and attempt.node not in nodes:
            self.kinds.put(attempt.kind, (*nodes, attempt.node), MAX_KINDS)

    def _host_window(self, host: Place) -> Window:
        window = self.hosts.get(host) or Window()
        self.hosts.put(host, window, MAX_HOSTS)
        return window

    def _add_success(self, attempt: Attempt, pool: str, window: Window) -> None:
        window.has_succeeded = True
        if attempt.proc == 0:
            self.nodes.pop(attempt.node, None)
        if attempt.started < window.counts_from:
            return
        window.add(attempt)
        if not self.hosts:
            return
        place = Place(pool, attempt.host)
        host = self.hosts.get(place)
        if host is not None and attempt.started >= host.counts_from:
            host.add(attempt)
            latest = list(islice(reversed(host.results), HOST_FORGOTTEN_AFTER))
            if sum(result.outcome is SUCCESS for result in latest) == HOST_FORGOTTEN_AFTER:
                del self.hosts[place]

    def _add_failure(self, attempt: Attempt, pool: str, window: Window) -> None:
        is_retry = attempt.node in self.nodes
        self.nodes.add(attempt.node, pool)
        if attempt.started < window.counts_from:
            return
        if len(attempt.reason) > MAX_REASON:
            attempt = attempt._replace(reason=attempt.reason[:MAX_REASON])
        host = self._host_window(Place(pool, attempt.host))
        if attempt.started >= host.counts_from:
            host.add(attempt, is_retry)
            window.add(attempt, is_retry)

    def _retract(self, amended: Attempt, pool: str) -> None:
        for place in (Place(pool), Place(pool, amended.host)):
            window = self.window(place)
            window.keep(attempt for attempt in window.results if attempt.id != amended.id)
        window = self.pools[pool]
        if len(window.results) < self._size - 1 and not window.counts_from:
            window.has_succeeded = any(a.outcome is SUCCESS for a in window.results)
        if amended.outcome is not FAILURE:
            self.nodes.withdraw(amended.node, pool, is_refund=False)
