"""`dagwarden prepare`."""

from __future__ import annotations

import os

import click

from dagwarden.cli import guarding
from dagwarden.config import Settings
from dagwarden.dag.invocation import Invocation
from dagwarden.home import Home


@guarding.takes_a_dag("prepare")
def command(home: Home, invocation: Invocation, settings: Settings) -> None:
    """Write the guarded copy of a DAG, and submit nothing."""
    guard, _ = guarding.guard_and_register(home, invocation, settings)
    guarding.summarise(guard, settings)
    click.echo(
        "To run it: `dagwarden up`, then condor_submit_dag on this file, from here.", err=True
    )
    click.echo(os.fsencode(guard.dag))
