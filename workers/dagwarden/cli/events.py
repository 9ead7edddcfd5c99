"""`dagwarden events`."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import partial

import click

from dagwarden.errors import DagError
from dagwarden.status import events
from dagwarden.status.snapshot import StatusReader
from dagwarden.status.terminal import Terminal


@click.command("events")
@click.argument("dag", required=False)
@click.option("--follow", "-f", is_flag=True, help="Go on printing changes as they happen.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def command(dag: str | None, follow: bool, as_json: bool) -> None:
    """Print what has changed: exclusions, refunds, errors, starts and ends."""
    reader, terminal = StatusReader.at_home(), Terminal()
    cluster = reader.registry.find(dag).cluster if dag else None
    if dag and cluster is None:
        raise DagError("This DAG is not submitted yet.", "Leave it out to see every DAG.", dag)
    complain = partial(click.echo, err=True)
    with suppress(KeyboardInterrupt):
        for event in events.followed(reader, complain) if follow else events.kept(reader):
            if cluster not in (None, event["dag"]):
                continue
            if as_json:
                click.echo(json.dumps(event))
            else:
                terminal.show([events.described(event, reader.registry)])
