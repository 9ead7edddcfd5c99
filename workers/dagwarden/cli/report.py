"""`dagwarden report`."""

from __future__ import annotations

import json
from pathlib import Path

import click
import msgspec

from dagwarden.errors import DagError
from dagwarden.files import replace_file
from dagwarden.report import keeping
from dagwarden.report.text import text
from dagwarden.status.snapshot import StatusReader
from dagwarden.status.terminal import Terminal
from dagwarden.status.units import plain
from dagwarden.web.report_file import html


@click.command("report")
@click.argument("dag")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option(
    "--html",
    "page",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    help="Write it, with the timeline, as one page that only you can read.",
)
def command(dag: str, as_json: bool, page: Path | None) -> None:
    """Tell what happened to a DAG or a cluster, with a ticket for each bad place."""
    found = keeping.find(StatusReader.at_home(), dag)
    if isinstance(found, Path):
        _show_what_is_left(found, wants_text=not (as_json or page))
        return
    if page:
        _write(page, html(found))
    if as_json:  # msgspec's own JSON cannot carry a name that is not UTF-8
        click.echo(json.dumps(msgspec.to_builtins(found)))
    elif not page:
        Terminal().show(text(found))


def _show_what_is_left(left: Path, wants_text: bool) -> None:
    if not wants_text:
        remedy = "Leave out --json and --html."
        raise DagError("Only this text is left of its last run.", remedy, plain(left))
    click.echo(f"This is {plain(left)}, which its last run left.", err=True)
    Terminal().show(left.read_text("utf-8", "replace"))


def _write(page: Path, content: str) -> None:
    target = page.resolve()
    if target.exists() and not target.is_file():  # such as /dev/stdout, which must not be replaced
        raise click.BadParameter(f"{plain(page)} is not a regular file.", param_hint="--html")
    try:
        replace_file(target, content)
    except OSError as error:  # it names our draft
        raise OSError(error.errno, error.strerror, plain(page)) from None
    click.echo(f"Wrote {plain(page)}. It may quote stderr, so only you can read it.", err=True)
