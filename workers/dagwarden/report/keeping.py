"""An ended DAG's account outlasts Redis and its log, and its text outlasts `keep_days`."""

from __future__ import annotations

import glob
import os
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from dagwarden.errors import StoreError
from dagwarden.files import replace_file
from dagwarden.report.account import Account, from_json, to_json
from dagwarden.report.accounting import draw_up
from dagwarden.report.text import text
from dagwarden.state.registration import Registration
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan
from dagwarden.status.reporter import Reporter

NAME = "{file}.dagwarden-report-{cluster}.txt"  # each run has its own
LONGEST_STEM = 200  # bytes, which leaves room in a file's name for the rest


def leave(plan: ServicePlan, registration: Registration) -> Path | None:
    """Once the DAG has ended and is settled. It reads all its logs, so it may take seconds."""
    reporter = Reporter(plan)
    account = account_of(reporter, registration)
    if account.decisions is None:
        raise StoreError("Redis is down, so the report must wait.", "Run: dagwarden doctor")
    replace_file(_kept(reporter.registry, registration), to_json(account))
    # `watch --all` would strew them beside programs, and a submit file may be a pipe.
    if registration.plain and not (registration.guard and registration.dag.is_file()):
        return None
    return _write_beside(registration, text(account).encode())


def account_of(reporter: Reporter, registration: Registration) -> Account:
    """The one that was kept, unless the DAG has run again since."""
    with suppress(OSError, ValueError):
        kept = from_json(_kept(reporter.registry, registration).read_bytes())
        if kept.ended and (kept.id, kept.ended) == (registration.cluster, registration.ended):
            return kept
    return draw_up(reporter, registration)


def left_by(dag: str) -> Path | None:
    """The newest text beside a DAG's file, or a cluster's in the working folder."""
    patterns = [NAME.format(file=glob.escape(_stem(Path(dag))), cluster="[0-9]*")]
    patterns += [NAME.format(file="*", cluster=dag)] if dag.isdigit() else []
    found = [Path(name) for pattern in patterns for name in glob.glob(pattern)]
    return max(filter(Path.is_file, found), key=os.path.getmtime, default=None)


def _write_beside(registration: Registration, content: bytes) -> Path:
    """Over nothing: on a shared file system, another access point may have had the same id."""
    numbers = chain([""], map("-{}".format, count(2)))
    names = (f"{registration.cluster}{number}" for number in numbers)
    paths = (Path(NAME.format(file=_stem(registration.dag), cluster=name)) for name in names)
    path = next(each for each in paths if not os.path.lexists(each) or _holds(each, content))
    replace_file(path, content)
    return path


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _stem(dag: Path) -> str:
    return str(dag.parent / os.fsdecode(os.fsencode(dag.name)[:LONGEST_STEM]))


def _kept(registry: Registry, registration: Registration) -> Path:
    return registry.folder_of(registration.key) / "report.json"
