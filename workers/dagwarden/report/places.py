"""Which places get a ticket: those that have earned one, or the one that the user means."""

from __future__ import annotations

import difflib
from collections import Counter

from dagwarden.errors import DagError
from dagwarden.model import Decision, Place, State
from dagwarden.status import words
from dagwarden.status.units import plain
from dagwarden.status.workflow import WorkflowStatus

FEWEST_FAILURES = 2  # that earn a ticket for a pool with no success and no decision


def bad(dag: WorkflowStatus) -> list[Place]:
    """The worst first. A pause blames nobody, and failures by a trait are no site's fault."""
    pools = (*dag.pools, dag.unknown)
    failures = {pool.name: pool.failures - dag.failures_by_traits(pool) for pool in pools}
    harm = Counter({pool.name: failures[pool.name] + pool.evictions for pool in pools})
    places = {
        each.place._replace(trait=None)  # a bad slot or GPU is its host's fault
        for each in dag.decisions
        if each.place.pool in harm and _blames(each, dag, harm[each.place.pool] > 0)
    }
    if dag.total.successes:
        failing = (pool.name for pool in dag.pools if pool.only_fails)
        places |= {Place(name) for name in failing if failures[name] >= FEWEST_FAILURES}
    return sorted(places, key=lambda place: (-harm[place.pool], place.pool, place.host or ""))


def _blames(decision: Decision, dag: WorkflowStatus, has_done_harm: bool) -> bool:
    if decision.examples and decision.state is not State.HEALTHY:
        return not all(map(dag.is_by_a_trait, decision.examples))
    return decision.state is State.EXCLUDED and has_done_harm  # by the user's order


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
