"""`dagwarden readmit`."""

from __future__ import annotations

import click

from dagwarden.cli import overrides
from dagwarden.model import Action, Place


@click.command("readmit")
@overrides.place_arguments
def command(dag: str, pool: str, host: str | None) -> None:
    """End an exclusion, a probation or trust, and forget what the place has done."""
    click.echo(f"Readmitted {overrides.give(Action.READMIT, dag, Place(pool, host))}.")
