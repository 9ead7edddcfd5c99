"""The way in for any command: all that it submits is one workflow."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dagwarden.condor import tools
from dagwarden.condor.log import own_log
from dagwarden.condor.schedd import schedd_name
from dagwarden.config import Site
from dagwarden.daemon import idleness
from dagwarden.job import any_tool
from dagwarden.protect import choosing, common
from dagwarden.protect.first_template import write_first_template
from dagwarden.protect.telling import say_how_to_follow, say_what_is_guarded
from dagwarden.state.home import Home
from dagwarden.state.process import Process
from dagwarden.state.registration import WorkflowKind
from dagwarden.state.registry import Registry


def register(home: Home, site: Site, program: str, flags: Mapping[str, Any]) -> dict[str, str]:
    """For the program that this process is about to become. Returns what its environment needs."""
    work, environment = Path(Path(program).name).absolute(), tools.condor_environment()
    settings = choosing.settings_for(home, site, work, flags)
    schedd = schedd_name(environment)
    macros = {
        name: tools.setting(environment, name, "-subsystem", "SUBMIT") or ""
        for name in any_tool.SITE_MACROS
    }
    home.create()
    with idleness.wanted(home):
        common.bring_up(home, settings)
        settings, registry = common.with_pool_attribute(settings), Registry(home)
        registration = common.register(WorkflowKind.COMMAND, work, settings)
        log = registry.folder_of(registration.key) / own_log.NAME
        registration = registry.update(registration, log=log, command=Process.of(os.getpid()))
    write_first_template(home, registration)
    say_what_is_guarded(f"the jobs that {work.name} submits", settings)
    say_how_to_follow(home, None, "them")
    logging = own_log.attributes(log)
    return any_tool.variables(registration.key, macros, schedd, logging, observe=settings.observe)
