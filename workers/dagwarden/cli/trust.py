"""`dagwarden trust`."""

from __future__ import annotations

import click

from dagwarden.cli import orders
from dagwarden.model import Action, Place


@click.command("trust")
@orders.place_arguments
def command(dag: str, pool: str, host: str | None) -> None:
    """Never exclude a pool or a host. `readmit` ends this."""
    click.echo(f"Trusting {orders.give(Action.TRUST, dag, Place(pool, host))}.")
