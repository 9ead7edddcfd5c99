"""The counts in the DAGMan job's own ClassAd. One attribute, so that an update is one edit."""

from __future__ import annotations

from collections.abc import Mapping

from dagwarden.condor.expressions import list_of, literal, record
from dagwarden.model import State
from dagwarden.store.readings import Tally
from dagwarden.store.records import UNKNOWN_POOL
from dagwarden.store.verdicts import Standing

MOST_POOLS = 200  # the schedd writes each edit to its log on disk


def status(tallies: Mapping[str, Tally], standing: Standing) -> str:
    states = {r.place.pool: r.state for r in standing.restrictions if r.place.host is None}
    counts = {name: tallies.get(name, Tally()).numbers for name in {*tallies, *states}}
    worst_first = sorted(
        counts.keys() - {UNKNOWN_POOL},
        key=lambda name: (name not in states, -counts[name]["failure"], name),
    )
    pools = [
        record(
            Name=literal(name),
            State=literal(states.get(name, State.HEALTHY)),
            Successes=counts[name]["success"],
            Failures=counts[name]["failure"],
        )
        for name in sorted(worst_first[:MOST_POOLS])
    ]
    excluded = [str(r.place) for r in standing.restrictions if r.state is State.EXCLUDED]
    return record(
        Successes=sum(numbers["success"] for numbers in counts.values()),
        Failures=sum(numbers["failure"] for numbers in counts.values()),
        Excluded=list_of(map(literal, excluded[:MOST_POOLS])),
        Pools=list_of(pools),
    )
