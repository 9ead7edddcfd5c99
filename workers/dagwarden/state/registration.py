"""One run of a workflow, as a way in hands it to the service."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from dagwarden.condor.log import own_log, tail
from dagwarden.condor.log.attempts import Tracker, Where
from dagwarden.condor.log.events import Event
from dagwarden.config import Settings
from dagwarden.dag.layout import key_of, node_logs
from dagwarden.job.any_tool import of_run
from dagwarden.job.expressions import Naming, of_dag
from dagwarden.job.second_opinion import RELEASED_HOLDS
from dagwarden.job.terms import SiteRules, Terms
from dagwarden.patience import patiently
from dagwarden.state.process import Process


class WorkflowKind(StrEnum):
    GUARDED_DAG = "guarded DAG"
    WATCHED_DAG = "watched DAG"
    GUARDED_JOBS = "guarded jobs"
    WATCHED_JOBS = "watched jobs"
    GATHERED_JOBS = "gathered jobs"  # one program's one-job clusters, under `watch --all`
    COMMAND = "command"  # all that one `dagwarden run` submits


class Phase(StrEnum):
    PREPARED = "prepared"
    RUNNING = "running"
    ENDED = "ended"


class Coverage(StrEnum):
    """Which jobs the logs tell of. A watched cluster may have come with none that we can read."""

    WHOLE = "whole"
    LATE = "late"  # those that had not started when we gave them a log
    NONE = "none"


@dataclass(frozen=True, kw_only=True)
class Registration:
    key: str  # random, so that no two access points or users ever share one
    dag: Path  # of a plain cluster, its submit file; or its program, if it is only watched
    kind: WorkflowKind
    size: int = 0  # a plain cluster's jobs, with those that have yet to materialize
    success_code: int = 0  # a watched cluster's success_exit_code
    guard: Path | None = None  # the guard folder, unless it is only watched
    copy: Path | None = None  # the guarded copy
    log: Path | None = None  # a watched DAG's nodes log, or a watched cluster's log
    final_codes: tuple[int, ...] = ()  # a watched DAG's UNLESS-EXIT and ABORT-DAG-ON results
    settings: Settings
    site: SiteRules = dataclasses.field(default_factory=SiteRules)
    environment: Mapping[str, str]  # what leads HTCondor's tools to this DAG's schedd
    created: float
    program: str | None = None  # whose jobs are gathered
    command: Process | None = None  # that `run` has become
    cluster: int | None = None  # of several, the first
    ended: float | None = None
    exit_code: int | None = None  # of a plain cluster, 0 if every job succeeded, or else 1
    removed: bool = False  # by condor_rm

    @property
    def plain(self) -> bool:
        """Jobs with no DAGMan."""
        return self.kind not in (WorkflowKind.GUARDED_DAG, WorkflowKind.WATCHED_DAG)

    @property
    def watched(self) -> bool:
        """Its jobs were submitted without us."""
        return self.kind in (
            WorkflowKind.WATCHED_DAG,
            WorkflowKind.WATCHED_JOBS,
            WorkflowKind.GATHERED_JOBS,
        )

    @property
    def is_a_tools(self) -> bool:
        """Its jobs are those with its mark, in any cluster."""
        return self.kind in (WorkflowKind.COMMAND, WorkflowKind.GATHERED_JOBS)

    @property
    def is_attached(self) -> bool:
        """Its jobs get our attributes in the queue, and not at their submission."""
        return self.watched or self.is_a_tools

    @property
    def may_submit_more(self) -> bool:
        return bool(self.command and self.command.exists)

    @property
    def phase(self) -> Phase:
        if self.cluster is None:
            return Phase.PREPARED
        return Phase.RUNNING if self.ended is None else Phase.ENDED

    @property
    def pool_attribute(self) -> str:
        return self.settings.pool_attribute or self.settings.host_attribute

    @property
    def naming(self) -> Naming:
        return Naming(self.pool_attribute, self.settings.host_attribute)

    @property
    def terms(self) -> Terms:
        given: dict[str, Any] = {"pool_attribute": self.pool_attribute, "site": self.site}
        if self.is_a_tools:
            given["job_fault_hold_codes"] = RELEASED_HOLDS  # many tools take a hold for the end
        names = (each.name for each in dataclasses.fields(Terms) if each.name not in given)
        return Terms(**given, **{name: getattr(self.settings, name) for name in names})

    @property
    def gives_second_opinions(self) -> bool:
        return self.terms.allows_reruns and not self.settings.observe

    @property
    def may_have_spare_tries(self) -> bool:
        settings, is_guarded_dag = self.settings, self.kind is WorkflowKind.GUARDED_DAG
        return bool(is_guarded_dag and settings.post_shim and settings.max_refunds)

    @property
    def coverage(self) -> Coverage:
        if self.kind is not WorkflowKind.WATCHED_JOBS:
            return Coverage.WHOLE
        if self.log is None:
            return Coverage.NONE
        return Coverage.LATE if self.log.name == own_log.NAME else Coverage.WHOLE

    @property
    def jobs(self) -> str:
        """A constraint for a plain cluster's jobs, or for those that a DAG's own DAGMan submits."""
        if not self.plain:
            return f"DAGManJobId == {self.cluster}"
        if self.is_a_tools:
            return of_run(self.key)
        return f"(ClusterId == {self.cluster} || {of_dag(self.key)})"

    def own_guard(self) -> Path | None:
        """None once a later run of the DAG has taken over its guard folder and its logs."""
        return self.guard if self.guard and key_of(self.guard) == self.key else None

    def in_guard(self, purpose: str, change: Callable[[Path], object]) -> None:
        """Change the guard folder, if it is still this run's own and its file system allows."""

        def make() -> None:
            if guard := self.own_guard():
                change(guard)

        with suppress(OSError):
            patiently((self.key, purpose), make)

    def is_run_of(self, path: str) -> bool:
        """By a real path. One whose file system hangs is known by the name that it was given."""
        files = [str(each) for each in (self.dag, self.copy) if each]
        with suppress(OSError):
            files += patiently((self.key, "names"), lambda: [os.path.realpath(f) for f in files])
        return path in files

    def logs(self) -> list[tuple[str, Path]]:
        """Each with its scope, which is empty for the root DAG."""
        if guard := self.own_guard():
            return node_logs(guard)
        return [("", self.log)] if self.log else []

    def has_cluster(self, cluster: int) -> bool:
        is_one_of_many = (
            self.plain
            and self.kind is not WorkflowKind.WATCHED_JOBS
            and 0 < (self.cluster or 0) < cluster
        )
        return is_one_of_many and any(own_log.has_cluster(log, cluster) for _, log in self.logs())

    def first_cluster(self) -> int | None:
        """Of a guarded plain cluster, by its log, which the schedd writes as it takes the jobs."""
        for _, path in self.logs():
            if path.exists() and (events := tail.read(path, tail.Cursor(), self.created).events):
                return events[0].cluster
        return None

    def tracker(
        self, locate: Callable[[str, Event | None], Where], stored: Mapping[str, str] | None = None
    ) -> Tracker:
        """One that takes this run's jobs from its logs, and no others."""
        return Tracker(
            self.settings,
            locate,
            stored,
            traits=self.settings.trait_attributes,
            key="" if self.watched else self.key,
            after_cluster=0 if self.plain else self.cluster or 0,
            only_cluster=self.cluster if self.kind is WorkflowKind.WATCHED_JOBS else None,
            has_nodes=not self.plain,
            success_code=self.success_code,
            keep_exits=bool(self.settings.hooks),
        )
