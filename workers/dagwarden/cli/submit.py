"""`dagwarden submit`."""

from __future__ import annotations

import os
from typing import Any

from dagwarden.cli import options
from dagwarden.config import Site
from dagwarden.protect import choosing, dags
from dagwarden.state.home import Home


@options.takes_a_dag("submit")
def command(arguments: tuple[str, ...], **flags: Any) -> None:
    """Guard a DAG and submit it. Options with one dash go to condor_submit_dag."""
    home, invocation = Home.locate(), options.invocation_of(arguments)
    site = Site.find(dags.environment_of(invocation))
    if choosing.stands_aside(site):
        os.execvp("condor_submit_dag", ["condor_submit_dag", *arguments])
    settings = choosing.settings_for(home, site, invocation.dags[0], flags)
    dags.submit(home, invocation, settings)
