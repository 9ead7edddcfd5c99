"""`dagwarden events`."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click
from rich.text import Text

from dagwarden.errors import DagError
from dagwarden.model import Place
from dagwarden.state import event_file
from dagwarden.state.home import Home
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan
from dagwarden.status import Reporter, terminal, words
from dagwarden.status.reading import require_redis
from dagwarden.status.units import moment, span
from dagwarden.store import caps
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.service_state import ServiceState

WAIT_SECONDS = 1.0
ALARMS = ("failing_everywhere", "push_error", "hook_error", "notify_error", "report_error")
STYLES = terminal.STYLES | dict.fromkeys(ALARMS, "red")
Event = dict[str, Any]


@click.command("events")
@click.argument("dag", required=False)
@click.option("--follow", "-f", is_flag=True, help="Go on printing changes as they happen.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def command(dag: str | None, follow: bool, as_json: bool) -> None:
    """Print what has changed: exclusions, refunds, errors, starts and ends."""
    home, output = Home.locate(), terminal.console()
    cluster = _cluster_of(dag, home) if dag else None
    registry = Registry(home)
    with suppress(KeyboardInterrupt):
        for event in _followed(home) if follow else _kept(ServicePlan.load(home)):
            if cluster not in (None, event["dag"]):
                continue
            if as_json:
                click.echo(json.dumps(event))
            else:
                terminal.show(output, [_described(event, _title(event["dag"], registry))])


def _cluster_of(dag: str, home: Home) -> int:
    if (cluster := Registry(home).find(dag).cluster) is None:
        raise DagError("This DAG is not submitted yet.", "Leave it out to see every DAG.", dag)
    return cluster


def _kept(plan: ServicePlan) -> Iterator[Event]:
    """All that there are, before any word of an outage."""
    entries = event_file.load(plan.home.events)
    with suppress(RedisError):
        service = ServiceState(connect(plan.redis_url), plan.home.id)
        entries += service.events_after(entries[-1][0] if entries else event_file.BEGINNING)
    yield from (event for _, event in entries[-caps.EVENTS :])
    if not (state := Reporter(plan).report([]).service).away:
        require_redis(state)


def _followed(home: Home) -> Iterator[Event]:
    """It outlasts Redis and the service, and goes on from the last event that it gave."""
    entries = event_file.load(home.events)[-caps.EVENTS :]
    last, is_waiting = event_file.BEGINNING, False
    while True:
        plan = ServicePlan.load(home)
        service = ServiceState(connect(plan.redis_url), home.id)
        with suppress(RedisError):
            while True:
                yield from (event for _, event in entries)
                last, entries = entries[-1][0] if entries else last, []
                entries, is_waiting = service.events_after(last, WAIT_SECONDS), False
        if not is_waiting and (outage := words.outage(Reporter(plan).report([]).service)):
            click.echo(f"{outage}\nWaiting for it.", err=True)
            is_waiting = True
        time.sleep(WAIT_SECONDS)


def _title(cluster: int, registry: Registry) -> str:
    return words.title(
        cluster, any(each.plain and each.cluster == cluster for each in registry.all())
    )


def _described(event: Event, title: str) -> Text:
    subject = ""
    if "pool" in event:
        length = f" for {span(event['until'] - event['time'])}" if event.get("until") else ""
        subject = f"{Place(event['pool'], event.get('host'))}{length}: "
    return terminal.line(
        (moment(event["time"]), "dim"),
        f"  {title}  ",
        (f"{event['type']:<9}", STYLES.get(event["type"], "")),
        f"  {subject}{event['text']}",
    )
