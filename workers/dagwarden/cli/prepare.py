"""`dagwarden prepare`."""

from __future__ import annotations

import os
from typing import Any

import click

from dagwarden.cli import options
from dagwarden.config import Site
from dagwarden.protect import choosing, dags
from dagwarden.state.home import Home


@options.takes_a_dag("prepare")
def command(arguments: tuple[str, ...], **flags: Any) -> None:
    """Write the guarded copy of a DAG, and submit nothing."""
    home, invocation = Home.locate(), options.invocation_of(arguments)
    site = Site.find(dags.environment_of(invocation))
    if choosing.stands_aside(site, "No copy is written; submit the DAG itself."):
        click.echo(b"\n".join(map(os.fsencode, invocation.dags)))
        return
    settings = choosing.settings_for(home, site, invocation.dags[0], flags)
    guard, _ = dags.guard_and_register(home, invocation, settings)
    dags.summarise(guard, settings)
    click.echo("To run it: condor_submit_dag on this file, from here.", err=True)
    click.echo(os.fsencode(guard.dag))
