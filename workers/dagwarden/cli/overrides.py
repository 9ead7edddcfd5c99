"""`dagwarden exclude`, `readmit` and `trust`: the user's word, which outranks the evidence."""

from __future__ import annotations

import difflib
import re
import time
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

import click

from dagwarden.condor.collector import Collector
from dagwarden.errors import CondorError, DagError, ServiceError
from dagwarden.home import Home
from dagwarden.model import Action, Override, Place
from dagwarden.registry import Phase, Registration, Registry
from dagwarden.service_plan import ServicePlan, supervisor_pid
from dagwarden.store import readings, records
from dagwarden.store.connection import Client, RedisError, connect, explain
from dagwarden.store.inbox import Inbox

WAIT_SECONDS = 30.0
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
LONGEST = 3650 * UNITS["d"]
FOR_HELP = "Such as 90s, 10m or 2h. Without it, until you readmit."
Command = TypeVar("Command", bound=Callable[..., Any])


def place_arguments(command: Command) -> Command:
    host = click.option("--host", help="Only this host of the pool.")
    return click.argument("dag")(click.argument("pool")(host(command)))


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
def exclude(dag: str, pool: str, host: str | None, seconds: float | None, vacate: bool) -> None:
    """Keep a DAG's jobs off a pool or a host."""
    place = _give(Action.EXCLUDE, dag, Place(pool, host), seconds, vacate)
    click.echo(f"Excluded {place} {f'for {seconds:g} s' if seconds else 'until you readmit it'}.")
    if vacate:
        click.echo("Its running jobs will start again elsewhere, if they can run anywhere else.")


@click.command()
@place_arguments
def readmit(dag: str, pool: str, host: str | None) -> None:
    """End an exclusion, a probation or trust, and forget what the place has done."""
    click.echo(f"Readmitted {_give(Action.READMIT, dag, Place(pool, host))}.")


@click.command()
@place_arguments
def trust(dag: str, pool: str, host: str | None) -> None:
    """Never exclude a pool or a host. `readmit` ends this."""
    click.echo(f"Trusting {_give(Action.TRUST, dag, Place(pool, host))}.")


def _give(
    action: Action, dag: str, place: Place, seconds: float | None = None, vacate: bool = False
) -> Place:
    """Return, once the policy has taken the override in, the place that it was about."""
    home = Home.locate()
    registration = Registry(home).find(dag)
    if registration.phase is not Phase.RUNNING:
        raise DagError("This DAG is not running.", "Run this once it is submitted.", dag)
    if not supervisor_pid(home):
        raise ServiceError("The service is not running.", "Run `dagwarden up` first.")
    if not place.pool or place.host == "":
        raise click.UsageError("A pool's or a host's name cannot be empty.")
    url = ServicePlan.load(home).redis_url
    client, key, record_id = connect(url), registration.key, f"override-{uuid.uuid4().hex}"
    try:
        place, now = _meant(place, registration, client), time.time()
        override = Override(action, place, now, seconds and now + seconds, vacate=vacate)
        text = _checked(records.from_override(key, record_id, override))
        Inbox(client).spool_and_send(home.spool, key, record_id, text)
        _wait_until_taken(client, key, record_id)
    except RedisError as error:
        raise explain(error, url) from None
    if registration.settings.observe:
        click.echo("This DAG is only observed, so its jobs are not changed.", err=True)
    return place


def _checked(record: records.OverrideRecord) -> str:
    try:
        return records.checked(record)
    except records.Rejected as reason:
        raise click.UsageError(f"No pool can have this name ({reason}).") from None


def _meant(place: Place, registration: Registration, client: Client) -> Place:
    """A host's name serves in place of its pool's. An unknown name may be one still to come."""
    reading = readings.read_dag(client, registration.key, history=False)
    decided = [each.place for each in reading.desired.restrictions] + list(reading.desired.trusted)
    pools = {*reading.tallies, *(each.pool for each in decided)} - {records.UNKNOWN_POOL}
    if place.pool in pools:
        return place
    try:
        live = Collector(registration.environment).places_named(place.pool, registration.naming)
    except CondorError:
        live = set()
    if any(each.pool == place.pool for each in live):
        return place
    hosts = {each for each in (*decided, *live) if each.host == place.pool and place.host is None}
    if len(hosts) > 1:
        pool_names = ", ".join(sorted(each.pool for each in hosts))
        problem = f"{place.pool} is a host in several pools: {pool_names}."
        raise DagError(problem, f"Name the pool, and add --host {place.pool}.")
    if not hosts:
        near = difflib.get_close_matches(place.pool, pools, n=1)
        hint = f" Did you mean {near[0]}?" if near else ""
        click.echo(f"No job has run on {place.pool}, and no machine is in it now.{hint}", err=True)
    return next(iter(hosts), place)


def _wait_until_taken(client: Client, key: str, record_id: str) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while record_id not in readings.read_dag(client, key, history=False).desired.overrides:
        if time.monotonic() > deadline:
            problem = "Your override is kept, but the service has not yet taken it in."
            raise ServiceError(problem, "Run: dagwarden doctor")
        time.sleep(0.05)
