"""`dagwarden demo`."""

from __future__ import annotations

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table

from dagwarden.demo import scenario, story

SECONDS_BETWEEN_LINES = 10  # where there is no terminal to draw in


@click.command("demo")
def command() -> None:
    """See a DAG survive two black-hole pools, on a disposable real pool. Takes two minutes."""
    messages = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    messages.print(
        f"Starting a private HTCondor pool: {len(scenario.SLOTS)} slots in 10 pools. "
        f"{' and '.join(scenario.BAD_POOLS)} fail every job at once.\n"
        f"The DAG has {story.NODES} sound nodes of {story.JOB_SECONDS} s and one with a typo, "
        "each with RETRY 3."
    )
    with story.stage() as stage:
        ends = [_play(stage, guarded, messages) for guarded in (False, True)]
        report = stage.report()
    table = Table("", "unguarded", "guarded", box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    table.add_row("sound nodes done", *(str(end.outcome.done) for end in ends))
    table.add_row("sound nodes lost", *(str(story.NODES - end.outcome.done) for end in ends))
    table.add_row("wasted attempts", *(str(end.outcome.wasted) for end in ends))
    table.add_row("seconds", *(f"{end.seconds:.0f}" for end in ends))
    messages.print("\nBy HTCondor's own history:")
    Console().print(table)
    messages.print(f"\n$ dagwarden report {scenario.DAG}")
    click.echo(report, nl=False)
    unguarded, guarded = (story.NODES - end.outcome.done for end in ends)
    messages.print(f"\nSound nodes lost: {unguarded} unguarded, {guarded} guarded.")
    messages.print("To guard a DAG of your own: dagwarden submit my.dag")


def _play(stage: story.Stage, guarded: bool, messages: Console) -> story.Moment:
    messages.print(f"\n$ {'dagwarden submit' if guarded else 'condor_submit_dag'} {scenario.DAG}")
    told, next_line, url = 0, 0.0, None
    columns = BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=messages, disable=not messages.is_terminal) as progress:
        bar = progress.add_task("", total=story.NODES)
        for moment in stage.play(guarded):
            if stage.url != url:
                messages.print(f"  Watch it at {(url := stage.url)}")
            for pool, what in moment.decisions[told:]:
                messages.print(f"  {pool}: {what}")
            told = max(told, len(moment.decisions))
            line = f"{moment.outcome.done} nodes done, {moment.outcome.wasted} attempts wasted"
            progress.update(bar, completed=moment.outcome.done, description=line)
            if not messages.is_terminal and moment.seconds >= next_line:
                messages.print(f"  {moment.seconds:3.0f} s: {line}")
                next_line += SECONDS_BETWEEN_LINES
    return moment
