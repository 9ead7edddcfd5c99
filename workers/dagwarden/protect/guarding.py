"""What the ways in have in common."""

from __future__ import annotations

import dataclasses
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from dagwarden.condor import tools
from dagwarden.condor.collector import FALLBACK_POOL_ATTRIBUTE, POOL_ATTRIBUTES, Collector
from dagwarden.condor.site_rules import read_site_rules
from dagwarden.config import Settings, Site, choose
from dagwarden.dag.guard import Guard, GuardOptions, prepare
from dagwarden.dag.invocation import Invocation
from dagwarden.errors import CondorError, DagError
from dagwarden.job.terms import SiteRules
from dagwarden.protect.first_template import write_first_template
from dagwarden.protect.preflight import check_hooks_and_notify
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan, exporter_url
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.service_state import ServiceState

Command = TypeVar("Command", bound=Callable[..., Any])


def dag_options(command: Command) -> Command:
    options = [
        click.option(
            "--pool-attribute", metavar="NAME", help="The machine attribute that names pools."
        ),
        click.option(
            "--rule",
            type=click.Choice(["peers", "threshold"]),
            help="The rule that excludes pools.",
        ),
        click.option(
            "--exclude", metavar="GLOB", multiple=True, help="Pools that get no job; repeatable."
        ),
        click.option("--max-refunds", type=int, help="Extra runs for each job; 0 gives it none."),
        click.option(
            "--observe", is_flag=True, default=None, help="Decide and report; change nothing."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def takes_a_dag(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command whose arguments are condor_submit_dag's, and our own options."""

    def make(run: Callable[..., None]) -> click.Command:
        shim = click.option(
            "--post-shim/--no-post-shim", default=None, help="Add the POST shim to nodes, or not."
        )
        arguments = click.argument(
            "arguments", nargs=-1, type=click.UNPROCESSED, metavar="DAG [CONDOR_SUBMIT_DAG OPTIONS]"
        )
        # condor_submit_dag's options have one dash and ours have two, so neither hides the other.
        command = click.command(name, context_settings={"ignore_unknown_options": True})
        return command(arguments(dag_options(shim(run))))

    return make


def invocation_of(arguments: tuple[str, ...]) -> Invocation:
    try:
        invocation = Invocation.parse(arguments, Path.cwd())
    except DagError as error:
        raise click.UsageError(str(error)) from None
    for name, path in zip(invocation.names, invocation.dags, strict=True):
        try:
            path.open("rb").close()
        except OSError as error:
            problem = f"Cannot read this DAG file ({error.strerror})."
            raise DagError(problem, "Check its name and permissions.", name) from None
    return invocation


def environment_of(invocation: Invocation) -> dict[str, str]:
    return tools.condor_environment() | invocation.schedd_environment


def stands_aside(site: Site, outcome: str = "The work goes in plain, unprotected.") -> bool:
    """Each way in asks this first, before it reads or writes anything of the user's."""
    if site.obstacle:
        click.echo(f"{site.obstacle} {outcome}", err=True)
    return bool(site.obstacle)


def settings_for(home: Home, site: Site, work: Path | None, flags: Mapping[str, Any]) -> Settings:
    """Say where they come from and what is ignored, and refuse what cannot work."""
    choice = choose(home.settings, site, work, flags)
    if choice.files:
        click.echo(f"Read settings from {', '.join(map(str, choice.files))}.", err=True)
    for warning in choice.warnings:
        click.echo(warning, err=True)
    check_hooks_and_notify(home, choice)
    return choice.settings


def with_pool_attribute(settings: Settings) -> Settings:
    if settings.pool_attribute:
        return settings
    try:
        picked = Collector(tools.condor_environment()).pick_pool_attribute()
        why = "picked from the collector"
        if picked == FALLBACK_POOL_ATTRIBUTE:
            why = f"no machine has {' or '.join(POOL_ATTRIBUTES)}"
    except CondorError as error:
        picked, why = FALLBACK_POOL_ATTRIBUTE, f"cannot ask the collector: {error.problem[:-1]}"
    click.echo(f"Pools are told apart by {picked} ({why}; --pool-attribute sets it).", err=True)
    return dataclasses.replace(settings, pool_attribute=picked)


def guard_and_register(
    home: Home, invocation: Invocation, settings: Settings
) -> tuple[Guard, Registration]:
    registration = register(
        WorkflowKind.GUARDED_DAG, invocation.dags[0], with_pool_attribute(settings)
    )
    home.create()
    guard = prepare(invocation, guard_options(home, registration))
    registration = Registry(home).update(registration, guard=guard.folder, copy=guard.dag)
    write_first_template(home, registration)
    return guard, registration


def guard_options(home: Home, registration: Registration) -> GuardOptions:
    settings = registration.settings
    return GuardOptions(
        **registration.terms.values(),
        key=registration.key,
        observe=settings.observe,
        post_shim=settings.post_shim,
        spool=str(home.spool),
        endpoint=str(home.endpoint),
        revive=str(home.revive),
    )


def register(
    kind: WorkflowKind, dag: Path, settings: Settings, site: SiteRules | None = None
) -> Registration:
    site = site or read_site_rules(tools.condor_environment())
    for limit in _site_limits(site, settings):
        click.echo(limit, err=True)
    return Registration(
        key=uuid.uuid4().hex,
        kind=kind,
        dag=dag,
        settings=settings,
        site=site,
        environment=tools.condor_environment(),
        created=time.time(),
    )


def _site_limits(site: SiteRules, settings: Settings) -> Iterator[str]:
    if settings.observe:
        return
    if site.replaces_requirements:
        yield (
            "This site's job transform drops our clause from Requirements, "
            "so jobs avoid no place and get no second opinion."
        )
    elif not settings.max_refunds:
        return
    elif site.replaces_exit_policy:
        yield "This site's job transform sets OnExitRemove, so jobs get no second opinion."
    elif site.most_starts == 1:
        yield "This site holds or removes a job that starts again, so jobs get no second opinion."
    elif site.most_starts and site.most_starts <= settings.max_refunds:
        yield (
            f"This site holds or removes a job after {site.most_starts} starts, "
            "so second opinions and refunds stay within that."
        )


def announce_start(home: Home, cluster: int, dag: Path) -> None:
    with suppress(RedisError):  # the DAG is submitted, whatever Redis says
        ServiceState(connect(ServicePlan.load(home).redis_url), home.id).announce_start(
            cluster, dag
        )


def tell_how_to_follow(home: Home, cluster: int | None, what: str = "it") -> None:
    page = f", or at {url}/?dag={cluster}" if (url := exporter_url(home)) else "."
    click.echo(f"Follow {what} with `dagwarden status --watch`{page}", err=True)


def summarise(guard: Guard, settings: Settings) -> None:
    nodes = f"{guard.nodes:,} node{'s' * (guard.nodes != 1)}"
    if settings.observe:
        click.echo(f"Observing {nodes}: decisions are reported, and nothing is changed.", err=True)
    else:
        click.echo(f"Guarding {nodes}.", err=True)
    list_unprotected(guard)


def list_unprotected(guard: Guard) -> None:
    if guard.unprotected:
        click.echo("Not protected:", err=True)
        for gap in guard.unprotected:
            click.echo(f"  {gap}", err=True)
