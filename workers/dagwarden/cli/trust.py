"""`dagwarden trust`."""

from __future__ import annotations

import click

from dagwarden.cli import overrides
from dagwarden.model import Action, Place


@click.command("trust")
@overrides.place_arguments
def command(dag: str, pool: str, host: str | None) -> None:
    """Never exclude a pool or a host. `readmit` ends this."""
    click.echo(f"Trusting {overrides.give(Action.TRUST, dag, Place(pool, host))}.")
