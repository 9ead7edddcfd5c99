"""Prepares a DAG's guard folder, and the command that submits it."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from dagwarden.dag import layout
from dagwarden.dag.guard import hand_back, programs, resume, unprotected
from dagwarden.dag.guard.already_running import refuse_if_running
from dagwarden.dag.guard.plan import Plan
from dagwarden.dag.guard.quoting import check_path
from dagwarden.dag.invocation import Invocation
from dagwarden.dag.layout import GuardOptions, Manifest, guard_folder
from dagwarden.dag.parse.settings import DagmanSettings, find_dagman
from dagwarden.dag.parse.workflow import Workflow
from dagwarden.errors import DagError

OF_DAGMANS = (layout.ROOT, layout.SUBDAGS, layout.RESTARTS, layout.UNGUARDED)
REPLACED = (*OF_DAGMANS, layout.LIBRARY, "retry", "template.sub")
SHAPE = ("post_shim", "max_refunds", "observe")


@dataclass(frozen=True)
class Guard:
    folder: Path
    dag: Path
    nodes: int
    unprotected: tuple[str, ...]


def prepare(invocation: Invocation, options: GuardOptions) -> Guard:
    if invocation.has("-remote"):
        raise DagError("The guard cannot follow a DAG to another schedd.", "Submit it from there.")
    manifest = _manifest(invocation, options)
    scope, dag = manifest.scope(""), invocation.dags[0]
    settings = DagmanSettings.find(invocation, manifest.dagman)
    refuse_if_running(invocation)
    # A log can be recovered only with the scripts and retries that it was written with.
    earlier = layout.read_manifest(Path(manifest.folder)) if invocation.is_recovering else {}
    kept = {name: earlier[name] for name in SHAPE if name in earlier}
    plan, gaps = _plan(invocation, replace(manifest, **kept), settings)
    try:
        hand_back.rescue_files(scope, dag)  # left by a crash, or by a run of the copy itself
        if not invocation.may_run_elsewhere:
            resume.starting_point(invocation, settings)  # refuses one that does not exist
        copy = _write(plan)
    except OSError as error:
        raise DagError(
            f"Cannot write the guarded copy: {error.strerror}.",
            "Check that the DAG's folder is yours to write, and has room.",
            os.fsdecode(error.filename or manifest.folder),
        ) from None
    return Guard(Path(manifest.folder), copy, len(plan.workflow.nodes), tuple(gaps))


def submit_command(guard: Guard, invocation: Invocation) -> list[str]:
    options = [pair for pair in invocation.options if pair[0] != "-dagman"]
    words = [word for pair in options for word in pair if word is not None]
    launcher = [] if invocation.has("-valgrind") else ["-dagman", guard.folder / layout.LAUNCHER]
    return ["condor_submit_dag", *words, *map(str, launcher), *invocation.names]


def _manifest(invocation: Invocation, options: GuardOptions) -> Manifest:
    folder = guard_folder(invocation.dags[0])
    check_path(folder, "Rename the DAG file or its folder.")
    return options.manifest(
        folder,
        python=str(programs.python()),
        dagman=find_dagman(invocation),
        use_dag_dir=invocation.has("-usedagdir"),
    )


def _plan(
    invocation: Invocation, manifest: Manifest, settings: DagmanSettings
) -> tuple[Plan, list[str]]:
    """With what it leaves unprotected."""
    scope, notes = manifest.scope(""), []
    try:
        plan = Plan.make(invocation, manifest, scope, settings)
    except DagError as error:
        if not invocation.may_run_elsewhere:
            raise
        plan = Plan(invocation, manifest, scope, settings, Workflow([], {}, set()))
        notes = [f"The DAG is guarded only if it can be read where it starts. From here: {error}"]
    return plan, notes + unprotected.gaps(plan)


def _write(plan: Plan) -> Path:
    invocation, scope = plan.invocation, plan.scope
    interrupted = scope.started.exists() and invocation.lock.exists()
    _clear(Path(plan.manifest.folder))
    programs.install_library(plan.manifest)
    copy = scope.copies / invocation.dags[0].name
    if invocation.may_run_elsewhere:
        scope.create()  # the wrapper writes the copy
    else:
        plan.write()
    if interrupted:
        scope.started.touch()
    # For a copy that goes to plain condor_submit_dag. Our own launcher points it elsewhere.
    if (log := plan.settings.nodes_log(copy, invocation.cwd)).is_relative_to(scope.folder):
        layout.point_link(scope.nodes_log, log)
    plan.manifest.save()
    return copy


def _clear(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name in REPLACED:
        if (folder / name).is_dir():
            shutil.rmtree(folder / name)
        (folder / name).unlink(missing_ok=True)
