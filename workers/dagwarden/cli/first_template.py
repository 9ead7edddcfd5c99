"""Jobs may be submitted before the service writes their template, so its first text is ours."""

from __future__ import annotations

import time
from contextlib import suppress

import click

from dagwarden.home import Home
from dagwarden.model import Restriction, State
from dagwarden.pipeline.decide.sharing import SharedExclusions
from dagwarden.pipeline.push.exclusions import Exclusions
from dagwarden.registry import Registration, Registry
from dagwarden.store.desired import DesiredState

MOST_NAMED = 5


def write_first_template(home: Home, registration: Registration) -> None:
    now = time.time()
    places = [
        each.place for each in SharedExclusions(home.shared_exclusions).told_to(registration, now)
    ]
    if not places or registration.settings.observe:
        return
    exclusions = Exclusions(registration, Registry(home).folder_of(registration.key), time)
    exclusions.want(
        DesiredState(tuple(Restriction(p, State.PROBATION, now, None, "") for p in places))
    )
    with suppress(OSError):  # the service's probation then comes a moment later
        exclusions.write_template({})
    names = ", ".join(map(str, places[:MOST_NAMED])) + ", ..." * (len(places) > MOST_NAMED)
    click.echo(f"Lately excluded for your DAGs, and so on probation: {names}.", err=True)
