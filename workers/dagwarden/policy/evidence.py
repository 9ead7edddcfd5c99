"""What one DAG has lately seen on each pool, and on each host that has failed."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from dagwarden.model import Attempt, Ending, Outcome, Place
from dagwarden.policy.saving import remember

WINDOW = 32  # results kept for each place
MAX_POOLS = 2048
MAX_HOSTS = 512
MAX_RUNNING = 1024  # for each pool
MAX_NODES = 32768  # that have failed and not yet succeeded
MAX_EARLY_ENDS = 1024  # events are reordered by a few hundred at most
MAX_KINDS = 256
COMMON_KIND = 3  # nodes
MAX_REASON = 240
HOST_FORGIVEN_AFTER = 8  # successes in a row
SPELL_GAP = 10.0  # seconds between a failure and the start of the next
LOG_LAG = 0.25  # seconds by which the events that we have seen may trail the clock

AttemptId = tuple[int, int, int]


@dataclass(slots=True)
class Record:
    """One place's latest successes and failures, oldest first."""

    results: deque[Attempt] = field(default_factory=lambda: deque(maxlen=WINDOW))
    running: dict[AttemptId, Attempt] = field(default_factory=dict)  # kept for pools only
    counts_from: float = 0.0  # attempts that began earlier belong to an earlier verdict
    has_succeeded: bool = False
    failing_since: float | None = None  # the start of its present spell of failures
    hosts: list[str] = field(default_factory=list)  # the first few seen

    def dump(self) -> list[Any]:
        results = list(map(list, self.results))
        starts = [list(attempt[:8]) for attempt in self.running.values()]
        marks = self.counts_from, self.has_succeeded, self.failing_since
        return [results, starts, *marks, list(self.hosts)]

    @classmethod
    def load(cls, row: list[Any], window: int) -> Record:
        results = deque(map(Attempt.from_fields, row[0]), maxlen=window)
        running = {attempt.id: attempt for attempt in (Attempt(*start) for start in row[1])}
        return cls(results, running, row[2], row[3], row[4], list(row[5]))

    def keep(self, results: Iterable[Attempt]) -> None:
        self.results = deque(results, maxlen=self.results.maxlen)

    def add(self, result: Attempt, is_retry: bool = False) -> None:
        if result.outcome is Outcome.FAILURE:
            previous = self.latest_failure()
            is_new_spell = previous is None or result.started - previous.ended > SPELL_GAP
            if is_new_spell and is_retry and previous:  # DAGMan sends its retries in waves
                is_new_spell = self.has_lately_succeeded()
            if is_new_spell or not self.failing_since:
                self.failing_since = result.started
        elif self.failing_since and result.started >= self.failing_since:
            self.failing_since = None
        self.results.append(result)

    def step_back(self, now: float, seconds: float) -> None:
        def moved(time: float) -> float:
            return time - seconds if time > now else time

        self.keep(a._replace(started=moved(a.started), ended=moved(a.ended)) for a in self.results)
        self.running = {
            key: a._replace(started=moved(a.started)) for key, a in self.running.items()
        }
        self.counts_from = moved(self.counts_from)
        self.failing_since = self.failing_since and moved(self.failing_since)

    def failures(self) -> list[Attempt]:
        """Newest first."""
        failure = Outcome.FAILURE
        return [result for result in reversed(self.results) if result.outcome is failure]

    def latest_failure(self) -> Attempt | None:
        return next((a for a in reversed(self.results) if a.outcome is Outcome.FAILURE), None)

    def has_recovered_from(self, failure: Attempt) -> bool:
        """Whether its last two results are successes that began after that failure."""
        latest = list(islice(reversed(self.results), 2))
        # A success that a POST script has yet to see proves nothing against one that it failed.
        return failure.ending is not Ending.POST and all(
            result.outcome is Outcome.SUCCESS and result.started >= failure.ended
            for result in latest
        )

    def has_lately_succeeded(self, kind: str | None = None) -> bool:
        for result in islice(reversed(self.results), 3):
            if result.outcome is Outcome.SUCCESS and kind in (None, result.kind):
                return True
        return False


class Evidence:
    def __init__(self, window: int = WINDOW) -> None:
        self._window = window
        self.pools: OrderedDict[str, Record] = OrderedDict()
        self.hosts: OrderedDict[Place, Record] = OrderedDict()
        self.kinds: OrderedDict[str, tuple[str, ...]] = OrderedDict()  # its first few nodes
        self.latest_event = 0.0
        self._failed_on: OrderedDict[str, tuple[str, ...]] = OrderedDict()  # node: pools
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

    def is_rare(self, kind: str) -> bool:
        return len(self.kinds.get(kind, ())) < COMMON_KIND

    def other_pools_failed(self, attempt: Attempt) -> list[str]:
        return [pool for pool in self._failed_on.get(attempt.node, ()) if pool != attempt.pool]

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
                and (attempt.outcome is Outcome.SUCCESS or not self.other_pools_failed(attempt))
            )
        self._failed_on.clear()
        self._early_ends.clear()

    def dump(self) -> dict[str, Any]:
        return {
            "pools": [[pool, record.dump()] for pool, record in self.pools.items()],
            "hosts": [[list(host), record.dump()] for host, record in self.hosts.items()],
            "kinds": [[kind, list(nodes)] for kind, nodes in self.kinds.items()],
            "latest_event": self.latest_event,
            "failed_on": [[node, list(pools)] for node, pools in self._failed_on.items()],
            "early_ends": list(map(list, self._early_ends)),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        for pool, row in state["pools"]:
            self.pools[pool] = Record.load(row, self._window)
        for host, row in state["hosts"]:
            self.hosts[Place(*host)] = Record.load(row, WINDOW)
        self.kinds = OrderedDict((kind, tuple(nodes)) for kind, nodes in state["kinds"])
        self.latest_event = state["latest_event"]
        self._failed_on = OrderedDict((node, tuple(pools)) for node, pools in state["failed_on"])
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
            self._failed_on.pop(attempt.node, None)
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
        pools = self._failed_on.get(attempt.node, ())
        if pool not in pools:
            remember(self._failed_on, attempt.node, (*pools[-3:], pool), MAX_NODES)
        if attempt.started < record.counts_from:
            return
        if len(attempt.reason) > MAX_REASON:
            attempt = attempt._replace(reason=attempt.reason[:MAX_REASON])
        host = self._host_record(Place(pool, attempt.host))
        if attempt.started >= host.counts_from:
            host.add(attempt, is_retry=bool(pools))
            record.add(attempt, is_retry=bool(pools))

    def _retract(self, amended: Attempt, pool: str) -> None:
        for place in (Place(pool), Place(pool, amended.host)):
            record = self.record(place)
            record.keep(attempt for attempt in record.results if attempt[:3] != amended[:3])
        record = self.pools[pool]
        if len(record.results) < self._window - 1 and not record.counts_from:
            record.has_succeeded = any(a.outcome is Outcome.SUCCESS for a in record.results)
        if amended.outcome is not Outcome.FAILURE and amended.node in self._failed_on:
            self._failed_on[amended.node] = tuple(self.other_pools_failed(amended))
