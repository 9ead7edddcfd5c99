"""`dagwarden down`."""

import click

from dagwarden.daemon import control
from dagwarden.state.home import Home
from dagwarden.state.registry import Registry


@click.command("down")
def command() -> None:
    """Stop your service. Running DAGs go on, unguarded."""
    home = Home.locate()
    click.echo(
        "Stopped the service." if control.stop(home) else "The service is not running.", err=True
    )
    if running := ", ".join(str(dag.cluster) for dag in Registry(home).running()):
        click.echo(
            f"Unguarded until `dagwarden up`: DAG {running}. "
            "Exclusions lapse at their time; one that you gave without --for stays.",
            err=True,
        )
