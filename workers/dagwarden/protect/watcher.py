"""Attaches to work that was submitted without us: a DAG, or a plain cluster."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from dagwarden.condor import dagman, tools
from dagwarden.condor.log import own_log, tail
from dagwarden.condor.schedd import Schedd
from dagwarden.condor.site_rules import read_site_rules
from dagwarden.condor.tools import Ad
from dagwarden.config import Settings, Site
from dagwarden.dag.guard import key_of
from dagwarden.dag.invocation import Invocation
from dagwarden.dag.parse.reader import Reader
from dagwarden.dag.parse.settings import DagmanSettings, find_dagman
from dagwarden.errors import CondorError, DagError
from dagwarden.files import locked
from dagwarden.job import expressions
from dagwarden.job.states import OFF_THE_POOLS
from dagwarden.job.terms import SiteRules
from dagwarden.pipeline.discover import attach
from dagwarden.protect import choosing, common
from dagwarden.protect.telling import say
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.registry import Registry

OF_A_JOB = [
    *dagman.IDENTITY,
    "ClusterId",
    "ProcId",
    "JobUniverse",
    "TotalSubmitProcs",
    "UserLog",
    "JobSuccessExitCode",
]


class NothingToDo(DagError):
    """The work is protected already, has ended, or runs on no pool."""


class Watcher:
    def __init__(self, home: Home, site: Site, flags: Mapping[str, Any]) -> None:
        home.create()
        self.home, self._flags, self._registry = home, flags, Registry(home)
        environment = tools.condor_environment()
        self.schedd = Schedd(environment, Settings().schedd_seconds, home.schedd_turn)
        self._picked: str | None = None
        self._site = site
        self._chosen: dict[Path | None, Settings] = {}  # by the work's folder

    def watch(self, name: str, start_service: Callable[[Settings], object]) -> Registration:
        """`name` is a cluster id or a DAG file. Each queued job is protected when this returns."""
        ad = self._find(name)
        cluster, files = ad["ClusterId"], dagman.files_of(ad) if self._is_dag(ad) else []
        path = files[0] if files else work_of(ad)
        with locked(self.home.submit_lock, str(cluster).encode()):
            self._refuse_if_protected(ad, name)
            kind = WorkflowKind.WATCHED_DAG if files else WorkflowKind.WATCHED_JOBS
            settings = (registration := self.register(kind, path, ad)).settings
            if not settings.observe:  # so that a lack of permission shows now
                job = f"ClusterId == {cluster} && ProcId == {ad.get('ProcId', 0)}"
                self.schedd.edit(job, {expressions.STATUS: "undefined"})
            start_service(settings)
            registration = (self._of_dag if files else self._of_cluster)(registration, ad)
            attacher = attach.Attacher(registration)
            while not settings.observe and attacher.attach(self.schedd, {}):
                pass
            self._registry.save(registration)
        common.announce_start(self.home, cluster, path)
        return registration

    def register(self, kind: WorkflowKind, path: Path, ad: Ad) -> Registration:
        new = common.register(kind, path, self._settings(path), self._site_rules)
        return dataclasses.replace(new, cluster=ad["ClusterId"], created=float(ad["QDate"]))

    @cached_property
    def _site_rules(self) -> SiteRules:
        return read_site_rules(self.schedd.environment)

    @cached_property
    def _dags(self) -> dict[int, Ad]:
        return {ad["ClusterId"]: ad for ad in dagman.running(self.schedd) if dagman.files_of(ad)}

    def _is_dag(self, ad: Ad) -> bool:
        return ad["ClusterId"] in self._dags

    def _find(self, name: str) -> Ad:
        number, path = name.removesuffix(".0"), Path(name).resolve()
        for cluster, ad in self._dags.items():
            if str(cluster) == number or path in dagman.files_of(ad):
                return ad
        remedy = "Give a DAG file or cluster id that condor_q shows."
        if not (number.isascii() and number.isdigit() and len(number) < 11):
            raise NothingToDo("No DAGMan job of yours runs this DAG.", remedy, name)
        jobs = f"ClusterId == {int(number)} && {dagman.of_this_user()} && {dagman.IS_LIVE}"
        for ad in self.schedd.query(jobs, [*OF_A_JOB, expressions.DAG], 1):
            return ad
        raise NothingToDo("You have no job of this cluster in the queue.", remedy, name)

    def _refuse_if_protected(self, ad: Ad, name: str) -> None:
        if not self._is_dag(ad):
            if parent := ad.get("DAGManJobId"):
                raise NothingToDo(f"This is a node of DAG {parent}.", "Watch that.", name)
            if ad["JobUniverse"] in OFF_THE_POOLS:
                problem = "These jobs are not matched to machines, so no pool can fail them."
                raise NothingToDo(problem, "They need no protection.", name)
        is_known = any(
            (each.cluster, each.created) == (ad["ClusterId"], ad["QDate"])
            or each.key == ad.get(expressions.DAG)
            for each in self._registry.running()
        )
        if is_known or (self._is_dag(ad) and _is_guarded(ad)):
            remedy = "See `dagwarden status`; if the service is down, run `dagwarden up`."
            work = "DAG" if self._is_dag(ad) else "cluster"
            raise NothingToDo(f"This {work} is protected already.", remedy, name)

    def settings_for(self, work: Path | None) -> Settings:
        folder = work.parent if work else None
        if folder not in self._chosen:
            self._chosen[folder] = choosing.settings_for(self.home, self._site, work, self._flags)
        return self._chosen[folder]

    def _settings(self, path: Path) -> Settings:
        settings = self.settings_for(path)
        if not settings.pool_attribute:
            self._picked = self._picked or common.with_pool_attribute(settings).pool_attribute
        return dataclasses.replace(settings, pool_attribute=settings.pool_attribute or self._picked)

    def _of_dag(self, registration: Registration, ad: Ad) -> Registration:
        jobs = self.schedd.query(registration.jobs, [own_log.PATH], 1)
        named = jobs[0].get(own_log.PATH) if jobs else None
        settings, final_codes = registration.settings, _final_codes(ad)
        return dataclasses.replace(
            registration,
            settings=dataclasses.replace(settings, max_refunds=0)
            if final_codes is None
            else settings,
            log=Path(named or f"{registration.dag}.nodes.log"),
            final_codes=final_codes or (),
        )

    def _of_cluster(self, registration: Registration, ad: Ad) -> Registration:
        log = self._log_of_all(ad)
        if log is None and not registration.settings.observe:
            log = self._registry.folder_of(registration.key) / own_log.NAME
            log.parent.mkdir()
            own_log.begin(log, f"ClusterId == {ad['ClusterId']}", self.schedd)
        size, code = ad.get("TotalSubmitProcs", 0), ad.get("JobSuccessExitCode")
        code = code if isinstance(code, int) else 0
        return dataclasses.replace(registration, size=size, success_code=code, log=log)

    def _log_of_all(self, ad: Ad) -> Path | None:
        """The user's own log, if each job of the cluster writes to it, and in text."""
        name, cluster = tools.text_of(ad, "UserLog"), f"ClusterId == {ad['ClusterId']}"
        if not name or not (log := Path(ad["Iwd"], name)).is_file():
            return None
        reading = tail.read(log, tail.Cursor(), time.time())
        others = f"{cluster} && (UserLog =!= {expressions.literal(name)})"
        if reading.is_foreign or not reading.events or self.schedd.query(others, ["ProcId"], 1):
            return None
        factories = self.schedd.factories(cluster, [attach.DIGEST])
        is_shared = all(
            attach.is_uniform(each, ("log", "UserLog", "initialdir")) for each in factories
        )
        return log if is_shared else None


def work_of(job: Ad) -> Path:
    """What status calls plain jobs. Their settings are those of this folder."""
    return Path(job["Iwd"], Path(job.get("Cmd") or "jobs").name)


def _is_guarded(ad: Ad) -> bool:
    """It runs through our wrapper, as a guarded DAG's sub-DAGs do too, or runs a guarded copy."""
    files = Path(ad.get("Cmd", "")), dagman.files_of(ad)[0]
    return any(key_of(folder) for file in files for folder in file.parents)


def _final_codes(ad: Ad) -> tuple[int, ...] | None:
    """The results that DAGMan must see as they come. Any node's count for all."""
    invocation = Invocation.of_dagman(dagman.arguments_of(ad), Path(ad["Iwd"]), "")
    try:
        dialect = DagmanSettings.find(invocation, find_dagman(invocation)).dialect
        reader = Reader(dialect, invocation.has("-usedagdir"))
        nodes = reader.read(invocation.names, invocation.cwd).nodes.values()
    except (CondorError, DagError) as error:
        say(f"No job gets a second opinion, since the DAG cannot be read. {error}")
        return None
    return tuple({code for node in nodes for code in (node.unless_exit, node.abort_on) if code})
