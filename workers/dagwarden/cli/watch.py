"""`dagwarden watch`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import click

from dagwarden.cli import options
from dagwarden.condor import tools
from dagwarden.config import Site
from dagwarden.daemon import idleness
from dagwarden.protect import choosing, common, watch_all
from dagwarden.protect.telling import say_how_to_follow
from dagwarden.protect.watcher import Watcher
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration
from dagwarden.state.registry import Registry
from dagwarden.state.watch_order import WatchOrder
from dagwarden.status import notes, words

LIMITS_OF_A_DAG = """\
Without a guarded copy, dagwarden cannot:
  give back a failure that only a POST script sees, or steer a node's retry to another pool;
  protect a job that has failed already, or that starts and fails the moment it is submitted;
  follow sub-DAGs (watch each by its cluster id), or call hooks at completions."""
LIMITS_OF_A_CLUSTER = (
    "dagwarden cannot bring back a job that has failed already."
    " `dagwarden submit-jobs` protects jobs from their start."
)
LIMITS_OF_ALL = f"""\
Watching all that you submit, until `dagwarden watch --off`.
It looks for new work every {watch_all.LOOK_SECONDS:g} s, so it cannot protect the first jobs: one
that starts before then may run on an excluded pool, and if it fails by then it is not refunded.
`dagwarden submit`, `submit-jobs` and `run` protect jobs from their start."""


@click.command("watch")
@click.argument("dag", required=False, metavar="[DAG | CLUSTER]")
@click.option("--all", "everything", is_flag=True, help="All that you have, and submit later.")
@click.option("--off", is_flag=True, help="End --all. What it has attached to stays protected.")
@options.dag_options
def command(dag: str | None, everything: bool, off: bool, **flags: Any) -> None:
    """Protect a DAG or a cluster of jobs that was submitted without dagwarden."""
    if (dag is not None) == (everything or off):
        raise click.UsageError("Give a DAG file, a cluster id or --all; one of them.")
    home = Home.locate()
    if off:
        WatchOrder.file(home).remove()
        click.echo("New work is not watched. What is watched now stays protected.")
    elif not choosing.stands_aside(site := Site.find(), "Nothing is watched."):
        watcher = Watcher(home, site, flags)
        with idleness.wanted(home):
            _watch_all(home, watcher, flags) if dag is None else _watch_one(home, watcher, dag)


def _watch_one(home: Home, watcher: Watcher, name: str) -> None:
    registration = watcher.watch(name, partial(common.bring_up, home))
    _tell_of(registration)
    click.echo(LIMITS_OF_A_CLUSTER if registration.plain else LIMITS_OF_A_DAG, err=True)
    say_how_to_follow(home, registration.cluster)


def _watch_all(home: Home, watcher: Watcher, flags: Mapping[str, Any]) -> None:
    settings, newcomers = watcher.settings_for(None), watch_all.Newcomers(home)
    clusters = watch_all.unprotected(watcher.schedd, ())
    common.bring_up(home, settings)
    try:
        for registration in newcomers.watch(watcher, clusters):
            _tell_of(registration)
    finally:  # not sooner, or the service would do the same work beside us
        WatchOrder.file(home).save(WatchOrder(flags, tools.condor_environment()))
        click.echo(LIMITS_OF_ALL, err=True)
    if sum(each.watched for each in Registry(home).running()) >= (most := watch_all.MOST_WATCHED):
        click.echo(f"It watches {most} at once, and the others as these end.", err=True)
    if newcomers.failed:
        raise SystemExit(1)


def _tell_of(registration: Registration) -> None:
    title = words.title(registration.cluster, registration.plain).replace("Cluster", "cluster")
    click.echo(f"Watching {title}: {registration.dag}")
    if note := notes.UNLOGGED.get(registration.coverage):
        click.echo(note, err=True)
