"""`dagwarden prepare`."""

from __future__ import annotations

import os
from typing import Any

import click

from dagwarden.cli import guarding
from dagwarden.config import load_settings
from dagwarden.home import Home


@click.command("prepare", context_settings=guarding.PASS_THROUGH)
@click.argument(
    "arguments", nargs=-1, type=click.UNPROCESSED, metavar="DAG [CONDOR_SUBMIT_DAG OPTIONS]"
)
@guarding.dag_options
def command(arguments: tuple[str, ...], **flags: Any) -> None:
    """Write the guarded copy of a DAG, and submit nothing."""
    home, invocation = Home.locate(), guarding.parse(arguments)
    settings = load_settings(home, invocation.dags[0], flags)
    guard, _ = guarding.guard_and_register(home, invocation, settings)
    guarding.summarise(guard, settings)
    click.echo(
        "To run it: `dagwarden up`, then condor_submit_dag on this file, from here.", err=True
    )
    click.echo(os.fsencode(guard.dag))
