"""The way in for plain jobs: condor_submit, with our lines appended."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dagwarden.condor import tools
from dagwarden.condor.schedd import schedd_name
from dagwarden.condor.submit_arguments import SubmitArguments, queued
from dagwarden.config import Site
from dagwarden.daemon import idleness
from dagwarden.errors import DagError
from dagwarden.protect import common, job_lines
from dagwarden.protect.first_template import write_first_template
from dagwarden.protect.telling import pass_on, say_how_to_follow, say_what_is_guarded
from dagwarden.state.home import Home
from dagwarden.state.registration import WorkflowKind
from dagwarden.state.registry import Registry
from dagwarden.status.units import counted

QUEUE_NOTHING = {"dry-run", "dump"}
WITHOUT_A_FILE = "condor_submit"  # what status calls jobs that came through a pipe


def submit(home: Home, site: Site, arguments: Sequence[str], flags: Mapping[str, Any]) -> int:
    """Returns condor_submit's exit status."""
    given = SubmitArguments.parse(arguments)
    file, is_real = _file_of(given), not given.options & QUEUE_NOTHING
    settings = common.settings_for(home, site, file, flags)
    home.create()
    with idleness.wanted(home):
        if is_real:
            schedd_name(tools.condor_environment())
            common.bring_up(home, settings)
        settings, registry = common.with_pool_attribute(settings), Registry(home)
        registration = common.register(WorkflowKind.GUARDED_JOBS, file, settings)
        manifest = job_lines.write(home, registration)
        registration = registry.update(registration, guard=Path(manifest.folder))
        write_first_template(home, registration)
        lines = job_lines.submit_lines(manifest, registration.environment)
        done = _condor_submit(*arguments, "-append", lines)
        clusters = queued(done.stdout) if is_real else {}
        if cluster := min(clusters, default=None) or registration.first_cluster():
            registry.update(registration, cluster=cluster, size=sum(clusters.values()))
        else:
            registry.remove(registration.key)
    pass_on(done.stdout)
    if cluster:
        common.announce_start(home, cluster, file)
        say_what_is_guarded(
            counted(sum(clusters.values()), "job") if clusters else "the jobs", settings
        )
        say_how_to_follow(home, cluster, "them")
    elif done.returncode:
        _explain_refusal(file)
    return done.returncode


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


def _condor_submit(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    # Ctrl-C ends condor_submit, and must not come between the submission and its record.
    signal.signal(signal.SIGINT, lambda *_: None)
    # The file may be one of our descriptors, as with <(command).
    command = ["condor_submit", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, close_fds=False, check=False)
