"""Where jobs keep their stderr, and which runs may have written there."""

from __future__ import annotations

import threading
from collections.abc import Collection
from contextlib import suppress
from math import inf
from typing import NamedTuple

from dagwarden.condor import history, tools
from dagwarden.condor.dagman import ACTIVE
from dagwarden.condor.history import JobId
from dagwarden.condor.schedd import Schedd
from dagwarden.errors import CondorError
from dagwarden.job.expressions import any_of, literal

HISTORY_SECONDS = 60  # how long before a failure another job's end is still looked for
_RUNS = ["ClusterId", "ProcId", "Iwd", "Err", "JobStatus", "EnteredCurrentStatus"]
_RUNS += ["JobStartDate", "JobCurrentStartDate", "NumJobStarts", "NumShadowStarts"]
_ONE_AT_A_TIME = threading.Lock()  # the schedd's turn is a process's, which its threads share


class StderrFile(NamedTuple):
    folder: str  # empty if the name is a full path
    name: str


class Writer(NamedTuple):
    """A job that has run. Its times are in whole seconds."""

    job: JobId
    runs: int
    first_start: float
    last_start: float
    last_end: float


def files_of(schedd: Schedd, jobs: Collection[JobId], since: float) -> dict[JobId, StderrFile]:
    """One query, and one reading of the history if some jobs have left the queue."""
    with _ONE_AT_A_TIME:
        ads = {_id(ad): ad for ad in schedd.query(history.these(jobs), _RUNS)}
        with suppress(CondorError):  # a site may keep no history
            ads |= history.find(schedd.environment, set(jobs) - ads.keys(), since, _RUNS)
    return {job: _file(ad) for job, ad in ads.items()}


def writers(
    schedd: Schedd, files: Collection[StderrFile], since: float
) -> dict[StderrFile, list[Writer]]:
    """The jobs that use these files and have run lately. One query, and the history's end."""
    found: dict[StderrFile, list[Writer]] = {each: [] for each in files}
    if not files:
        return found
    oldest = int(since) - HISTORY_SECONDS
    is_active = any_of([f"JobStatus == {status}" for status in ACTIVE])
    lately = f"JobCurrentStartDate > 0 && ({is_active} || EnteredCurrentStatus >= {oldest})"
    constraint = f"{lately} && {any_of([_uses(each) for each in files])}"
    command = ["condor_history", "-since", f"CompletionDate > 0 && CompletionDate < {oldest}"]
    with _ONE_AT_A_TIME:
        ads = schedd.query(constraint, _RUNS)
        with suppress(CondorError):
            ads += tools.ads(schedd.environment, command, constraint, _RUNS)
    for job, ad in {_id(ad): ad for ad in ads}.items():
        runs = max(ad.get("NumJobStarts", 0), ad.get("NumShadowStarts", 0))
        start = ad["JobCurrentStartDate"]
        end = inf if ad["JobStatus"] in ACTIVE else ad["EnteredCurrentStatus"]
        writer = Writer(job, runs, ad.get("JobStartDate") or start, start, end)
        found.setdefault(_file(ad), []).append(writer)
    return found


def _id(ad: tools.Ad) -> JobId:
    return ad["ClusterId"], ad["ProcId"]


def _file(ad: tools.Ad) -> StderrFile:
    name = str(ad.get("Err") or "/dev/null")
    return StderrFile("" if name.startswith("/") else str(ad.get("Iwd", "")), name)


def _uses(file: StderrFile) -> str:
    in_folder = f" && Iwd =?= {literal(file.folder)}" if file.folder else ""
    return f"(Err =?= {literal(file.name)}{in_folder})"
