"""Guards one DAGMan's DAG: `Plan.make` only reads and may refuse, and `Plan.write` only writes."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from dagwarden.dag.guard import budgets, programs, resume
from dagwarden.dag.guard.copier import Copier
from dagwarden.dag.guard.descriptions import Descriptions
from dagwarden.dag.guard.quoting import command_words
from dagwarden.dag.guard.scripts import ScriptWriter
from dagwarden.dag.invocation import Invocation
from dagwarden.dag.layout import Manifest, Scope
from dagwarden.dag.parse.reader import Reader
from dagwarden.dag.parse.settings import DagmanSettings
from dagwarden.dag.parse.workflow import Workflow
from dagwarden.files import replace_file

# With these, DAGMan treats a failed job otherwise once its node has a POST script, or the log scan
# that a POST costs changes which node runs next.
SETTINGS_AGAINST_POST = (
    "DAGMAN_SUBMIT_DEPTH_FIRST",
    "DAGMAN_NODE_JOB_FAILURE_TOLERANCE",
    "DAGMAN_PUT_FAILED_JOBS_ON_HOLD",
    "DAGMAN_RETRY_NODE_FIRST",
)
COMMANDS_AGAINST_POST = {b"ABORT_DAG_ON", b"PRIORITY", b"TOLERANCE"}


@dataclass(frozen=True)
class GuardedCopy:
    dags: list[Path]
    config: Path
    progress: Path
    has_subdags: bool
    save_files: dict[Path, Path]  # where DAGMan writes each, and where the user expects it


@dataclass(frozen=True)
class Plan:
    invocation: Invocation
    manifest: Manifest
    scope: Scope
    settings: DagmanSettings
    workflow: Workflow

    @classmethod
    def make(
        cls, invocation: Invocation, manifest: Manifest, scope: Scope, settings: DagmanSettings
    ) -> Self:
        reader = Reader(settings.dialect, manifest.use_dag_dir, settings.numbers_names)
        with _collector_paused():
            workflow = reader.read(invocation.names, invocation.cwd)
        return cls(invocation, manifest, scope, settings, workflow)

    def write(self) -> GuardedCopy:
        chosen = resume.starting_point(self.invocation, self.settings)
        progress = chosen.read_bytes() if chosen else b""
        budgets.adopt_retries(self.workflow, progress)
        self.scope.create()
        programs.install_shims(self.manifest, self.scope)
        config = self._write_config()
        scripts = self.script_writer()
        copier = Copier(self.manifest, self.scope, self.settings, scripts)
        with _collector_paused():
            dags = copier.write(self.workflow, config)
            raised = {
                name: budgets.Budget(node.retries, 1, node.unless_exit)
                for name, node in self.workflow.nodes.items()
                if scripts.has_spare_try(node)
            }
        budgets.save(self.scope, raised)
        self.descriptions.save()
        services = (name for name, node in self.workflow.nodes.items() if node.is_service)
        replace_file(self.scope.services, b"\n".join(services), sync=False)
        progress = resume.BROUGHT_IN + budgets.for_the_copy(progress, raised)
        resume.bring_in(self.invocation, dags[0], chosen, progress)
        progress_path = resume.progress_path(self.invocation, self.scope)
        replace_file(progress_path, progress)
        has_subdags = any(node.is_dag for node in self.workflow.nodes.values())
        return GuardedCopy(dags, config, progress_path, has_subdags, self._save_files(copier))

    def _write_config(self) -> Path:
        inherited = self.settings.config
        if inherited and inherited.is_relative_to(self.manifest.folder):
            return inherited  # a sub-DAG without a CONFIG has its parent's, which is ours
        programs.install_config(self.manifest, self.scope, self.settings)
        return self.scope.config

    @cached_property
    def descriptions(self) -> Descriptions:
        folder, is_recovering = Path(self.manifest.folder), self.invocation.is_recovering
        return Descriptions(folder, self.scope.name, is_recovering=is_recovering)

    @property
    def may_add_tries(self) -> bool:
        """A node whose spare try is left out would not release its WEAK children."""
        manifest = self.manifest
        is_wanted = manifest.max_refunds and not manifest.observe
        return bool(is_wanted) and b"WEAK" not in self.workflow.keywords

    def script_writer(self) -> ScriptWriter:
        manifest, is_on = self.manifest, self.settings.is_on
        always = self.invocation.has("-alwaysrunpost") or (
            is_on("DAGMAN_ALWAYS_RUN_POST") and not self.invocation.has("-dontalwaysrunpost")
        )
        post_differs = self.workflow.keywords & COMMANDS_AGAINST_POST or any(
            map(is_on, SETTINGS_AGAINST_POST)
        )
        return ScriptWriter(
            shim=command_words(manifest.python, "-IS", self.scope.post),
            script_sh=command_words("/bin/sh", self.scope.script_sh),
            may_wrap_post=manifest.post_shim,
            may_add_post=manifest.post_shim and not post_differs,
            may_add_try=self.may_add_tries,
            always_run_post=always,
            descriptions=self.descriptions,
        )

    def _save_files(self, copier: Copier) -> dict[Path, Path]:
        targets = {}
        for name, (file, given) in copier.save_points.items():
            by_node = self.manifest.use_dag_dir
            folder = Path(os.fsdecode(file.run_folder)) if by_node else self.invocation.cwd
            target = resume.save_path(self.invocation, os.fsdecode(given), folder)
            targets[self.scope.saves / name] = target
        return targets


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Millions of new objects, none of them garbage, would be scanned again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
