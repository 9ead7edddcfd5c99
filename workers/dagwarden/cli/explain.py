"""`dagwarden explain`."""

from __future__ import annotations

import click

from dagwarden.model import Place
from dagwarden.report import places, quoting
from dagwarden.report.ticket import ticket
from dagwarden.state import stderr_samples
from dagwarden.status.snapshot import StatusReader
from dagwarden.status.terminal import Terminal


@click.command("explain")
@click.argument("dag")
@click.argument("pool")
@click.option("--host", help="Only this host of the pool.")
def command(dag: str, pool: str, host: str | None) -> None:
    """Give the evidence on a pool or a host, fit for a ticket to its site."""
    reader = StatusReader.at_home()
    snapshot = reader.snapshot([run := reader.registry.find(dag)], history=True)
    if not (status := snapshot.dags[0]).has_counts:
        snapshot.service.require_redis()
    place = places.meant(Place(pool, host), status)
    stderr = quoting.of_place(stderr_samples.load(reader.registry.folder_of(run.key)), place)
    Terminal().show(ticket(status, place, reader.plan.home.host, stderr))
