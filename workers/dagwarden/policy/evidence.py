"""What one workflow has lately seen of each place and each kind of job."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from statistics import median
from typing import TypeVar

from msgspec import Struct, field

from dagwarden.model import Attempt, Ending, Outcome, Place, try_id
from dagwarden.policy.places import POOL, TRAIT, key, level, places_of
from dagwarden.policy.tuning import MANY, SEVERAL, SLOWER, WINDOW

MAX_RECORDS, MAX_SEEN, MAX_KINDS, MAX_POOLS = 4096, 32768, 256, 2048
MAX_RUNNING = 1024  # for each pool
MAX_EARLY_ENDS = 1024  # events are reordered by a few hundred at most
SAMPLE = 4 * WINDOW  # results of a kind
ANY = ""  # the kind that every job is of
# Much quicker to look up than on the enum. The only neutral results kept are evictions.
SUCCESS, FAILURE, EVICTION = Outcome.SUCCESS, Outcome.FAILURE, Outcome.NEUTRAL

Value = TypeVar("Value")


def put(table: dict[str, Value], name: str, value: Value, limit: int) -> Value:
    """As the newest entry. A full table forgets its oldest."""
    table.pop(name, None)
    table[name] = value
    if len(table) > limit:
        del table[next(iter(table))]
    return value


def duration(attempt: Attempt) -> float:
    return max(0.0, attempt.ended - attempt.started)


def horizon(seconds: float) -> float:
    """A job that has run this long has got past a failure after `seconds`, even if it is slow."""
    return max(1.0, SLOWER * seconds)


def slowest(attempts: Iterable[Attempt]) -> float:
    return max(map(duration, attempts))


def job_of(attempt: Attempt) -> str:
    """A name that lasts through the node's retries."""
    return f"{attempt.proc} {attempt.node}"


class Record(Struct, array_like=True):
    """Every pool has one. Another place has one from its first setback until it does well."""

    results: list[Attempt] = []  # oldest first
    counts_from: float = 0.0  # attempts that began earlier belong to an earlier state
    is_needed: bool = False  # jobs came in spite of a pause, so they have nowhere else to go


class Kind(Struct, array_like=True):
    results: list[Attempt] = []  # oldest first
    nodes: list[str] = []  # the first few
    longest: float | None = None  # of its successes
    traits: list[str] = []  # with which it has succeeded


