"""`dagwarden submit`."""

from __future__ import annotations

import os
import re
import signal
import subprocess
from typing import Any

import click

from dagwarden.cli.up import bring_up
from dagwarden.condor.schedd import require_schedd
from dagwarden.config import Site
from dagwarden.daemon import control
from dagwarden.dag.guard import Guard, submit_command
from dagwarden.dag.invocation import Invocation
from dagwarden.errors import CondorError, ServiceError
from dagwarden.files import locked
from dagwarden.protect import guarding
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import supervisor_pid

# -terse prints the job's id alone.
CLUSTER = re.compile(rb"(?m)(?:submitted to cluster |^(?=\d+\.\d))(\d+)")


@guarding.takes_a_dag("submit")
def command(arguments: tuple[str, ...], **flags: Any) -> None:
    """Guard a DAG and submit it. Options with one dash go to condor_submit_dag."""
    home, invocation = Home.locate(), guarding.invocation_of(arguments)
    site = Site.find(guarding.environment_of(invocation))
    if guarding.stands_aside(site):
        os.execvp("condor_submit_dag", ["condor_submit_dag", *arguments])
    settings = guarding.settings_for(home, site, invocation.dags[0], flags)
    if not (invocation.no_submit or invocation.has("-remote")):
        require_schedd(guarding.environment_of(invocation))
    if not supervisor_pid(home):
        control.check(settings)
    home.create()
    with locked(home.submit_lock, bytes(invocation.dags[0].resolve())):
        guard, registration = guarding.guard_and_register(home, invocation, settings)
        try:
            bring_up(home, settings)
            cluster = _submit(guard, invocation, registration, Registry(home))
        except (CondorError, ServiceError):
            Registry(home).remove(registration.key)
            raise
    guarding.summarise(guard, settings)
    if cluster is not None:
        guarding.announce_start(home, cluster, registration.dag)
        guarding.tell_how_to_follow(home, cluster)


def _submit(
    guard: Guard, invocation: Invocation, registration: Registration, registry: Registry
) -> int | None:
    registration = registry.update(registration, environment=guarding.environment_of(invocation))
    # Ctrl-C must not come between the submission and its record.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    done = subprocess.run(submit_command(guard, invocation), stdout=subprocess.PIPE, check=False)
    click.echo(done.stdout, nl=False)
    found = CLUSTER.findall(done.stdout)
    if found:
        return registry.update(registration, cluster=int(found[-1])).cluster
    if done.returncode:
        remedy = "Mend what it says above. Nothing was submitted."
        raise CondorError("condor_submit_dag refused the DAG.", remedy, invocation.names[0])
    return None
