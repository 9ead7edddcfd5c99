"""Which places get a ticket: those that have earned one, or the one that the user means."""

from __future__ import annotations

import difflib
from collections import Counter

from dagwarden.errors import DagError
from dagwarden.model import Place, State
from dagwarden.status.pool import PoolStatus
from dagwarden.status.units import plain
from dagwarden.status.workflow import WorkflowStatus

FEWEST_FAILURES = 2  # that earn a ticket for a pool with no success and no decision
# A paused pool earns one when a job has outlasted every pool's mean so many times, and so long.
HUNG_RUN_TIMES, SHORTEST_HANG = 2, 60.0


def bad(dag: WorkflowStatus) -> list[Place]:
    """The worst first. A pool that was excluded by order, and did no harm, is not among them."""
    harm = Counter({pool.name: pool.failures + pool.evictions for pool in dag.pools})
    places = {
        each.place
        for each in dag.decisions
        if each.state is not State.HEALTHY and each.place.pool in harm
        if each.examples or (each.state is State.EXCLUDED and harm[each.place.pool])
    }
    if run_times := [pool.seconds_to_success or 0 for pool in dag.pools if pool.successes]:
        long_ago = dag.now - max(HUNG_RUN_TIMES * max(run_times), SHORTEST_HANG)
        places |= {Place(pool.name) for pool in dag.pools if _never_works(pool, long_ago)}
    return sorted(places, key=lambda place: (-harm[place.pool], place.pool, place.host or ""))


def _never_works(pool: PoolStatus, long_ago: float) -> bool:
    is_hung = pool.paused and (pool.oldest_started or long_ago) < long_ago
    return not pool.successes and (pool.failures >= FEWEST_FAILURES or is_hung)


def meant(place: Place, dag: WorkflowStatus) -> Place:
    """A name as `status` prints it will do, and so will a restricted host's for its pool's."""
    for pool in sorted(dag.pools, key=lambda pool: pool.name != place.pool):
        if place.pool in (pool.name, plain(pool.name)):
            return Place(pool.name, place.host)
    decided = [each.place for each in dag.decisions] + [each.place for each in dag.desired.avoided]
    hosts = {each for each in decided if each.host == place.pool and place.host is None}
    if len(hosts) == 1:
        return hosts.pop()
    name = plain(place.pool)
    if hosts:
        pools = plain(", ".join(sorted(each.pool for each in hosts)))
        remedy = f"Name the pool, and add --host {name}."
        raise DagError(f"{name} is a host in several pools: {pools}.", remedy)
    near = difflib.get_close_matches(place.pool, [pool.name for pool in dag.pools], n=1)
    remedy = f"Did you mean {plain(near[0])}?" if near else "`dagwarden status` lists its pools."
    problem = f"No job of this DAG has run on a pool named {name}."
    raise DagError(problem, remedy, plain(dag.run.dag))
