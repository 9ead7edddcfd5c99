"""`dagwarden status`."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import suppress

import click

from dagwarden.errors import DagwardenError
from dagwarden.state import quotes
from dagwarden.status import notes
from dagwarden.status.answers import Answer, answers
from dagwarden.status.document import document
from dagwarden.status.service import ServiceStatus
from dagwarden.status.snapshot import Snapshot, StatusReader
from dagwarden.status.workflow import WorkflowStatus, by_interest

MOST_PAST_DAGS = 10
WATCH_SECONDS = 1.0
MOST_WORK_SHARE = 0.1  # of a core, however large the snapshot
Looks = Iterator[tuple[Snapshot, int]]  # each with the number of DAGs that it leaves out


@click.command("status")
@click.argument("dag", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for scripts.")
@click.option("--watch", is_flag=True, help="Keep updating, until Ctrl-C or the end of DAG.")
@click.option("--all", "everything", is_flag=True, help="List every cause, pool and past DAG.")
def command(dag: str | None, as_json: bool, watch: bool, everything: bool) -> None:
    """Show what your workflows wait for, whose fault their failures are, and their pools."""
    looks = _looks(dag, watch, everything, as_json)
    with suppress(KeyboardInterrupt):
        _print_json(looks) if as_json else _print_text(looks, watch, everything)


def _looks(dag: str | None, watch: bool, everything: bool, as_json: bool) -> Looks:
    reader = StatusReader.at_home()
    while True:
        began = time.process_time()
        known = listed = [reader.registry.find(dag)] if dag else reader.registry.all()
        if not as_json:
            most = None if everything else len(reader.registry.running()) + MOST_PAST_DAGS
            listed = by_interest(known)[:most]
        yield (snapshot := reader.snapshot(listed, history=as_json)), len(known) - len(listed)
        if not watch or (dag and snapshot.dags[0].settled):
            break
        time.sleep(max(WATCH_SECONDS, (time.process_time() - began) / MOST_WORK_SHARE))
        reader = reader.renewed()
    if not snapshot.service.is_sound:
        if as_json:
            click.echo(notes.unprotected(snapshot.service), err=True)
        raise SystemExit(1)


def _print_json(looks: Looks) -> None:
    try:
        for snapshot, _ in looks:
            click.echo(json.dumps(document(snapshot)))
    except DagwardenError as error:
        snapshot = Snapshot(time.time(), ServiceStatus())
        with suppress(DagwardenError):
            snapshot = StatusReader.at_home().snapshot([])
        click.echo(json.dumps(document(snapshot, str(error))))
        raise


def _print_text(looks: Looks, watch: bool, everything: bool) -> None:
    # Scripts poll --json, and should not pay for loading Rich.
    from dagwarden.status.overview import overview
    from dagwarden.status.terminal import Terminal

    terminal, registry = Terminal(), StatusReader.at_home().registry

    def answer(dag: WorkflowStatus) -> list[Answer]:
        return answers(dag, quotes.load(registry.folder_of(dag.run.key)), whole=everything)

    frames = (
        overview(
            snapshot, width=None if everything else terminal.width, unlisted=unlisted, answer=answer
        )
        for snapshot, unlisted in looks
    )
    terminal.show_each(frames, in_place=watch)
