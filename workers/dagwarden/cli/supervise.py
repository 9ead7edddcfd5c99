"""`dagwarden supervise`: what the revive script runs. Returns once a supervisor is running."""

import os
import time
from dataclasses import replace

import click

from dagwarden.config import Site
from dagwarden.daemon import idleness
from dagwarden.daemon.startup import StartupPipe
from dagwarden.errors import DagwardenError
from dagwarden.state.home import Home
from dagwarden.state.service_plan import ServicePlan, supervisor_pid


@click.command("supervise", hidden=True)
@click.argument("descriptor", type=int, required=False)
def command(descriptor: int | None) -> None:
    home, pipe = Home.locate(), StartupPipe(descriptor)
    home.create()
    with idleness.wanted(home):
        is_running = supervisor_pid(home)
    if is_running:
        pipe.found_running()
    elif child := os.fork():
        while not supervisor_pid(home) and not os.waitpid(child, os.WNOHANG)[0]:
            time.sleep(0.02)
    else:
        os.setsid()
        try:
            if not supervise(ServicePlan.load(home), pipe):
                pipe.found_running()
        except DagwardenError as error:
            pipe.failed(str(error))
            raise


def supervise(plan: ServicePlan, pipe: StartupPipe) -> bool:
    # Every DAGMan that starts runs this command, and mostly it has nothing to do.
    from dagwarden.daemon.supervisor import Supervisor
    from dagwarden.protect import watch_all
    from dagwarden.web.server import serve

    # Here, since every start comes this way, and the site may have changed its mind since the plan.
    plan = replace(plan, settings=Site.find().admit_service(plan.settings))
    return Supervisor(plan, serve, watch_all.run, pipe).run()
