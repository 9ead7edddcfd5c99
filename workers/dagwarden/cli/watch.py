"""`dagwarden watch`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import click

from dagwarden.cli.up import bring_up
from dagwarden.condor import tools
from dagwarden.config import Site
from dagwarden.errors import DagwardenError
from dagwarden.pipeline.discover import newcomers
from dagwarden.protect import guarding
from dagwarden.protect.watcher import NothingToDo, Watcher
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan
from dagwarden.state.watch_order import WatchOrder
from dagwarden.status import notes, words
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.service_state import ServiceState, event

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
It looks for new work every {newcomers.LOOK_SECONDS:g} s, so it cannot protect the first jobs: one
that starts before then may run on an excluded pool, and if it fails by then it is not refunded.
`dagwarden submit` and `dagwarden submit-jobs` protect jobs from their start."""


@click.command("watch")
@click.argument("dag", required=False, metavar="[DAG | CLUSTER]")
@click.option("--all", "everything", is_flag=True, help="All that you have, and submit later.")
@click.option("--off", is_flag=True, help="End --all. What it has attached to stays protected.")
@click.option("--found", type=int, multiple=True, hidden=True)  # by the service, for --all
@guarding.dag_options
def command(
    dag: str | None, everything: bool, off: bool, found: tuple[int, ...], **flags: Any
) -> None:
    """Protect a DAG or a cluster of jobs that was submitted without dagwarden."""
    if (dag is not None) + (everything or off) + bool(found) != 1:
        raise click.UsageError("Give a DAG file, a cluster id or --all; one of them.")
    home = Home.locate()
    if off:
        WatchOrder.file(home).path.unlink(missing_ok=True)
        click.echo("New work is not watched. What is watched now stays protected.")
    elif guarding.stands_aside(site := Site.find(), "Nothing is watched."):
        return
    elif dag is not None:
        _watch_one(home, Watcher(home, site, flags), dag)
    elif everything:
        _watch_all(home, Watcher(home, site, flags), flags)
    elif order := WatchOrder.file(home).load_if_sound():
        _watch_each(home, Watcher(home, site, order.flags), found)


def _watch_one(home: Home, watcher: Watcher, name: str) -> None:
    registration = watcher.watch(name, partial(bring_up, home))
    _tell_of(registration)
    click.echo(LIMITS_OF_A_CLUSTER if registration.plain else LIMITS_OF_A_DAG, err=True)
    guarding.tell_how_to_follow(home, registration.cluster)


def _watch_all(home: Home, watcher: Watcher, flags: Mapping[str, Any]) -> None:
    settings = watcher.settings_for(None)
    clusters = newcomers.unprotected(watcher.schedd, ())
    bring_up(home, settings)
    try:
        _watch_each(home, watcher, clusters[: newcomers.room(Registry(home).running())])
    finally:  # not sooner, or the service would do the same work beside us
        WatchOrder.file(home).save(WatchOrder(flags, tools.condor_environment()))
        click.echo(LIMITS_OF_ALL, err=True)
    if len(clusters) > newcomers.MOST_WATCHED:
        most = newcomers.MOST_WATCHED
        click.echo(f"It watches {most} at once, and the others as these end.", err=True)


def _watch_each(home: Home, watcher: Watcher, clusters: Sequence[int]) -> None:
    """One that fails does not stop the others."""
    has_failed = False
    for cluster in clusters:
        try:
            _tell_of(watcher.watch(str(cluster), lambda _: None))
        except NothingToDo:
            continue
        except (DagwardenError, OSError) as error:
            click.echo(problem := f"Cannot watch cluster {cluster}. {error}", err=True)
            with suppress(RedisError):  # no one may be reading our output
                client = connect(ServicePlan.load(home).redis_url)
                ServiceState(client, home.id).announce(event("push_error", cluster, problem))
            has_failed = True
    if has_failed:
        raise SystemExit(1)


def _tell_of(registration: Registration) -> None:
    title = words.title(registration.cluster, registration.plain).replace("Cluster", "cluster")
    click.echo(f"Watching {title}: {registration.dag}")
    if note := notes.UNLOGGED.get(registration.coverage):
        click.echo(note, err=True)
