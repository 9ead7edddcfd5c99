"""`dagwarden status`."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import click

from dagwarden.errors import DagwardenError
from dagwarden.state.home import Home
from dagwarden.state.registration import Phase
from dagwarden.state.service_plan import ServicePlan
from dagwarden.status import Report, Reporter, ServiceReport, words
from dagwarden.status.document import document

MOST_PAST_DAGS = 10
WATCH_SECONDS = 1.0
MOST_WORK_SHARE = 0.1  # of a core, however large the report


class Look(NamedTuple):
    report: Report
    unlisted: int  # DAGs left out


@click.command("status")
@click.argument("dag", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for scripts.")
@click.option("--watch", is_flag=True, help="Keep updating, until Ctrl-C or the end of DAG.")
@click.option("--all", "everything", is_flag=True, help="List every pool and every past DAG.")
def command(dag: str | None, as_json: bool, watch: bool, everything: bool) -> None:
    """Show your DAGs, their pools and the service's health."""
    looks = _looks(dag, watch, everything or as_json, history=as_json)
    with suppress(KeyboardInterrupt):
        last = _print_json(looks) if as_json else _print_text(looks, watch, everything)
        if not last.service.is_sound:
            raise SystemExit(1)


def _looks(dag: str | None, watch: bool, every_dag: bool, history: bool) -> Iterator[Look]:
    home = Home.locate()
    reporter = Reporter(ServicePlan.load(home))
    while True:
        began = time.process_time()
        yield (look := _look(reporter, dag, every_dag, history))
        if not watch or (dag and look.report.dags[0].settled):
            return
        time.sleep(max(WATCH_SECONDS, (time.process_time() - began) / MOST_WORK_SHARE))
        if (plan := ServicePlan.load(home)).redis_url != reporter.plan.redis_url:
            reporter = Reporter(plan)


def _look(reporter: Reporter, dag: str | None, every_dag: bool, history: bool) -> Look:
    known = [reporter.registry.find(dag)] if dag else reporter.registry.all()
    if history:
        return Look(reporter.report(known, history), 0)
    running = sum(each.phase is Phase.RUNNING for each in known)
    listed = words.by_interest(known)[: None if every_dag else running + MOST_PAST_DAGS]
    return Look(reporter.report(listed), len(known) - len(listed))


def _print_json(looks: Iterator[Look]) -> Report:
    try:
        for report, _ in looks:
            click.echo(json.dumps(document(report)))
    except DagwardenError as error:
        click.echo(json.dumps(document(_without_dags(), str(error))))
        raise
    if not report.service.is_sound:
        click.echo(words.outage(report.service), err=True)
    return report


def _without_dags() -> Report:
    try:
        return Reporter(ServicePlan.load(Home.locate())).report([])
    except DagwardenError:
        return Report(time.time(), None, ServiceReport(running=False, spooled=0), [])


def _print_text(looks: Iterator[Look], watch: bool, everything: bool) -> Report:
    # Scripts poll --json, and should not pay for loading Rich.
    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    from dagwarden.status import terminal
    from dagwarden.status.overview import overview

    output = terminal.console()
    folded = output.is_terminal and not everything

    def lines(report: Report, unlisted: int) -> Iterator[Text]:
        return overview(report, width=output.width if folded else None, unlisted=unlisted)

    if watch and output.is_interactive:
        with Live(console=output, auto_refresh=False) as live:
            for report, unlisted in looks:
                live.update(Group(*lines(report, unlisted)), refresh=True)
        return report
    for number, (report, unlisted) in enumerate(looks):
        if number:
            click.echo()
        terminal.show(output, lines(report, unlisted), crop=folded)
    return report
