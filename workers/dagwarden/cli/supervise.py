"""`dagwarden supervise`: what the revive script runs. Returns once a supervisor is running."""

import os
import time

import click

from dagwarden.home import Home
from dagwarden.service_plan import ServicePlan, supervisor_pid


@click.command("supervise", hidden=True)
def command() -> None:
    home = Home.locate()
    if supervisor_pid(home):
        return
    if child := os.fork():
        while not supervisor_pid(home) and not os.waitpid(child, os.WNOHANG)[0]:
            time.sleep(0.02)
        return
    os.setsid()
    supervise(ServicePlan.load(home))


def supervise(plan: ServicePlan) -> bool:
    # Every DAGMan that starts runs this command, and mostly it has nothing to do.
    from dagwarden.service.supervisor import Supervisor
    from dagwarden.web.server import serve

    return Supervisor(plan, serve).run()
