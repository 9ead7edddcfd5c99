"""Takes an override to the runs that it is for: those that run now, and those to come."""

from __future__ import annotations

import difflib
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path

from dagwarden.condor import dagman, tools
from dagwarden.condor.collector import Collector
from dagwarden.condor.schedd import Schedd
from dagwarden.config import Settings, load_settings
from dagwarden.errors import CondorError, DagError, ServiceError, UsageError
from dagwarden.job.expressions import Naming, list_of
from dagwarden.model import Action, Override, Place
from dagwarden.protect.first_template import refresh_first_template
from dagwarden.protect.telling import say
from dagwarden.state.home import Home
from dagwarden.state.registration import Phase, Registration
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan, supervisor_pid
from dagwarden.state.standing_overrides import StandingOverrides
from dagwarden.store import readings, records
from dagwarden.store.connection import Client, RedisError, connect, explain
from dagwarden.store.inbox import Inbox

WAIT_SECONDS = 30.0


def give(
    action: Action,
    dag: str | None,
    place: Place,
    seconds: float | None = None,
    vacate: bool = False,
) -> Place:
    """Return, once each running DAG has taken the override in, the place that it was about."""
    home = Home.locate()
    file, running = _file_and_runs(home, dag)
    if running and not supervisor_pid(home):
        raise ServiceError("The service is not running.", "Run `dagwarden up` first.")
    _record("0" * 32, Override(action, place, 0.0))  # refuse a bad name before anything is kept
    settings = running[-1].settings if running else load_settings(home.settings, file)
    place, now = _meant(place, home, running, settings), time.time()
    override = Override(action, place, now, seconds and now + seconds, vacate=vacate)
    standing = StandingOverrides(home)
    if not (file and running) or standing.names(file, place, now):
        home.create()
        standing.add(file, override)
        running = _reach_new_runs(home, file, running)
    if running:
        _send(home, running, override)
    _tell_of_its_reach(override, dag, running, settings)
    return place


def _file_and_runs(home: Home, dag: str | None) -> tuple[Path | None, list[Registration]]:
    """The DAG file, which is None for all, and what runs of it now."""
    registry = Registry(home)
    if dag is None:
        return None, _in_queue(home, registry.running())
    try:
        found = registry.find(dag)
    except DagError:
        if Path(dag).is_file():
            return Path(dag), []
        raise
    return found.dag, _in_queue(home, [found])


def _reach_new_runs(home: Home, file: Path | None, known: list[Registration]) -> list[Registration]:
    """Those that were prepared or submitted before the override was kept. Returns all that run."""
    runs = [r for r in Registry(home).all() if file is None or r.is_run_of(str(file.resolve()))]
    for each in runs:
        if each.phase is Phase.PREPARED and not each.settings.observe:
            refresh_first_template(home, each)
    return known if file and known else _in_queue(home, runs)


def _in_queue(home: Home, runs: Sequence[Registration]) -> list[Registration]:
    """The service learns of an end some seconds late, and an ended run would waste the override."""
    running = [each for each in runs if each.phase is Phase.RUNNING]
    ended: set[str] = set()
    for pairs, some in groupby(running, lambda each: tuple(each.environment.items())):
        keys = {each.cluster or 0: each for each in some}
        ours = f"member(ClusterId, {list_of(keys)}) && {dagman.IS_LIVE}"
        with suppress(CondorError):
            schedd = Schedd(dict(pairs), Settings().schedd_seconds, home.schedd_turn)
            live = {ad["ClusterId"] for ad in schedd.groups(ours, ["ClusterId", "JobStatus"], 0)}
            gone = (each for cluster, each in keys.items() if cluster not in live)
            ended |= {each.key for each in gone if not _has_other_jobs(each, schedd)}
    return [each for each in running if each.key not in ended]


