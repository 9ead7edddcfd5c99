"""`dagwarden explain`."""

from __future__ import annotations

import time

import click

from dagwarden.model import Place
from dagwarden.report import places
from dagwarden.report.explanation import explanation
from dagwarden.report.logged import Logged
from dagwarden.state import stderr_samples
from dagwarden.status.snapshot import StatusReader
from dagwarden.status.terminal import Terminal


@click.command("explain")
@click.argument("dag")
@click.argument("pool")
@click.option("--host", help="Only this host of the pool.")
def command(dag: str, pool: str, host: str | None) -> None:
    """Give the evidence on a pool or a host: as a ticket, if its site is at fault."""
    reader = StatusReader.at_home()
    snapshot = reader.snapshot([run := reader.registry.find(dag)], history=True)
    if not (status := snapshot.dags[0]).has_counts:
        snapshot.service.require_redis()
    place = places.meant(Place(pool, host), status)
    samples = stderr_samples.load(reader.registry.folder_of(run.key))
    text, aside = explanation(status, place, Logged(run, time).runs, samples, reader.plan.home.host)
    Terminal().show(text)
    if aside:  # so that a pipe or a file gets only what is to be sent
        click.echo(aside, err=True)
