"""Checks of the service's processes, its spool and the DAGs that it follows."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from dagwarden.condor.log.legibility import Fact
from dagwarden.config import Choice
from dagwarden.daemon import children, control
from dagwarden.dag.guard import programs
from dagwarden.doctor.finding import Finding, Grade, fail, of_error, ok, warn
from dagwarden.protect.preflight import check_hooks_and_notify
from dagwarden.state.home import Home
from dagwarden.state.service_plan import ServicePlan
from dagwarden.status import notes, units
from dagwarden.status.answers import answers
from dagwarden.status.service import ServiceStatus
from dagwarden.status.snapshot import Snapshot

PARTS = ("counter", "pusher", "monitor", "beat", "notifier")
LATE_SECONDS = 30.0  # for a record to wait in the inbox
STALE_SPOOL_SECONDS = 900.0  # by then even a record of an unknown DAG is set aside
LEAST_FREE_BYTES = 100 * 2**20


def check_settings(choice: Choice, plan: ServicePlan, snapshot: Snapshot) -> Iterator[Finding]:
    check_hooks_and_notify(plan.home, choice)
    yield from (ok(f"{path} is valid.") for path in choice.files)
    if not choice.files:
        yield ok(f"The defaults apply; there is no {plan.home.settings}.")
    yield from (of_error(warning, Grade.WARN) for warning in choice.warnings)
    if snapshot.service.running and (names := control.differences(plan.settings, choice.settings)):
        problem = f"The running service was started with another {', '.join(names)}."
        yield warn(problem, "Run `dagwarden down` and `dagwarden up`.")


def check_python() -> Iterator[Finding]:
    yield ok(f"DAGMan can start {programs.python()}.")


def check_processes(plan: ServicePlan, snapshot: Snapshot) -> Iterator[Finding]:
    if not snapshot.service.running:
        if running := len(snapshot.dags):
            problem = (
                f"It is not running, which leaves {units.counted(running, 'DAG')} unprotected."
            )
            yield fail(problem, "Run: dagwarden up")
        elif snapshot.service.away:
            yield ok("It is away, since no work needs it. Your next submit starts it.")
        else:
            yield warn("It is not running, so `watch --all` finds nothing.", "Run: dagwarden up")
        return
    restart = f"See the logs in {plan.home.logs}; then run `dagwarden down` and `dagwarden up`."
    if faults := _faulty_parts(plan.home):
        yield fail(f"Not working: {', '.join(faults)}.", restart)
    else:
        page = f"The page is at {snapshot.url}." if snapshot.url else "The page is off."
        yield ok(f"Its workers and beat are running. {page}")
    if not snapshot.service.redis_error:
        yield from _work(snapshot.service, restart)


def check_spool(plan: ServicePlan, snapshot: Snapshot) -> Iterator[Finding]:
    spool = plan.home.spool
    folder = next(each for each in (spool, *spool.parents) if os.path.lexists(each))
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
            trial.write(b"trial")
    except OSError as error:
        problem = f"Cannot write in {folder} ({error.strerror})."
        yield fail(problem, "Mend its permissions or free space, or set DAGWARDEN_HOME elsewhere.")
        return
    yield ok(
        f"{spool} can be written, and holds {units.counted(snapshot.service.spooled, 'record')}."
    )
    if (free := shutil.disk_usage(folder).free) < LEAST_FREE_BYTES:
        yield warn(f"Its disk has only {free >> 20} MiB free.", "Free some space.")
    if snapshot.service.running and (age := _oldest_age(spool)) > STALE_SPOOL_SECONDS:
        problem = f"A record has waited there for {units.span(age)}."
        yield warn(problem, f"See {plan.home.logs / 'monitor.log'}.")
    for note in notes.of_service(snapshot.service):
        yield warn(note, f"See {spool / 'rejected'} and the logs in {plan.home.logs}.")


def check_dags(snapshot: Snapshot) -> Iterator[Finding]:
    for dag in snapshot.dags:
        is_misread = set(dag.missing_from_log) - {Fact.KIND}
        grade = fail if dag.push_error or dag.read_error or is_misread else warn
        troubles = (
            i.summary for a in answers(dag) for i in a.items if i.tone in ("ours", "trouble")
        )
        if said := " ".join([*notes.of_workflow(dag), *troubles]):
            yield grade(
                f"DAG {dag.run.cluster}: {said}", f"See: dagwarden events {dag.run.cluster}"
            )


def _faulty_parts(home: Home) -> list[str]:
    pids = children.recorded(home)
    names = dict.fromkeys([*PARTS, *["exporter"] * home.url.exists(), *pids])
    states = {name: _fault(pids.get(name)) for name in names}
    return [f"{name} ({fault})" for name, fault in states.items() if fault]


def _fault(pid: int | None) -> str | None:
    if pid is None or not children.is_alive(pid):
        return "dead"
    with suppress(psutil.NoSuchProcess):
        return "frozen" if psutil.Process(pid).status() == psutil.STATUS_STOPPED else None
    return "dead"


def _work(service: ServiceStatus, restart: str) -> Iterator[Finding]:
    if not service.following:
        yield fail("The DAGs' logs are not being read.", restart)
    if service.beat_age is None:
        yield fail("The beat task has never run, so no decision reaches the schedd.", restart)
    else:
        said = f"The beat task last ran {units.span(service.beat_age)} ago."
        yield ok(said) if service.is_beating else fail(said, restart)
    if service.longest_wait > LATE_SECONDS:
        backlog = units.counted(service.backlog, "record")
        problem = f"Counting is {units.span(service.longest_wait)} behind, with {backlog} to go."
        yield fail(problem, f"If the workers are only busy, raise `workers`. {restart}")
    else:
        yield ok("Counting keeps up.")


def _oldest_age(spool: Path) -> float:
    oldest = now = time.time()
    for path in spool.glob("*.json"):
        with suppress(OSError):
            oldest = min(oldest, path.stat().st_mtime)
    return now - oldest
