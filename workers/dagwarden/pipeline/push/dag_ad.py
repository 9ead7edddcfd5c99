"""The counts in the DAGMan job's own ClassAd. One attribute, so that an update is one edit."""

from __future__ import annotations

from collections.abc import Mapping

from dagwarden.job.expressions import list_of, literal, record
from dagwarden.model import State
from dagwarden.store.desired import DesiredState
from dagwarden.store.readings import PoolCount, Tally, pool_counts

MOST_POOLS = 200  # the schedd writes each edit to its log on disk


def status(tallies: Mapping[str, Tally], desired: DesiredState) -> str:
    counts = pool_counts(tallies, desired)
    worst_first = sorted(counts.items(), key=_worst_first)
    pools = [
        record(
            Name=literal(name),
            State=literal(pool.state),
            Successes=pool.successes,
            Failures=pool.failures,
        )
        for name, pool in sorted(worst_first[:MOST_POOLS])
    ]
    excluded = [str(r.place) for r in desired.restrictions if r.state is State.EXCLUDED]
    return record(
        Successes=sum(tally.numbers["success"] for tally in tallies.values()),
        Failures=sum(tally.numbers["failure"] for tally in tallies.values()),
        Excluded=list_of(map(literal, excluded[:MOST_POOLS])),
        Paused=list_of(literal(str(each.place)) for each in desired.pauses[:MOST_POOLS]),
        Pools=list_of(pools),
    )


def _worst_first(named: tuple[str, PoolCount]) -> tuple[bool, int, str]:
    name, pool = named
    return pool.state is State.HEALTHY, -pool.failures, name
