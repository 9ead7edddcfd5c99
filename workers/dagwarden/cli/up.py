"""`dagwarden up`."""

from __future__ import annotations

import click

from dagwarden.cli.supervise import supervise
from dagwarden.config import load_settings
from dagwarden.daemon import control
from dagwarden.daemon.startup import StartupPipe
from dagwarden.errors import ServiceError
from dagwarden.protect.common import bring_up
from dagwarden.state.home import Home
from dagwarden.state.service_plan import exporter_url, supervisor_pid


@click.command("up")
@click.option("--foreground", is_flag=True, help="Stay in the foreground, as systemd expects.")
@click.option("--workers", type=int, help="Counting processes.")
@click.option("--port", type=int, help="The loopback port of the page and the metrics.")
def command(foreground: bool, workers: int | None, port: int | None) -> None:
    """Start your service. `submit` does this by itself."""
    home = Home.locate()
    settings = load_settings(home.settings, flags={"workers": workers, "port": port})
    if not foreground:
        if not bring_up(home, settings):
            control.await_redis(home)
            click.echo("The service is running already.", err=True)
        click.echo(exporter_url(home))
        return
    if not supervisor_pid(home):
        plan = control.prepare(home, settings)
        home.revive.unlink(missing_ok=True)  # only our starter can restart us, so we never leave
        click.echo(f"Starting the service. Its logs are in {home.logs}.", err=True)
        if supervise(plan, StartupPipe()):
            return
    raise ServiceError("The service is running already.", "Run `dagwarden down` first.")