class Evidence(Struct):
    records: dict[str, Record] = {}
    kinds: dict[str, Kind] = {}
    running: dict[str, dict[str, Attempt]] = {}  # by pool and attempt, oldest first
    worked: dict[str, float] = {}  # when each place first ended a job well; 0 if it has yet to
    seen: list[int] = field(default_factory=lambda: [0, 0, 0, 0])  # how many places of each level
    starts: list[float] = []  # the latest
    attempts: int = 0
    began: float = 0.0
    early_ends: dict[str, None] = {}  # attempts whose start has yet to be read
    fetches: dict[str, float] = {}  # by attempt, the seconds of an input transfer that took long
    window: int = WINDOW  # the threshold rule may need more

    def start(self, attempt: Attempt) -> None:
        if (name := try_id(*attempt.id)) in self.early_ends:
            return
        running = self._running_in(attempt)
        if name not in running:
            self._count(attempt)
        elif (seconds := attempt.started - running[name].started) > 0:
            put(self.fetches, name, seconds, MAX_RECORDS)
        put(running, name, attempt, MAX_RUNNING)

    def end(self, attempt: Attempt) -> None:
        if attempt.ending is Ending.POST:
            self._retract(attempt)
        elif (start := self._running_in(attempt).pop(try_id(*attempt.id), None)) is None:
            put(self.early_ends, try_id(*attempt.id), None, MAX_EARLY_ENDS)
            self._count(attempt)
        elif attempt.started > attempt.ended:  # the clock went back while it ran
            attempt = attempt._replace(started=start.started)
        if attempt.outcome is SUCCESS:
            self._add_success(attempt)
        elif attempt.outcome is FAILURE or attempt.ending is Ending.EVICT:
            self._add(attempt)

    def whole_seconds(self, attempt: Attempt) -> float:
        """With its input transfer, if that was long enough to count as running."""
        fetch = self.fetches.get(try_id(*attempt.id), 0.0) if self.fetches else 0.0
        return fetch + duration(attempt)

    def kind(self, name: str) -> Kind:
        return self.kinds.get(name) or Kind()

    def record(self, place: Place) -> Record:
        return self.records.get(key(place)) or Record()

    def has_worked(self, place: Place) -> bool:
        return level(place) != TRAIT and bool(self.worked.get(key(place)))

    def all_running(self, kind: str = ANY) -> Iterator[Attempt]:
        jobs = (each for pool in self.running.values() for each in pool.values())
        return (each for each in jobs if kind in (ANY, each.kind))

    def running_at(self, place: Place) -> list[Attempt]:
        """Those that began since its state last changed."""
        since, in_pool = self.record(place).counts_from, self.running.get(place.pool, {})
        jobs = self.all_running() if level(place) == TRAIT else in_pool.values()
        return [each for each in jobs if each.started >= since and place in places_of(each)]

    def barren_pools(self) -> set[str]:
        """Those that have had a setback, and never a success."""
        pools = (Place(pool) for pool in self.running if pool)
        return {p.pool for p in pools if self.record(p).results and not self.has_worked(p)}

    def turned_pools(self) -> set[str]:
        """Those that fail job after job, while another has gone on without a failure."""
        latest = {pool: self.record(Place(pool)).results[-MANY:] for pool in self.running if pool}
        outcomes = {pool: {each.outcome for each in some} for pool, some in latest.items()}
        if not any(outcomes[pool] == {SUCCESS} and self.running[pool] for pool in latest):
            return set()
        return {
            pool for pool in latest if outcomes[pool] == {FAILURE} and len(latest[pool]) == MANY
        }

    @property
    def seconds_between_starts(self) -> float:
        return median([b - a for a, b in pairwise(sorted(self.starts))] or [0.0])

    def restart(self, place: Place, since: float) -> None:
        """Forget a place's results, and ignore those to come of attempts that began earlier."""
        for record in self.records.values():
            if record.results and (not place.pool or record.results[0].pool == place.pool):
                record.results = [a for a in record.results if place not in places_of(a)]
        put(self.records, key(place), Record([], since), MAX_RECORDS)

    def forget(self, is_void: Callable[[Attempt], bool]) -> None:
        """No place answers for these results any more."""
        for record in self.records.values():
            record.results = [each for each in record.results if not is_void(each)]

    def step_back(self, now: float, seconds: float) -> None:
        def moved(time: float) -> float:
            return time - seconds if time > now else time

        def at_its_time(run: Attempt) -> Attempt:
            return run._replace(started=moved(run.started), ended=moved(run.ended))

        for record in self.records.values():
            record.counts_from = moved(record.counts_from)
            record.results = list(map(at_its_time, record.results))
        for kind in self.kinds.values():
            kind.results = list(map(at_its_time, kind.results))
        for running in self.running.values():
            running.update({name: at_its_time(run) for name, run in running.items()})

    def _running_in(self, attempt: Attempt) -> dict[str, Attempt]:
        found = self.running.get(pool := attempt.pool or "")
        return put(self.running, pool, {}, MAX_POOLS) if found is None else found

    def _count(self, attempt: Attempt) -> None:
        self.attempts, self.began = self.attempts + 1, self.began or attempt.started
        self.starts.append(attempt.started)
        del self.starts[:-WINDOW]
        for name in (ANY, attempt.kind):
            nodes = put(self.kinds, name, self.kind(name), MAX_KINDS).nodes
            if len(nodes) < SEVERAL and attempt.node not in nodes:
                nodes.append(attempt.node)
        for place in places_of(attempt):
            if key(place) not in self.worked:
                put(self.worked, key(place), 0.0, MAX_SEEN)
                self.seen[level(place)] += 1

    def _add_success(self, success: Attempt) -> None:
        kind = self.kinds.get(success.kind) or put(self.kinds, success.kind, Kind(), MAX_KINDS)
        kind.longest = max(kind.longest or 0.0, self.whole_seconds(success))
        for place in places_of(success):
            name = key(place)
            if not self.worked.get(name):
                put(self.worked, name, success.ended, MAX_SEEN)
            if level(place) == TRAIT and name not in kind.traits:
                kind.traits = [*kind.traits[-MAX_KINDS:], name]
        self._add(success)

    def _add(self, result: Attempt) -> None:
        for kind in (self.kind(ANY), own := self.kind(result.kind)):
            kind.results.append(result)
            del kind.results[:-SAMPLE]
        for place in places_of(result):
            record = self.records.get(name := key(place))
            is_pool = level(place) == POOL
            if is_pool or (result.outcome is not SUCCESS and name not in own.traits):
                record = put(self.records, name, record or Record(), MAX_RECORDS)
            if record and result.started >= record.counts_from:
                record.results.append(result)
                del record.results[: -self.window]
                if not is_pool and [a.outcome for a in record.results[-MANY:]] == [SUCCESS] * MANY:
                    del self.records[name]

    def _retract(self, amended: Attempt) -> None:
        """A POST script has overruled the job's exit."""
        places = places_of(amended)
        lists = [self.kind(name).results for name in (ANY, amended.kind)]
        for results in lists + [self.record(place).results for place in places]:
            results[:] = [each for each in results if each.id != amended.id]
        for place in places:
            if self.worked.get(key(place)) == amended.ended:
                self.worked[key(place)] = 0.0
