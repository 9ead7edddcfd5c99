"""`dagwarden explain`."""

from __future__ import annotations

import difflib

import click

from dagwarden.errors import DagError
from dagwarden.model import Place
from dagwarden.report import quoting
from dagwarden.report.ticket import ticket
from dagwarden.state import stderr_samples
from dagwarden.state.home import Home
from dagwarden.state.service_plan import ServicePlan
from dagwarden.status import DagReport, Reporter, terminal
from dagwarden.status.reading import require_redis
from dagwarden.status.units import plain


@click.command("explain")
@click.argument("dag")
@click.argument("pool")
@click.option("--host", help="Only this host of the pool.")
def command(dag: str, pool: str, host: str | None) -> None:
    """Give the evidence on a pool or a host, fit for a ticket to its site."""
    home = Home.locate()
    reporter = Reporter(ServicePlan.load(home))
    report = reporter.report([reporter.registry.find(dag)], history=True)
    if not report.dags[0].has_counts:
        require_redis(report.service)
    place = _meant(Place(pool, host), report.dags[0])
    samples = stderr_samples.load(reporter.registry.folder_of(report.dags[0].key))
    text = ticket(report.dags[0], place, home.host, report.time, quoting.of_place(samples, place))
    terminal.show(terminal.console(), map(terminal.line, text.split("\n")))


def _meant(place: Place, dag: DagReport) -> Place:
    """A name as `status` prints it will do, and so will a restricted host's for its pool's."""
    for pool in sorted(dag.pools, key=lambda pool: pool.name != place.pool):
        if place.pool in (pool.name, plain(pool.name)):
            return Place(pool.name, place.host)
    decided = [each.place for each in dag.decisions]
    decided += [each.place for each in (*dag.restrictions, *dag.pauses)]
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
    raise DagError(f"No job of this DAG has run on a pool named {name}.", remedy, plain(dag.file))
