"""The guard of a plain cluster: a folder in the service's state, and lines for condor_submit.

The lines go in by -append, which acts before each queue statement. So condor_submit reads the
user's own file, and its errors name the user's own lines.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from dagwarden.condor import tools
from dagwarden.condor.log import own_log
from dagwarden.dag.guard import job_rules
from dagwarden.dag.guard.quoting import check_path
from dagwarden.dag.layout import Manifest
from dagwarden.job.expressions import CLAUSE
from dagwarden.job.submit_lines import SITE_CLAUSES
from dagwarden.protect.common import guard_options
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration
from dagwarden.state.registry import Registry

INCLUDE = "include ifexist : "


def write(home: Home, registration: Registration) -> Manifest:
    """Each submission has its own folder, since one submit file may be in the queue many times."""
    folder = Registry(home).folder_of(registration.key) / "guard"
    check_path(folder, "Set DAGWARDEN_HOME to another folder.")
    manifest = replace(guard_options(home, registration), post_shim=False).manifest(folder)
    manifest.scope("").folder.mkdir(parents=True)
    manifest.save()
    return manifest


def submit_lines(manifest: Manifest, environment: tools.Environment) -> str:
    """With the template as it stands now."""
    scope = manifest.scope("")
    lines = [
        f"dagman_log = {scope.nodes_log}",
        f"MY.{own_log.MASK} = {own_log.EVENTS}",
        "DagwardenReport = job",
        "DagwardenFinalCodes = 0",
        *([] if manifest.observe else _clause(environment)),
        _with_includes(job_rules.submit_lines(manifest, scope), manifest.folder),
    ]
    return "\n".join(lines)


def _clause(environment: tools.Environment) -> list[str]:
    """FACTORY.AppendReq takes the place of the site's own clause, so it repeats that.

    A DAG's clause goes by the configuration. Here that would be a variable, which `getenv` copies.
    """
    usual, vanilla, vm = (
        tools.setting(environment, name, "-subsystem", "SUBMIT") for name in SITE_CLAUSES
    )

    def line(sites: str | None) -> str:
        return f"FACTORY.AppendReq = {f'({sites}) && ' if sites else ''}{CLAUSE}"

    return [
        *(f"DagwardenVanilla.{name} = true" for name in ("vanilla", "container", "docker")),
        "DagwardenVm.vm = true",
        "if defined DagwardenVanilla.$(universe:vanilla)",
        line(vanilla or usual),
        "elif defined DagwardenVm.$(universe:vanilla)",
        line(vm or usual),
        "else",
        line(usual),
        "endif",
    ]


def _with_includes(text: str, folder: str) -> str:
    """-append takes no `include`."""
    lines = []
    for line in text.split("\n"):
        if not line.startswith(INCLUDE):
            lines.append(line)
        elif (
            path := Path(line.removeprefix(INCLUDE).replace("$(DagwardenFolder)", folder))
        ).exists():
            lines.append(_with_includes(path.read_text(errors="surrogateescape"), folder))
    return "\n".join(lines)
