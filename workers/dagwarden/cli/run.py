"""`dagwarden run`."""

from __future__ import annotations

import os
import signal
from typing import Any

import click

from dagwarden.cli import options
from dagwarden.config import Site
from dagwarden.errors import CondorError, DagwardenError
from dagwarden.protect import choosing
from dagwarden.protect import command as way_in
from dagwarden.state.home import Home

PLAIN = "The command runs plain, unprotected."
NOT_FOUND, CANNOT_RUN = 127, 126  # as a shell has them


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
@options.dag_options
def command(words: tuple[str, ...], **flags: Any) -> None:
    """Run any command, and protect all the jobs that it submits as one workflow."""
    variables = {}
    try:
        if not choosing.stands_aside(site := Site.find(), PLAIN):
            variables = way_in.register(Home.locate(), site, words[0], flags)
    except (DagwardenError, OSError) as error:
        click.echo(
            f"{error.problem if isinstance(error, CondorError) else error} {PLAIN}", err=True
        )
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec would keep that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(words[0], words, os.environ | variables)
    except (OSError, ValueError) as error:
        click.echo(f"{words[0]}: cannot run it ({error}). Check its name.", err=True)
        raise SystemExit(
            NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
        ) from None
