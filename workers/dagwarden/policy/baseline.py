"""How the same kind of job fares away from the place under review."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dagwarden.model import Place
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.odds import duration
from dagwarden.policy.window import SUCCESS, WINDOW_SIZE, Window

ENOUGH_PEERS = 16
RESULTS_WANTED = 200  # from all peers together
MIN_DEPTH = 12  # results from each
FAILING_STREAK = 4
SEVERAL_TURNS = 3  # peers that have just turned bad, which dates the trouble better than one can


class BaselineQuery(NamedTuple):
    place: Place
    kind: str | None  # None: any kind
    horizon: float  # a job that has run this long is a good run
    clock: float
    confirmed_by: float  # a success that ended later may yet be failed by its POST script


class LatestStarts(NamedTuple):
    """When a peer's latest jobs began; 0 for one that it has not had."""

    good: float
    good_before: float
    failure: float


class PeerCounts(NamedTuple):
    failures: int
    good: int


@dataclass(slots=True)
class Baseline:
    """Failures and good runs are summed over the working peers alone."""

    working: list[PeerCounts] = field(default_factory=list)
    undecided: int = 0  # jobs too young to tell, on peers that are not failing
    failing_pools: int = 0
    slowest_failing_pool: float = 0.0  # by the seconds that its latest failure took
    latest: list[LatestStarts] = field(default_factory=list)  # for each peer
    turns: list[float] = field(default_factory=list)  # when peers began to fail job after job

    @property
    def failures(self) -> int:
        return sum(peer.failures for peer in self.working)

    @property
    def good(self) -> int:
        return sum(peer.good for peer in self.working)

    @property
    def failure_share(self) -> float:
        return (self.failures + 0.5) / (self.failures + self.good + 1.5)

    @property
    def is_trouble_widespread(self) -> bool:
        return 2 * self.failing_pools > len(self.working)

    def without_worst(self, share: float) -> Baseline:
        """Less this share of the working peers: those that fail most."""
        ranked = sorted(self.working, key=lambda peer: peer.failures / peer.good)
        return replace(self, working=ranked[: len(ranked) - int(share * len(ranked))])

    def at_best(self) -> Baseline:
        """Were all the young jobs to end well."""
        return replace(self, working=[*self.working, PeerCounts(0, self.undecided)], undecided=0)

    def since(self, onset: float) -> tuple[int, int]:
        """How many peers have run well a job begun since then, and how many have turned bad."""
        onset = self._dated(onset)
        well = sum(peer.good >= onset for peer in self.latest)
        return well, sum(0 < peer.good < onset <= peer.failure for peer in self.latest)

    def has_one_untouched(self, onset: float, until: float, margin: float) -> bool:
        """Whether a peer began two good runs amid the trouble, and has failed nothing since."""
        begun_from, begun_by = self._dated(onset) + margin, until - margin
        untouched = (peer for peer in self.latest if peer.failure < onset)
        return any(begun_from <= peer.good_before <= begun_by for peer in untouched)

    def _dated(self, onset: float) -> float:
        if len(self.turns) < SEVERAL_TURNS:
            return onset
        return max(onset, sorted(self.turns)[len(self.turns) // 2])


def take_baseline(
    evidence: Evidence, restricted: Container[Place], query: BaselineQuery
) -> Baseline:
    found = Baseline()
    depth = min(WINDOW_SIZE, max(MIN_DEPTH, RESULTS_WANTED // max(1, len(evidence.pools))))
    for pool, window in _spread(evidence):
        if pool == query.place.pool:
            if query.place.host is not None:
                _add_peer(found, _without_host(window, query.place.host), query, depth)
        elif (pool, None) in restricted:
            found.failing_pools += 1
        else:
            _add_peer(found, window, query, depth)
        if len(found.working) >= ENOUGH_PEERS or found.failing_pools >= 4 * ENOUGH_PEERS:
            break
    return found


def has_good_run(evidence: Evidence, kind: str | None, begun_by: float) -> bool:
    """Whether any pool has just run this kind well, or still runs a job of it from by then."""
    for window in evidence.pools.values():
        if window.has_lately_succeeded(kind):
            return True
        for attempt in window.running.values():
            if attempt.started > begun_by:
                break
            if kind in (None, attempt.kind):
                return True
    return False


def _spread(evidence: Evidence) -> Iterator[tuple[str, Window]]:
    """Every pool, in an order whose first few are an even sample of all."""
    pools = list(evidence.pools.items())
    stride = max(1, len(pools) // ENOUGH_PEERS)
    for offset in range(stride):
        yield from pools[offset::stride]


def _without_host(window: Window, host: str) -> Window:
    rest = Window()
    rest.running.update({key: run for key, run in window.running.items() if run.host != host})
    rest.keep(attempt for attempt in window.results if attempt.host != host)
    return rest


def _add_peer(found: Baseline, window: Window, query: BaselineQuery, depth: int) -> None:
    successes, failures = _latest_results(window, query, depth)
    read = len(successes) + len(failures)
    # Survivors from before the results that we read would come without their failed siblings.
    is_cut_short = read == depth or (read > 0 and len(window.results) == WINDOW_SIZE)
    cut = min(successes[-1:] + failures[-1:]) if is_cut_short else 0.0
    starts = _starts(window, query.kind, cut)
    begun_by = query.clock - query.horizon
    survivors = [start for start in starts if start <= begun_by]
    *_, good_before, latest_good = sorted([0.0, 0.0, *successes, *survivors])
    found.latest.append(LatestStarts(latest_good, good_before, max(failures, default=0.0)))
    since_good = [start for start in failures if start > latest_good]
    if len(since_good) >= 2 and (window.has_succeeded or survivors):
        spell = window.failing_since or 0.0  # may have begun before the results that we read
        found.turns.append(spell if latest_good < spell < since_good[-1] else since_good[-1])
    has_nothing_good = bool(failures) and not successes and not survivors
    if has_nothing_good or len(since_good) >= FAILING_STREAK:
        found.failing_pools += 1
        if (seconds := duration(window.results[-1])) <= query.horizon:
            found.slowest_failing_pool = max(found.slowest_failing_pool, seconds)
        return
    found.undecided += len(starts) - len(survivors)
    if successes or survivors:
        # Not their sum: the failures beside one generation of jobs would be set against two.
        good = min(depth, max(len(successes), len(survivors)))
        found.working.append(PeerCounts(len(failures), good))


def _latest_results(
    window: Window, query: BaselineQuery, depth: int
) -> tuple[list[float], list[float]]:
    """Start times of successes and of failures, newest first."""
    successes: list[float] = []
    failures: list[float] = []
    kind, confirmed_by = query.kind, query.confirmed_by
    slowest = 3 * query.horizon + 3  # a failure that took longer is another story
    for result in reversed(window.results):
        if kind is not None and result.kind != kind:
            continue
        if result.outcome is SUCCESS:
            if result.ended > confirmed_by:
                continue
            successes.append(result.started)
        elif result.ended - result.started <= slowest:
            failures.append(result.started)
        else:
            continue
        depth -= 1
        if not depth:
            break
    return successes, failures


def _starts(window: Window, kind: str | None, cut: float) -> list[float]:
    """The start times of the running jobs that began after the cut."""
    starts = []
    for attempt in reversed(window.running.values()):
        if attempt.started < cut:
            break
        if kind is None or attempt.kind == kind:
            starts.append(attempt.started)
    return starts
