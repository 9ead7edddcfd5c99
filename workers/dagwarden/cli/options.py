"""The options and arguments that the ways in share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from dagwarden.dag.invocation import Invocation
from dagwarden.errors import DagError

Command = TypeVar("Command", bound=Callable[..., Any])


def dag_options(command: Command) -> Command:
    options = [
        click.option(
            "--pool-attribute", metavar="NAME", help="The machine attribute that names pools."
        ),
        click.option(
            "--rule",
            type=click.Choice(["peers", "threshold"]),
            help="The rule that excludes pools.",
        ),
        click.option(
            "--exclude", metavar="GLOB", multiple=True, help="Pools that get no job; repeatable."
        ),
        click.option("--max-refunds", type=int, help="Extra runs for each job; 0 gives it none."),
        click.option(
            "--observe", is_flag=True, default=None, help="Decide and report; change nothing."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def takes_a_dag(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command whose arguments are condor_submit_dag's, and our own options."""

    def make(run: Callable[..., None]) -> click.Command:
        shim = click.option(
            "--post-shim/--no-post-shim", default=None, help="Add the POST shim to nodes, or not."
        )
        arguments = click.argument(
            "arguments", nargs=-1, type=click.UNPROCESSED, metavar="DAG [CONDOR_SUBMIT_DAG OPTIONS]"
        )
        # condor_submit_dag's options have one dash and ours have two, so neither hides the other.
        command = click.command(name, context_settings={"ignore_unknown_options": True})
        return command(arguments(dag_options(shim(run))))

    return make


def invocation_of(arguments: tuple[str, ...]) -> Invocation:
    try:
        invocation = Invocation.parse(arguments, Path.cwd())
    except DagError as error:
        raise click.UsageError(str(error)) from None
    for name, path in zip(invocation.names, invocation.dags, strict=True):
        try:
            path.open("rb").close()
        except OSError as error:
            problem = f"Cannot read this DAG file ({error.strerror})."
            raise DagError(problem, "Check its name and permissions.", name) from None
    return invocation
