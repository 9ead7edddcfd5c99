"""What one DAG has lately seen on each pool, and on each host that has failed."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from dagwarden.model import SERVICE_KIND, Attempt, Ending, Outcome, Place
from dagwarden.policy.nodes import FailedNodes
from dagwarden.policy.record import WINDOW, AttemptId, Record
from dagwarden.policy.saving import remember

MAX_POOLS = 2048
MAX_HOSTS = 512
MAX_RUNNING = 1024  # for each pool
MAX_EARLY_ENDS = 1024  # events are reordered by a few hundred at most
MAX_KINDS = 256
COMMON_KIND = 3  # nodes
MAX_REASON = 240
HOST_FORGIVEN_AFTER = 8  # successes in a row
LOG_LAG = 0.25  # seconds by which the events that we have seen may trail the clock


class Evidence:
    def __init__(self, window: int = WINDOW) -> None:
        self._window = window
        self.pools: OrderedDict[str, Record] = OrderedDict()
        self.hosts: OrderedDict[Place, Record] = OrderedDict()
        self.kinds: OrderedDict[str, tuple[str, ...]] = OrderedDict()  # its first few nodes
        self.latest_event = 0.0
        self.nodes = FailedNodes()
        self._early_ends: OrderedDict[AttemptId, None] = OrderedDict()

    def start(self, attempt: Attempt, pool: str) -> None:
        key = attempt[:3]
        if key in self._early_ends:
            return
        running = self._pool_record(pool, attempt.host).running
        running[key] = attempt
        self._note_kind(attempt)
        if len(running) > MAX_RUNNING:
            del running[next(iter(running))]
        if attempt.started > self.latest_event:
            self.latest_event = attempt.started

    def end(self, attempt: Attempt, pool: str) -> None:
        record = self._pool_record(pool, attempt.host)
        if attempt.ending is Ending.POST:
            self._retract(attempt, pool)
        elif (start := record.running.pop(attempt[:3], None)) is None:
            remember(self._early_ends, attempt[:3], None, MAX_EARLY_ENDS)
            self._note_kind(attempt)
        elif attempt.started > attempt.ended:  # the clock went back while it ran
            attempt = attempt._replace(started=start.started)
        if attempt.ended > self.latest_event:
            self.latest_event = attempt.ended
        if attempt.outcome is Outcome.SUCCESS:
            self._add_success(attempt, pool, record)
        elif attempt.outcome is Outcome.FAILURE:
            self._add_failure(attempt, pool, record)

    def record(self, place: Place) -> Record:
        found = self.pools.get(place.pool) if place.host is None else self.hosts.get(place)
        return found or Record()

    def knows(self, place: Place) -> bool:
        return place.pool in self.pools if place.host is None else place in self.hosts

    def running(self, place: Place) -> Iterator[Attempt]:
        """The attempts that run on a place and began since its last verdict."""
        since = self.record(place).counts_from
        for attempt in self.record(Place(place.pool)).running.values():
            if attempt.started >= since and place.host in (None, attempt.host):
                yield attempt

    def clock(self, now: float) -> float:
        """The time up to which we trust that a job with no end event was still running."""
        return min(now, max(self.latest_event, now - LOG_LAG))

    def has_a_success(self, kind: str | None) -> bool:
        results = (result for record in self.pools.values() for result in record.results)
        return any(
            each.outcome is Outcome.SUCCESS and kind in (None, each.kind) for each in results
        )

    def is_running(self, kind: str | None) -> bool:
        """Whether a job of this kind, or of any that the DAG waits for, runs anywhere."""
        kinds = (job.kind for record in self.pools.values() for job in record.running.values())
        return any(each != SERVICE_KIND and kind in (None, each) for each in kinds)

    def is_rare(self, kind: str) -> bool:
        return len(self.kinds.get(kind, ())) < COMMON_KIND

    def restart(self, place: Place, since: float) -> None:
        """Forget a place's results, and ignore those to come of attempts that began earlier."""
        if place.host is None:
            record = self._pool_record(place.pool, None)
            for host in [host for host in self.hosts if host.pool == place.pool]:
                del self.hosts[host]
        else:
            record = self._host_record(place)
            pool = self.record(Place(place.pool))
            pool.keep(attempt for attempt in pool.results if attempt.host != place.host)
        record.keep(attempt for attempt in record.results if attempt.started >= since)
        record.counts_from, record.failing_since = since, None

    def step_back(self, now: float, seconds: float) -> None:
        """After the clock went back, let no time of ours lie in the future."""
        self.latest_event = min(self.latest_event, now)
        for record in (*self.pools.values(), *self.hosts.values()):
            record.step_back(now, seconds)

    def carry_over(self, since: float) -> None:
        """Keep what a rescue run can use: recent results, less the failures of broken nodes."""
        for record in (*self.pools.values(), *self.hosts.values()):
            record.running.clear()
            record.failing_since = None
            record.keep(
                attempt
                for attempt in record.results
                if attempt.ended >= since
                and (attempt.outcome is Outcome.SUCCESS or not self.nodes.other_pools(attempt))
            )
        self.nodes = FailedNodes()
        self._early_ends.clear()

    def dump(self) -> dict[str, Any]:
        return {
            "pools": [[pool, record.dump()] for pool, record in self.pools.items()],
            "hosts": [[list(host), record.dump()] for host, record in self.hosts.items()],
            "kinds": [[kind, list(nodes)] for kind, nodes in self.kinds.items()],
            "latest_event": self.latest_event,
            "failed_on": self.nodes.dump(),
            "early_ends": list(map(list, self._early_ends)),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        for pool, row in state["pools"]:
            self.pools[pool] = Record.load(row, self._window)
        for host, row in state["hosts"]:
            self.hosts[Place(*host)] = Record.load(row, WINDOW)
        self.kinds = OrderedDict((kind, tuple(nodes)) for kind, nodes in state["kinds"])
        self.latest_event = state["latest_event"]
        self.nodes.restore(state["failed_on"])
        self._early_ends = OrderedDict.fromkeys(map(tuple, state["early_ends"]))

    def _pool_record(self, pool: str, host: str | None) -> Record:
        record = self.pools.get(pool)
        if record is None:
            record = self.pools[pool] = Record(deque(maxlen=self._window))
            if len(self.pools) > MAX_POOLS:
                self.pools.popitem(last=False)
        elif len(self.pools) == MAX_POOLS:
            self.pools.move_to_end(pool)
        if host and len(record.hosts) < 3 and host not in record.hosts:
            record.hosts.append(host)
        return record

    def _note_kind(self, attempt: Attempt) -> None:
        nodes = self.kinds.get(attempt.kind, ())
        if len(nodes) < COMMON_KIND and attempt.node not in nodes:
            remember(self.kinds, attempt.kind, (*nodes, attempt.node), MAX_KINDS)

    def _host_record(self, host: Place) -> Record:
        record = self.hosts.get(host) or Record()
        remember(self.hosts, host, record, MAX_HOSTS)
        return record

    def _add_success(self, attempt: Attempt, pool: str, record: Record) -> None:
        record.has_succeeded = True
        if attempt.proc == 0:
            self.nodes.forget(attempt.node)
        if attempt.started < record.counts_from:
            return
        record.add(attempt)
        place = Place(pool, attempt.host)
        host = self.hosts.get(place)
        if host is not None and attempt.started >= host.counts_from:
            host.add(attempt)
            latest = list(islice(reversed(host.results), HOST_FORGIVEN_AFTER))
            if sum(result.outcome is Outcome.SUCCESS for result in latest) == HOST_FORGIVEN_AFTER:
                del self.hosts[place]

    def _add_failure(self, attempt: Attempt, pool: str, record: Record) -> None:
        is_retry = attempt.node in self.nodes
        self.nodes.add(attempt.node, pool)
        if attempt.started < record.counts_from:
            return
        if len(attempt.reason) > MAX_REASON:
            attempt = attempt._replace(reason=attempt.reason[:MAX_REASON])
        host = self._host_record(Place(pool, attempt.host))
        if attempt.started >= host.counts_from:
            host.add(attempt, is_retry)
            record.add(attempt, is_retry)

    def _retract(self, amended: Attempt, pool: str) -> None:
        for place in (Place(pool), Place(pool, amended.host)):
            record = self.record(place)
            record.keep(attempt for attempt in record.results if attempt[:3] != amended[:3])
        record = self.pools[pool]
        if len(record.results) < self._window - 1 and not record.counts_from:
            record.has_succeeded = any(a.outcome is Outcome.SUCCESS for a in record.results)
        if amended.outcome is not Outcome.FAILURE:
            self.nodes.strike(amended.node, pool, is_refund=False)
