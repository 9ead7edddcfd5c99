"""The place that the user means by a name."""

from __future__ import annotations

import difflib

from dagwarden.errors import DagError
from dagwarden.model import Place
from dagwarden.status import words
from dagwarden.status.units import plain
from dagwarden.status.workflow import WorkflowStatus


def meant(place: Place, dag: WorkflowStatus) -> Place:
    """A name as `status` prints it will do, and so will a restricted host's for its pool's."""
    for pool in sorted(dag.pools, key=lambda pool: pool.name != place.pool):
        if place.pool in (pool.name, plain(pool.name)):
            return Place(pool.name, place.host)
    if place.host and place.pool in ("", words.NO_POOL):
        return Place("", place.host)
    for each in (Place("", None, trait.trait) for trait in dag.traits):
        if place.pool in (str(each), plain(each)):
            return each
    decided = [each.place for each in dag.decisions] + [each.place for each in dag.avoided]
    hosts = {Place(p.pool, p.host) for p in decided if p.host == place.pool and place.host is None}
    if len(hosts) == 1:
        return hosts.pop()
    name = plain(place.pool)
    if hosts:
        pools = plain(", ".join(sorted(each.pool or words.NO_POOL for each in hosts)))
        remedy = f"Name the pool, and add --host {name}."
        raise DagError(f"{name} is a host in several pools: {pools}.", remedy)
    near = difflib.get_close_matches(place.pool, [pool.name for pool in dag.pools], n=1)
    remedy = f"Did you mean {plain(near[0])}?" if near else "`dagwarden status` lists its pools."
    problem = f"No job of this DAG has run on a pool named {name}."
    raise DagError(problem, remedy, plain(dag.run.dag))
