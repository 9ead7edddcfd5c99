"""A new workflow of plain jobs: a guard folder in the service's state, with submit lines.

The lines go in by -append, which acts before each queue statement. So condor_submit reads the
user's own file, and its errors name the user's own lines.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dagwarden.condor import tools
from dagwarden.condor.log import own_log
from dagwarden.condor.schedd import schedd_name
from dagwarden.config import Settings
from dagwarden.daemon import idleness
from dagwarden.dag.guard import job_rules
from dagwarden.dag.guard.quoting import check_path
from dagwarden.dag.layout import APPENDED, Manifest
from dagwarden.files import replace_file
from dagwarden.job.expressions import CLAUSE
from dagwarden.job.submit_lines import SITE_CLAUSES
from dagwarden.protect import common
from dagwarden.protect.first_template import write_first_template
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.registry import Registry


@contextmanager
def registering(
    home: Home, file: Path, settings: Settings, *, is_real: bool
) -> Iterator[Registration]:
    """The service stays until its jobs are submitted, and `record` has their cluster."""
    home.create()
    with idleness.wanted(home):
        if is_real:
            schedd_name(tools.condor_environment())
            common.bring_up(home, settings)
        settings, registry = common.with_pool_attribute(settings), Registry(home)
        registration = common.register(WorkflowKind.GUARDED_JOBS, file, settings)
        folder = registry.folder_of(registration.key) / "guard"
        check_path(folder, "Set DAGWARDEN_HOME to another folder.")
        manifest = replace(common.guard_options(home, registration), post_shim=False).manifest(
            folder
        )
        manifest.scope("").folder.mkdir(parents=True)
        manifest.save()
        replace_file(
            folder / APPENDED, _submit_lines(manifest, registration.environment), sync=False
        )
        registration = registry.update(registration, guard=folder)
        write_first_template(home, registration)
        yield registration


def record(home: Home, registration: Registration, sizes: Mapping[int, int]) -> int | None:
    """Returns the first cluster, if any was queued."""
    if cluster := min(sizes, default=None) or registration.first_cluster():
        Registry(home).update(registration, cluster=cluster, size=sum(sizes.values()))
        common.announce_start(home, cluster, registration.dag)
    else:
        Registry(home).remove(registration.key)
    return cluster


def _submit_lines(manifest: Manifest, environment: tools.Environment) -> str:
    scope = manifest.scope("")
    lines = [
        f"dagman_log = {scope.nodes_log}",
        f"MY.{own_log.MASK} = {own_log.EVENTS}",
        "DagwardenReport = job",
        "DagwardenFinalCodes = 0",
        *([] if manifest.observe else _clause(environment)),
        job_rules.submit_lines(manifest, scope),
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
