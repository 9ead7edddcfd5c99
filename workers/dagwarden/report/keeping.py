"""An ended workflow's account outlasts Redis and its log, and its text outlasts `keep_days`."""

from __future__ import annotations

import glob
import os
import time
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from dagwarden.condor import dagman_end
from dagwarden.errors import DagError, StoreError
from dagwarden.files import replace_file
from dagwarden.report.account import FILE, Account
from dagwarden.report.accounting import draw_up
from dagwarden.report.logged import Logged
from dagwarden.report.text import text
from dagwarden.state import quotes, stderr_samples
from dagwarden.state.registration import Registration
from dagwarden.state.stored import Stored
from dagwarden.status.snapshot import StatusReader
from dagwarden.status.units import plain

NAME = "{file}.dagwarden-report-{cluster}.txt"  # each run has its own
LONGEST_STEM = 200  # bytes, which leaves room in a file's name for the rest


def leave(reader: StatusReader, run: Registration) -> Path | None:
    """Once it has ended and is settled. This reads all its logs, so it may take seconds."""
    account = _account_of(reader, run)
    if account.decisions is None:
        raise StoreError("Redis is down, so the report must wait.", "Run: dagwarden doctor")
    _kept(reader, run).save(account)
    # `watch --all` would strew them beside programs, and a submit file may be a pipe.
    if run.plain and (run.watched or not run.dag.is_file()):
        return None
    return _write_beside(run, text(account).encode())


def find(reader: StatusReader, dag: str) -> Account | Path:
    """By a file or a cluster id. Of a run that is forgotten, only the text's file is left."""
    try:
        if (run := reader.registry.find(dag)).cluster is None:
            remedy = "For an earlier run, give its cluster id."
            raise DagError("It is prepared, and has not been submitted.", remedy, plain(dag))
    except DagError:
        if left := left_by(dag):
            return left
        raise
    return _account_of(reader, run)


def left_by(dag: str) -> Path | None:
    """The newest text beside a DAG's file, or a cluster's in the working folder."""
    patterns = [NAME.format(file=glob.escape(_stem(Path(dag))), cluster="[0-9]*")]
    patterns += [NAME.format(file="*", cluster=dag)] if dag.isdigit() else []
    found = [Path(name) for pattern in patterns for name in glob.glob(pattern)]
    return max(filter(Path.is_file, found), key=os.path.getmtime, default=None)


def _account_of(reader: StatusReader, run: Registration) -> Account:
    """The one that was kept, unless the DAG has run again since."""
    kept = _kept(reader, run).load_if_sound()
    if kept and kept.ended and (kept.id, kept.ended) == (run.cluster, run.ended):
        return kept
    if not run.ended and (end := dagman_end.end_of(run.dag, run.cluster)):  # with the service down
        removed = end.status == dagman_end.REMOVED
        run = replace(run, ended=end.time, exit_code=end.exit_code, removed=removed)
    dag = reader.status_of(run, history=True)
    folder = reader.registry.folder_of(run.key)
    private = stderr_samples.load(folder), quotes.load(folder)
    return draw_up(dag, Logged(run, time), *private, reader.plan.home.host)


def _kept(reader: StatusReader, run: Registration) -> Stored[Account]:
    return Stored(reader.registry.folder_of(run.key) / FILE, Account)


def _write_beside(run: Registration, content: bytes) -> Path:
    """Over nothing: on a shared file system, another access point may have had the same id."""
    names = chain([run.cluster], (f"{run.cluster}-{number}" for number in count(2)))
    paths = (Path(NAME.format(file=_stem(run.dag), cluster=name)) for name in names)
    path = next(each for each in paths if not os.path.lexists(each) or _holds(each, content))
    replace_file(path, content)
    return path


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _stem(dag: Path) -> str:
    return str(dag.parent / os.fsdecode(os.fsencode(dag.name)[:LONGEST_STEM]))