def _has_other_jobs(run: Registration, schedd: Schedd) -> bool:
    """Besides its first cluster, or still to come."""
    later = f"{run.jobs} && {dagman.IS_LIVE}"
    return run.may_submit_more or (run.plain and bool(schedd.query(later, ["ProcId"], 1)))


def _send(home: Home, running: Sequence[Registration], override: Override) -> None:
    sent = {each.key: _record(each.key, override) for each in running}
    with _redis(home) as client:
        for key, (record_id, text) in sent.items():
            Inbox(client).spool_and_send(home.spool, key, record_id, text)
        for key, (record_id, _) in sent.items():
            _wait_until_taken(client, Registry(home), key, record_id)


def _tell_of_its_reach(
    override: Override, dag: str | None, running: Sequence[Registration], settings: Settings
) -> None:
    notes = []
    if dag is None:
        notes.append(f"This holds for all your DAGs: {len(running)} running, and those to come.")
    elif not running:
        notes.append("This DAG is not running, so this holds from its next submit.")
    elif settings.observe:
        notes.append("This DAG is only observed, so its jobs are not changed.")
    globs = [each for each in settings.exclude if fnmatchcase(override.place.pool, each)]
    if globs and override.action is not Action.EXCLUDE:
        notes.append(f'It still gets no job from a DAG submitted with exclude "{globs[0]}".')
    for note in notes:
        say(note)


@contextmanager
def _redis(home: Home) -> Iterator[Client]:
    url = ServicePlan.load(home).redis_url
    try:
        yield connect(url)
    except RedisError as error:
        raise explain(error, url) from None


def _record(key: str, override: Override) -> tuple[str, str]:
    """Its id and its text."""
    record_id = f"override-{uuid.uuid4().hex}"
    try:
        return record_id, records.checked(records.from_override(key, record_id, override))
    except records.Rejected as reason:
        raise UsageError(f"No pool can have this name ({reason}).", "Check it.") from None


def _meant(place: Place, home: Home, running: Sequence[Registration], settings: Settings) -> Place:
    """A host's name serves in place of its pool's. An unknown name may be one still to come."""
    decided: list[Place] = []
    pools: set[str] = set()
    for run in running:
        with _redis(home) as client:
            reading = readings.read_dag(client, run.key, history=False)
        decided += [*(r.place for r in reading.desired.restrictions), *reading.desired.trusted]
        pools |= {*reading.tallies, *(each.pool for each in decided)} - {records.UNKNOWN_POOL}
    if place.pool in pools:
        return place
    if traits := [each for each in decided if each.trait and str(each) == place.pool]:
        return traits[0]
    try:
        collector = Collector(running[-1].environment if running else tools.condor_environment())
        pool_attribute = settings.pool_attribute or collector.pick_pool_attribute()
        live = collector.places_named(place.pool, Naming(pool_attribute, settings.host_attribute))
    except CondorError:
        live = set()
    if any(each.pool == place.pool for each in live):
        return place
    hosts = {each for each in (*decided, *live) if each.host == place.pool and place.host is None}
    if len(hosts) > 1:
        pool_names = ", ".join(sorted(each.pool for each in hosts))
        problem = f"{place.pool} is a host in several pools: {pool_names}."
        raise DagError(problem, f"Name the pool, and add --host {place.pool}.")
    if not hosts:
        near = difflib.get_close_matches(place.pool, pools, n=1)
        hint = f" Did you mean {near[0]}?" if near else ""
        say(f"No job has run on {place.pool}, and no machine is in it now.{hint}")
    return next(iter(hosts), place)


def _wait_until_taken(client: Client, registry: Registry, key: str, record_id: str) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while record_id not in readings.read_dag(client, key, history=False).desired.overrides:
        if all(each.key != key for each in registry.running()):
            return
        if time.monotonic() > deadline:
            problem = "Your override is kept, but the service has not yet taken it in."
            raise ServiceError(problem, "Run: dagwarden doctor")
        time.sleep(0.05)
