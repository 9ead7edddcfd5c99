"""Prepares a DAG's guard folder, and answers the service's questions about one."""

from __future__ import annotations

import json
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dagwarden.dag import gaps, layout, programs, rescue
from dagwarden.dag.invocation import Invocation
from dagwarden.dag.layout import Manifest, Scope
from dagwarden.dag.plan import Plan, nodes_log
from dagwarden.dag.quoting import check_path
from dagwarden.dag.running import refuse_if_running
from dagwarden.dag.settings import DagmanSettings, find_dagman
from dagwarden.errors import DagError
from dagwarden.home import Home

REPLACED = (layout.ROOT, layout.SUBDAGS, layout.LIBRARY, "retry", "template.sub")


@dataclass(frozen=True)
class GuardOptions:
    key: str
    pool_attribute: str
    host_attribute: str
    max_refunds: int
    observe: bool
    home: Home


@dataclass(frozen=True)
class Guard:
    folder: Path
    dag: Path
    nodes: int
    unprotected: tuple[str, ...]


def guard_folder(dag: Path) -> Path:
    return Path(f"{dag}{layout.SUFFIX}")


def prepare(invocation: Invocation, options: GuardOptions) -> Guard:
    if invocation.has("-remote"):
        raise DagError("The guard cannot follow a DAG to another schedd.", "Submit it from there.")
    manifest = _manifest(invocation, options)
    scope, dag = manifest.scope(""), invocation.dags[0]
    settings = DagmanSettings.find(invocation, manifest.dagman)
    refuse_if_running(invocation, scope.copies / dag.name)
    plan = Plan.make(invocation, manifest, scope, settings)
    unprotected = gaps.unprotected(plan)
    try:
        rescue.hand_back(scope, dag)  # left by a crash, or by a run of the copy itself
        rescue.starting_point(invocation, settings)  # refuses one that does not exist
        copy = _write(plan)
    except OSError as error:
        raise DagError(
            f"Cannot write the guarded copy: {error.strerror}.",
            "Check that the DAG's folder is yours to write, and has room.",
            os.fsdecode(error.filename or manifest.folder),
        ) from None
    return Guard(Path(manifest.folder), copy, len(plan.workflow.nodes), tuple(unprotected))


def submit_command(guard: Guard, invocation: Invocation) -> list[str]:
    options = [pair for pair in invocation.options if pair[0] != "-dagman"]
    words = [word for pair in options for word in pair if word is not None]
    launcher = [] if invocation.has("-valgrind") else ["-dagman", guard.folder / layout.LAUNCHER]
    return ["condor_submit_dag", *words, *map(str, launcher), *invocation.names]


def key_of(folder: Path) -> str | None:
    """Every format of the manifest keeps the key under this name."""
    try:
        key = json.loads((folder / layout.MANIFEST).read_bytes())["key"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return key if isinstance(key, str) else None


def node_logs(folder: Path) -> list[tuple[str, Path]]:
    """Each path is a link, which leads nowhere until that DAGMan has started."""
    names = [""]
    with suppress(OSError):
        names += sorted(os.listdir(folder / layout.SUBDAGS))
    return [(name, Scope.of(folder, name).nodes_log) for name in names]


def service_nodes(folder: Path, scope: str) -> frozenset[str]:
    """Those of one DAGMan's nodes whose jobs run until it ends."""
    try:
        text = Scope.of(folder, scope).services.read_text("utf-8", "replace")
    except OSError:
        return frozenset()
    return frozenset(filter(None, text.split("\n")))


def _manifest(invocation: Invocation, options: GuardOptions) -> Manifest:
    folder = guard_folder(invocation.dags[0])
    # The real interpreter outlives the virtual environment, which the shims do not need.
    python = Path(sys.executable).resolve()
    check_path(folder, "Rename the DAG file or its folder.")
    check_path(python, "Install dagwarden with a Python from another folder.")
    return Manifest(
        key=options.key,
        folder=str(folder),
        pool_attribute=options.pool_attribute,
        host_attribute=options.host_attribute,
        max_refunds=options.max_refunds,
        observe=options.observe,
        spool=str(options.home.spool),
        endpoint=str(options.home.endpoint),
        revive=str(options.home.revive),
        python=str(python),
        dagman=find_dagman(invocation),
        use_dag_dir=invocation.has("-usedagdir"),
    )


def _write(plan: Plan) -> Path:
    invocation, scope = plan.invocation, plan.scope
    interrupted = scope.started.exists() and invocation.lock.exists()
    _clear(Path(plan.manifest.folder))
    programs.install_library(plan.manifest)
    copy = plan.write().dags[0]
    if interrupted:
        scope.started.touch()
    # For a copy that goes to plain condor_submit_dag. Our own launcher points it elsewhere.
    if (log := nodes_log(plan.settings, copy, invocation.cwd)).is_relative_to(scope.folder):
        layout.point_link(scope.nodes_log, log)
    plan.manifest.save()
    return copy


def _clear(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name in REPLACED:
        if (folder / name).is_dir():
            shutil.rmtree(folder / name)
        (folder / name).unlink(missing_ok=True)
