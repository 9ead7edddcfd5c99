"""`dagwarden status`."""

from __future__ import annotations

import json

import click

from dagwarden.cli.show.document import document
from dagwarden.home import Home
from dagwarden.report import Reporter
from dagwarden.service_plan import ServicePlan


@click.command("status")
@click.argument("dag", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(dag: str | None, as_json: bool) -> None:
    """Show your DAGs, their pools and the service's health."""
    reporter = Reporter(ServicePlan.load(Home.locate()))
    report = reporter.report([reporter.registry.find(dag)] if dag else None, history=True)
    click.echo(json.dumps(document(report), indent=None if as_json else 2))
    if not report.service.running or report.service.redis_error:
        raise SystemExit(1)
