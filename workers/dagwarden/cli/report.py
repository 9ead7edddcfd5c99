"""`dagwarden report`."""

from __future__ import annotations

from pathlib import Path

import click

from dagwarden.errors import DagError
from dagwarden.files import replace_file
from dagwarden.report import keeping
from dagwarden.report.account import to_json
from dagwarden.report.text import text
from dagwarden.state.home import Home
from dagwarden.state.registration import Phase, Registration
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan
from dagwarden.status import Reporter, terminal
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
    reporter = Reporter(ServicePlan.load(Home.locate()))
    try:
        registration = _submitted(reporter.registry, dag)
    except DagError:
        if not (left := keeping.left_by(dag)):
            raise
        _show_what_is_left(left, wants_text=not (as_json or page))
        return
    account = keeping.account_of(reporter, registration)
    if page:
        _write(page, html(account))
    if as_json:
        click.echo(to_json(account), nl=False)
    elif not page:
        _show(text(account))


def _submitted(registry: Registry, dag: str) -> Registration:
    registration = registry.find(dag)
    if registration.phase is Phase.PREPARED:
        remedy = "For an earlier run, give its cluster id."
        raise DagError("It is prepared, and has not been submitted.", remedy, plain(dag))
    return registration


def _show_what_is_left(left: Path, wants_text: bool) -> None:
    if not wants_text:
        remedy = "Leave out --json and --html."
        raise DagError("Only this text is left of its last run.", remedy, plain(left))
    click.echo(f"This is {plain(left)}, which its last run left.", err=True)
    _show(left.read_text("utf-8", "replace"))


def _write(page: Path, content: str) -> None:
    target = page.resolve()
    if target.exists() and not target.is_file():  # such as /dev/stdout, which must not be replaced
        raise click.BadParameter(f"{plain(page)} is not a regular file.", param_hint="--html")
    try:
        replace_file(target, content)
    except OSError as error:  # it names our draft
        raise OSError(error.errno, error.strerror, plain(page)) from None
    click.echo(f"Wrote {plain(page)}. It may quote stderr, so only you can read it.", err=True)


def _show(lines: str) -> None:
    terminal.show(terminal.console(), map(terminal.line, lines.splitlines()))
