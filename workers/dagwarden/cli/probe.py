"""`dagwarden probe`: the startd cron health check. The shim owns its options and its help."""

import sys

import click

from dagwarden_shim import probe


@click.command("probe", add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Check this machine's health, as a startd cron job."""
    sys.exit(probe.main(list(arguments), "dagwarden probe"))
