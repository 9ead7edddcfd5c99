"""The program that the schedd starts in place of DAGMan: the root's, a sub-DAG's or a JOB's.

It guards the DAG as its files now stand, runs the real DAGMan on the copy, passes signals on, and
hands back what DAGMan names after the copy. If guarding fails, DAGMan resumes its last copy or,
if it has none, runs the user's own files.
"""

from __future__ import annotations

import gc
import os
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dagwarden.dag.guard import dagman_jobs, hand_back, unprotected
from dagwarden.dag.guard.plan import Plan
from dagwarden.dag.invocation import Invocation
from dagwarden.dag.layout import ROOT, UNGUARDED, Manifest, Scope, running_mark
from dagwarden.dag.parse.settings import DagmanSettings
from dagwarden.dag.runtime import restart
from dagwarden.dag.runtime.backup import Backup
from dagwarden.dag.runtime.run import CONFIG_VARIABLE, Run, rewrite
from dagwarden.errors import DagError
from dagwarden.files import replace_file
from dagwarden_shim.post import end_with, first_environment

OF_THIS_JOB = re.compile(r"_CONDOR_|CONDOR_(?!CONFIG$)", re.IGNORECASE)


def main(manifest: Manifest, arguments: list[str]) -> None:
    role, parent, *given = arguments
    dagman = given.pop(0) if role == "job" else manifest.dagman
    invocation = Invocation.of_dagman(given, Path.cwd(), os.environ.get(CONFIG_VARIABLE, ""))
    if role == "job" and not invocation.names:
        os.execve(dagman, [dagman, *given], first_environment())
    manifest = replace(manifest, use_dag_dir=invocation.has("-usedagdir"))
    # For our own calls of HTCondor's tools: a JOB need not inherit PATH.
    beside = map(os.path.dirname, (dagman, manifest.dagman))
    os.environ["PATH"] = ":".join([os.environ.get("PATH", os.defpath), *beside])
    scope, script = None, restart.path_of(manifest)
    try:
        if role == "root":
            with suppress(OSError):
                running_mark(Path(manifest.spool), manifest.key).touch()
            _revive(manifest.revive)
        job = _own_job_ad()
        scope = manifest.scope("" if role == "root" else _scope_name(job, manifest.scope(parent)))
        if role == "subdag":
            dagman = _subdag_program(invocation, manifest)
        elif role == "job":
            dagman_jobs.refuse_if_it_may_write(dagman, invocation.dags[0])
        run = _guard(invocation, manifest, dagman, scope, job)
        command, settings = [dagman, *run.arguments(given, manifest)], run.settings(manifest)
        restart.write(script, command, settings, run.written.dags[0], invocation.dags[0])
        backup = Backup(Path(manifest.folder), run.scope, script)
    except Exception as error:  # whatever went wrong with us, the DAG goes on
        _say(f"DAGMan runs without the wrapper: {error}")
        plain = [dagman, *rewrite(given, {"-dagman": [manifest.dagman]}, manifest.folder)]
        plain += ["-UseDagDir"] if manifest.use_dag_dir else []
        if not script.exists():
            _note(manifest, scope, f"{invocation.dags[0]} runs unguarded. {error}")
        command = ["/bin/sh", str(script)] if script.exists() else plain
        os.execve(command[0], command, first_environment())
    _note(manifest, scope, None)
    status = run.supervise(command, settings, backup)
    try:
        run.finish(script)
    except Exception as error:  # DAGMan's own status must get through
        _say(f"rescue files may be left in {run.scope.copies}: {error}")
    end_with(status)


def _scope_name(job: dict[str, str], parent: Scope) -> str:
    return parent.name_for_subdag(job["DAGNodeName"], int(job["ProcId"]))


def _guard(
    invocation: Invocation, manifest: Manifest, dagman: str, scope: Scope, job: dict[str, str]
) -> Run:
    settings = DagmanSettings.find(invocation, dagman)
    hand_back.rescue_files(scope, invocation.dags[0])  # one that a crash left behind
    if reason := unprotected.obstacle(invocation, settings, scope):
        raise DagError(f"{reason[0].upper()}{reason[1:]}.", "Its jobs are not protected.")
    written = Plan.make(invocation, manifest, scope, settings).write()
    gc.collect()  # this process lives as long as DAGMan, and a large DAG's nodes need not
    return Run.begin(invocation, scope, written, settings, job)


def _subdag_program(invocation: Invocation, manifest: Manifest) -> str:
    """The program that the sub-DAG's own submit file names, which may be Pegasus's wrapper."""
    text = os.fsdecode(invocation.beside_dag(".condor.sub").read_bytes())
    named = re.findall(r"(?im)^\s*executable\s*=\s*(.*\S)", text)
    usable = named and not named[-1].startswith(manifest.folder) and os.access(named[-1], os.X_OK)
    return str(named[-1]) if usable else manifest.dagman


def _own_job_ad() -> dict[str, str]:
    text = os.fsdecode(Path(os.environ["_CONDOR_JOB_AD"]).read_bytes())
    return dict(re.findall(r'(?m)^(\w+) = "?(.*?)"?$', text))


def _revive(program: str) -> None:
    """Detached through a shell that leaves at once, so that DAGMan never waits for the service."""
    if os.access(program, os.X_OK):
        # By these variables HTCondor would take the service for DAGMan's child, and end it.
        own = {name: value for name, value in os.environ.items() if not OF_THIS_JOB.match(name)}
        silent = subprocess.DEVNULL
        with suppress(OSError):
            subprocess.call(
                ["/bin/sh", "-c", '"$0" &', program],
                env=own,
                stdin=silent,
                stdout=silent,
                stderr=silent,
                start_new_session=True,
            )


def _note(manifest: Manifest, scope: Scope | None, unguarded: str | None) -> None:
    """For `dagwarden status`, since few users read an inner DAGMan's stderr."""
    path = Path(manifest.folder, UNGUARDED, (scope and scope.name) or ROOT)
    with suppress(OSError):
        if unguarded:
            path.parent.mkdir(exist_ok=True)
            replace_file(path, unguarded, sync=False)
        else:
            path.unlink()


def _say(message: str) -> None:
    with suppress(OSError):
        print(f"dagwarden: {message}", file=sys.stderr, flush=True)
