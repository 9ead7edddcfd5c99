"""The way in for plain jobs: condor_submit, with our lines appended."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dagwarden.condor import tools
from dagwarden.condor.submit_arguments import SubmitArguments, queued
from dagwarden.config import Settings, Site
from dagwarden.dag.layout import APPENDED
from dagwarden.errors import DagError
from dagwarden.protect import choosing
from dagwarden.protect.telling import pass_on, say_how_to_follow, say_what_is_guarded
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import supervisor_pid

INCLUDE = "include ifexist : "
QUEUE_NOTHING = {"dry-run", "dump"}
WITHOUT_A_FILE = "condor_submit"  # what status calls jobs that came through a pipe


def submit(home: Home, site: Site, arguments: Sequence[str], flags: Mapping[str, Any]) -> int:
    """Returns condor_submit's exit status."""
    given = SubmitArguments.parse(arguments)
    file, is_real = _file_of(given), not given.options & QUEUE_NOTHING
    settings = choosing.settings_for(home, site, file, flags)
    if running := is_real and _running_workflow(home, file, settings):
        done = _condor_submit(running, arguments)
        cluster = min(queued(done.stdout), default=None)
    else:
        from dagwarden.protect import first_jobs  # it costs more than all else that we do

        with first_jobs.registering(home, file, settings, is_real=is_real) as registration:
            done = _condor_submit(registration, arguments)
            cluster = first_jobs.record(home, registration, queued(done.stdout) if is_real else {})
    pass_on(done.stdout)
    if cluster:
        size = sum(queued(done.stdout).values())
        jobs = f"{size:,} job{'s' * (size > 1)}" if size else "the jobs"
        say_what_is_guarded(
            f"{jobs}, with cluster {running.cluster}" if running else jobs, settings
        )
        say_how_to_follow(home, running.cluster if running else cluster, "them")
    elif done.returncode:
        _explain_refusal(file)
    return done.returncode


def _running_workflow(home: Home, file: Path, settings: Settings) -> Registration | None:
    """One of the same file and settings, so that a loop's clusters share their evidence."""
    wanted = WorkflowKind.GUARDED_JOBS, file, tools.condor_environment()
    for each in Registry(home).running() if supervisor_pid(home) else ():
        picked = settings.pool_attribute or each.settings.pool_attribute
        is_alike = replace(settings, pool_attribute=picked, redis_url=None) == each.settings
        if is_alike and (each.kind, each.dag, each.environment) == wanted and each.guard:
            return each if (each.guard / APPENDED).exists() else None
    return None


def _with_includes(text: str, folder: Path) -> str:
    """-append takes no `include`, so the template goes in as it stands now."""
    lines = []
    for line in text.split("\n"):
        path = Path(line.removeprefix(INCLUDE).replace("$(DagwardenFolder)", str(folder)))
        if not line.startswith(INCLUDE):
            lines.append(line)
        elif path.exists():
            lines.append(_with_includes(path.read_text(errors="surrogateescape"), folder))
    return "\n".join(lines)


def _file_of(given: SubmitArguments) -> Path:
    path = Path(given.file or "-")
    if path != Path("-") and (path.is_dir() or not os.access(path, os.R_OK)):
        raise DagError(
            "Cannot read this submit file.", "Check its name and permissions.", str(path)
        )
    return (path if path.is_file() else Path(WITHOUT_A_FILE)).absolute()


def _explain_refusal(file: Path) -> None:
    """condor_submit quotes the line too, but no terminal shows what is wrong with it."""
    with suppress(OSError), file.open(encoding="utf-8", errors="replace") as text:
        if not "".join((first := text.readline(80)).split()).isprintable():
            remedy = "Save it as UTF-8, without a byte order mark."
            raise DagError(f"This line has hidden characters: {first!a}.", remedy, f"{file}:1")


def _condor_submit(
    run: Registration, arguments: Sequence[str]
) -> subprocess.CompletedProcess[bytes]:
    assert run.guard
    lines = _with_includes(f"{INCLUDE}{run.guard / APPENDED}", run.guard)
    # Ctrl-C ends condor_submit, and must not come between the submission and its record.
    signal.signal(signal.SIGINT, lambda *_: None)
    # The file may be one of our descriptors, as with <(command).
    command = ["condor_submit", *arguments, "-append", lines]
    return subprocess.run(command, stdout=subprocess.PIPE, close_fds=False, check=False)
