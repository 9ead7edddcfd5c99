"""`dagwarden exclude`."""

from __future__ import annotations

import click

from dagwarden.cli import overrides
from dagwarden.model import Action, Place


@click.command("exclude")
@overrides.place_arguments
@click.option(
    "--for",
    "seconds",
    metavar="TIME",
    callback=overrides.duration,
    help="Such as 90s, 10m or 2h. Without it, until you readmit.",
)
def command(dag: str, pool: str, host: str | None, seconds: float | None) -> None:
    """Keep a DAG's jobs off a pool or a host."""
    place = overrides.give(Action.EXCLUDE, dag, Place(pool, host), seconds)
    click.echo(f"Excluded {place} {f'for {seconds:g} s' if seconds else 'until you readmit it'}.")
