"""`dagwarden submit-jobs`."""

from __future__ import annotations

import codecs
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from dagwarden.cli.up import bring_up
from dagwarden.condor import tools
from dagwarden.condor.schedd import require_schedd
from dagwarden.condor.submit_arguments import SubmitArguments, queued
from dagwarden.config import Site
from dagwarden.errors import DagError
from dagwarden.protect import guarding, plain_guard
from dagwarden.protect.first_template import write_first_template
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.registry import Registry
from dagwarden.status.units import counted

NOTHING_TO_GUARD = {"help", "capabilities", "interactive"}
QUEUE_NOTHING = {"dry-run", "dump"}
ANOTHER_SCHEDD = {"remote", "name", "address"}
WITHOUT_A_FILE = "condor_submit"  # what status calls jobs that came through a pipe
MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


# condor_submit's options have one dash and ours have two, so neither hides the other.
@click.command("submit-jobs", context_settings={"ignore_unknown_options": True})
@click.argument(
    "arguments",
    nargs=-1,
    required=True,
    type=click.UNPROCESSED,
    metavar="FILE [CONDOR_SUBMIT ARGUMENTS]",
)
@guarding.dag_options
def submit_jobs(arguments: tuple[str, ...], **flags: Any) -> None:
    """Guard the jobs of a submit file, and submit them. Other arguments go to condor_submit."""
    given = SubmitArguments.parse(arguments)
    if given.options & NOTHING_TO_GUARD or guarding.stands_aside(site := Site.find()):
        os.execvp("condor_submit", ["condor_submit", *arguments])
    _refuse_bad_options(given)
    home, file = Home.locate(), _file_of(given)
    settings = guarding.settings_for(home, site, file, flags)
    is_real = not given.options & QUEUE_NOTHING
    if is_real:
        require_schedd(tools.condor_environment())
        bring_up(home, settings)
    home.create()
    registry = Registry(home)
    registration = guarding.register(
        WorkflowKind.GUARDED_JOBS, file, guarding.with_pool_attribute(settings)
    )
    manifest = plain_guard.write(home, registration)
    registration = registry.update(registration, guard=Path(manifest.folder))
    write_first_template(home, registration)
    lines = plain_guard.submit_lines(manifest, registration.environment)
    done = _condor_submit(*arguments, "-append", lines)
    clusters = queued(done.stdout) if is_real else {}
    if cluster := min(clusters, default=None) or registration.first_cluster():
        registration = registry.update(registration, cluster=cluster, size=sum(clusters.values()))
    else:
        registry.remove(registration.key)
    click.echo(done.stdout, nl=False)
    if cluster:
        guarding.announce_start(home, cluster, file)
        _summarise(home, registration)
    elif done.returncode:
        _explain_refusal(file)
    raise SystemExit(done.returncode)


def _refuse_bad_options(given: SubmitArguments) -> None:
    if given.unfinished:  # it would take our own arguments for its value
        raise click.UsageError(f"{given.unfinished} needs a value.")
    for option in sorted(given.options):
        if option.startswith("--"):
            raise click.NoSuchOption(option)
        if option in ANOTHER_SCHEDD:
            remedy = "Log in there and submit. Nothing was submitted."
            raise DagError("dagwarden cannot follow jobs to another schedd.", remedy, f"-{option}")


def _file_of(given: SubmitArguments) -> Path:
    path = Path(given.file or "-")
    if path != Path("-") and (path.is_dir() or not os.access(path, os.R_OK)):
        raise DagError(
            "Cannot read this submit file.", "Check its name and permissions.", str(path)
        )
    return (path if path.is_file() else Path(WITHOUT_A_FILE)).absolute()


def _explain_refusal(file: Path) -> None:
    """condor_submit quotes the mark, which no terminal shows."""
    with suppress(OSError), file.open("rb") as text:
        if text.read(3).startswith(MARKS):
            remedy = "Save it as UTF-8 without one."
            raise DagError("This file begins with a byte order mark.", remedy, str(file))


def _condor_submit(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    # Ctrl-C ends condor_submit, and must not come between the submission and its record.
    signal.signal(signal.SIGINT, lambda *_: None)
    # The file may be one of our descriptors, as with <(command).
    command = ["condor_submit", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, close_fds=False, check=False)


def _summarise(home: Home, registration: Registration) -> None:
    jobs = counted(registration.size, "job") if registration.size else "the jobs"
    if registration.settings.observe:
        click.echo(f"Observing {jobs}: decisions are reported, and nothing is changed.", err=True)
    else:
        click.echo(f"Guarding {jobs}.", err=True)
    guarding.tell_how_to_follow(home, registration.cluster, "them")
