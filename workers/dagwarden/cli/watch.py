"""`dagwarden watch`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

import click

from dagwarden.cli import guarding
from dagwarden.cli.up import bring_up
from dagwarden.condor import dagman, expressions, tools
from dagwarden.condor.schedd import Schedd
from dagwarden.config import Settings, load_settings
from dagwarden.dag.guard import key_of
from dagwarden.dag.invocation import Invocation
from dagwarden.dag.parse.reader import Reader
from dagwarden.dag.parse.settings import DagmanSettings, find_dagman
from dagwarden.errors import CondorError, DagError
from dagwarden.files import locked
from dagwarden.home import Home
from dagwarden.pipeline.push.attach import attach
from dagwarden.registry import Registry

LIMITS = """\
Without a guarded copy, dagwarden cannot:
  give back a failure that only a POST script sees, or steer a node's retry to another pool;
  protect a job that has failed already, or that starts and fails the moment it is submitted;
  follow sub-DAGs (watch each by its cluster id), or call hooks at completions."""


@click.command("watch")
@click.argument("dag")
@guarding.dag_options
def command(dag: str, **flags: Any) -> None:
    """Protect a DAG that is already running, and was submitted without dagwarden."""
    home, environment = Home.locate(), tools.condor_environment()
    schedd = Schedd(environment, Settings().schedd_seconds)
    ad = _find(dag, schedd)
    cluster, path = ad["ClusterId"], dagman.files_of(ad)[0]
    settings = guarding.with_pool_attribute(load_settings(home, path, flags))
    log, final_codes = _log_of(cluster, path, schedd), _final_codes(ad)
    if final_codes is None:
        settings = dataclasses.replace(settings, max_refunds=0)
    home.create()
    with locked(home.submit_lock, bytes(path)):
        _refuse_if_guarded(ad, path, Registry(home))
        if not settings.observe:  # so that a lack of permission shows now
            schedd.edit([f"{cluster}.0"], {expressions.STATUS: "undefined"})
        bring_up(home, settings)
        registration = dataclasses.replace(
            guarding.register(path, settings),
            cluster=cluster,
            log=log,
            final_codes=final_codes or (),
            created=float(ad["QDate"]),
        )
        # Not left to the service: once we say "Watching", each queued job must be protected.
        while not settings.observe and attach(registration, schedd, {}):
            pass
        Registry(home).save(registration)
    guarding.announce_start(home, cluster, path)
    click.echo(f"Watching DAG {cluster}: {path}")
    click.echo(LIMITS, err=True)


def _find(dag: str, schedd: Schedd) -> tools.Ad:
    path = Path(dag).resolve()
    for ad in dagman.running(schedd):
        if (files := dagman.files_of(ad)) and (
            path in files or str(ad["ClusterId"]) == dag.removesuffix(".0")
        ):
            return ad
    remedy = "Give the DAG file or cluster id that condor_q shows, or use `dagwarden submit`."
    raise DagError("No DAGMan job of yours runs this DAG.", remedy, dag)


def _log_of(cluster: int, dag: Path, schedd: Schedd) -> Path:
    jobs = schedd.query(f"DAGManJobId == {cluster}", ["DAGManNodesLog"], 1)
    named = jobs[0].get("DAGManNodesLog") if jobs else None
    return Path(named or f"{dag}.nodes.log")


def _final_codes(ad: tools.Ad) -> tuple[int, ...] | None:
    """The results that DAGMan must see as they come. Any node's count for all."""
    invocation = Invocation.of_dagman(dagman.arguments_of(ad), Path(ad["Iwd"]), "")
    try:
        dialect = DagmanSettings.find(invocation, find_dagman(invocation)).dialect
        reader = Reader(dialect, invocation.has("-usedagdir"), any_names=True)
        nodes = reader.read(invocation.names, invocation.cwd).nodes.values()
    except (CondorError, DagError) as error:
        click.echo(f"No job gets a refund, since the DAG cannot be read. {error}", err=True)
        return None
    return tuple({code for node in nodes for code in (node.unless_exit, node.abort_on) if code})


def _refuse_if_guarded(ad: tools.Ad, dag: Path, registry: Registry) -> None:
    is_known = any(
        each.cluster == ad["ClusterId"] and each.dag.resolve() == dag for each in registry.running()
    )
    folders = (*Path(ad.get("Cmd", "")).parents, *dag.parents)
    if is_known or any(map(key_of, folders)):
        remedy = "See `dagwarden status`; if the service is down, run `dagwarden up`."
        raise DagError("This DAG is protected already.", remedy, str(dag))
