"""`dagwarden exclude`, `readmit` and `trust`: the user's word, which outranks the evidence."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from dagwarden.model import Action, Place
from dagwarden.protect.overriding import give

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
LONGEST = 3650 * UNITS["d"]
FOR_HELP = "Such as 90s, 10m or 2h. Without it, until you readmit."
Command = TypeVar("Command", bound=Callable[..., Any])


def place_arguments(command: Command) -> Command:
    host = click.option("--host", help="Only this host of the pool.")
    every = click.option(
        "--all", "is_for_all", is_flag=True, help="In place of DAG: all that run now or later."
    )
    dag = click.argument("dag", metavar="DAG|--all")
    return dag(click.argument("pool", required=False, metavar="POOL")(host(every(command))))


def duration(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    parts = re.findall(r"(\d+(?:\.\d+)?)([smhd]|$)", spelled := text.lower().replace(" ", ""))
    seconds = sum(float(number) * UNITS[unit or "s"] for number, unit in parts)
    if "".join(map("".join, parts)) != spelled or not 0 < seconds <= LONGEST:
        raise click.BadParameter("write a time such as 90s, 10m, 1h30m or 2d.")
    return float(seconds)


@click.command()
@place_arguments
@click.option("--for", "seconds", metavar="TIME", callback=duration, help=FOR_HELP)
@click.option("--vacate", is_flag=True, help="Also move the jobs that run there now.")
def exclude(seconds: float | None, vacate: bool, **arguments: Any) -> None:
    """Keep a DAG's jobs off a pool or a host, now or from its next submit."""
    place = give(Action.EXCLUDE, *_subject(**arguments), seconds, vacate)
    click.echo(f"Excluded {place} {f'for {seconds:g} s' if seconds else 'until you readmit it'}.")
    if vacate:
        click.echo("Its running jobs will start again elsewhere, if they can run anywhere else.")


@click.command()
@place_arguments
def readmit(**arguments: Any) -> None:
    """End an exclusion, a probation or trust, and forget what the place has done."""
    click.echo(f"Readmitted {give(Action.READMIT, *_subject(**arguments))}.")


@click.command()
@place_arguments
def trust(**arguments: Any) -> None:
    """Never exclude a pool or a host. `readmit` ends this."""
    click.echo(f"Trusting {give(Action.TRUST, *_subject(**arguments))}.")


def _subject(
    dag: str, pool: str | None, host: str | None, is_for_all: bool
) -> tuple[str | None, Place]:
    if is_for_all != (pool is None):
        raise click.UsageError("Give a DAG and a pool, or --all and a pool.")
    place = Place(dag if pool is None else pool, host)
    if not place.pool or place.host == "":
        raise click.UsageError("A pool's or a host's name cannot be empty.")
    return None if is_for_all else dag, place
