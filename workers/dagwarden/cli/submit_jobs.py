"""`dagwarden submit-jobs`."""

from __future__ import annotations

import os
from typing import Any

import click

from dagwarden.cli import options
from dagwarden.condor.submit_arguments import SubmitArguments
from dagwarden.config import Site
from dagwarden.errors import DagError
from dagwarden.protect import choosing, jobs
from dagwarden.state.home import Home

NOTHING_TO_GUARD = {"help", "capabilities", "interactive"}
ANOTHER_SCHEDD = {"remote", "name", "address"}


# condor_submit's options have one dash and ours have two, so neither hides the other.
@click.command("submit-jobs", context_settings={"ignore_unknown_options": True})
@click.argument(
    "arguments",
    nargs=-1,
    required=True,
    type=click.UNPROCESSED,
    metavar="FILE [CONDOR_SUBMIT ARGUMENTS]",
)
@options.dag_options
def submit_jobs(arguments: tuple[str, ...], **flags: Any) -> None:
    """Guard the jobs of a submit file, and submit them. Other arguments go to condor_submit."""
    given = SubmitArguments.parse(arguments)
    if given.options & NOTHING_TO_GUARD or choosing.stands_aside(site := Site.find()):
        os.execvp("condor_submit", ["condor_submit", *arguments])
    _refuse_bad_options(given)
    raise SystemExit(jobs.submit(Home.locate(), site, arguments, flags))


def _refuse_bad_options(given: SubmitArguments) -> None:
    if given.unfinished:  # it would take our own arguments for its value
        raise click.UsageError(f"{given.unfinished} needs a value.")
    for option in sorted(given.options):
        if option.startswith("--"):
            raise click.NoSuchOption(option)
        if option in ANOTHER_SCHEDD:
            remedy = "Log in there and submit. Nothing was submitted."
            raise DagError("dagwarden cannot follow jobs to another schedd.", remedy, f"-{option}")
