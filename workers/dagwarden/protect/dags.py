"""The way in for a DAG: guard it, and submit it or leave that to the user."""

from __future__ import annotations

import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from dagwarden.condor import tools
from dagwarden.condor.schedd import schedd_name
from dagwarden.config import Settings
from dagwarden.daemon import control, idleness
from dagwarden.dag.guard import Guard, prepare, submit_command
from dagwarden.dag.invocation import Invocation
from dagwarden.errors import CondorError, ServiceError
from dagwarden.files import locked
from dagwarden.protect import common
from dagwarden.protect.first_template import write_first_template
from dagwarden.protect.telling import pass_on, say, say_how_to_follow, say_what_is_guarded
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import supervisor_pid
from dagwarden.status.units import counted

# -terse prints the job's id alone.
CLUSTER = re.compile(rb"(?m)(?:submitted to cluster |^(?=\d+\.\d))(\d+)")


def submit(home: Home, invocation: Invocation, settings: Settings) -> None:
    if not (invocation.no_submit or invocation.has("-remote")):
        schedd_name(environment_of(invocation))
    if not supervisor_pid(home):
        control.check(settings)
    with turn_to_submit(home, invocation):
        guard, registration = guard_and_register(home, invocation, settings)
        try:
            common.bring_up(home, settings)
            cluster = _submit(guard, invocation, registration, Registry(home))
        except (CondorError, ServiceError):
            Registry(home).remove(registration.key)
            raise
    summarise(guard, settings)
    if cluster is not None:
        common.announce_start(home, cluster, registration.dag)
        say_how_to_follow(home, cluster)


@contextmanager
def turn_to_submit(home: Home, invocation: Invocation) -> Iterator[None]:
    """No other submission of this DAG comes between, and the service does not leave."""
    home.create()
    with idleness.wanted(home), locked(home.submit_lock, bytes(invocation.dags[0].resolve())):
        yield


def guard_and_register(
    home: Home, invocation: Invocation, settings: Settings
) -> tuple[Guard, Registration]:
    settings = common.with_pool_attribute(settings)
    registration = common.register(WorkflowKind.GUARDED_DAG, invocation.dags[0], settings)
    home.create()
    guard = prepare(invocation, common.guard_options(home, registration))
    registration = Registry(home).update(
        registration, guard=guard.folder, copy=guard.dag, environment=environment_of(invocation)
    )
    write_first_template(home, registration)
    return guard, registration


def environment_of(invocation: Invocation) -> dict[str, str]:
    return tools.condor_environment() | invocation.schedd_environment


def summarise(guard: Guard, settings: Settings) -> None:
    say_what_is_guarded(counted(guard.nodes, "node"), settings)
    list_unprotected(guard)


def list_unprotected(guard: Guard) -> None:
    if guard.unprotected:
        say("Not protected:")
        for gap in guard.unprotected:
            say(f"  {gap}")


def _submit(
    guard: Guard, invocation: Invocation, registration: Registration, registry: Registry
) -> int | None:
    # Ctrl-C must not come between the submission and its record.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    done = subprocess.run(submit_command(guard, invocation), stdout=subprocess.PIPE, check=False)
    pass_on(done.stdout)
    found = CLUSTER.findall(done.stdout)
    if found:
        return registry.update(registration, cluster=int(found[-1])).cluster
    if done.returncode:
        remedy = "Mend what it says above. Nothing was submitted."
        raise CondorError("condor_submit_dag refused the DAG.", remedy, invocation.names[0])
    return None
