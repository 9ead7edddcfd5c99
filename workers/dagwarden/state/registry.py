"""The DAGs that a service knows. They are on disk, so that losing Redis loses none of them."""

from __future__ import annotations

import dataclasses
import json
import logging
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

import msgspec

from dagwarden.condor.log import own_log, tail
from dagwarden.condor.log.attempts import Tracker, Where
from dagwarden.condor.log.events import Event
from dagwarden.config import Settings
from dagwarden.dag.layout import key_of, node_logs
from dagwarden.errors import DagError
from dagwarden.files import replace_file
from dagwarden.job.expressions import Naming, of_dag
from dagwarden.job.terms import SiteRules, Terms
from dagwarden.patience import patiently
from dagwarden.state.home import Home

UNCONFIRMED = "unconfirmed"  # in the folder of one that may have ended while nobody looked
log = logging.getLogger(__name__)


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
    plain: bool = False  # a cluster of jobs, with no DAGMan
    size: int = 0  # a plain cluster's jobs, with those that have yet to materialize
    success_code: int = 0  # a watched cluster's success_exit_code
    guard: Path | None = None  # the guard folder; None for a DAG that is only watched
    copy: Path | None = None  # the guarded copy
    log: Path | None = None  # a watched DAG's nodes log, or a watched cluster's log
    final_codes: tuple[int, ...] = ()  # a watched DAG's UNLESS-EXIT and ABORT-DAG-ON results
    settings: Settings
    site: SiteRules = dataclasses.field(default_factory=SiteRules)
    environment: Mapping[str, str]  # what leads HTCondor's tools to this DAG's schedd
    created: float
    cluster: int | None = None
    ended: float | None = None
    exit_code: int | None = None  # of a plain cluster, 0 if every job succeeded, or else 1
    removed: bool = False  # by condor_rm
    format: Literal[1] = 1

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
        names = (each.name for each in dataclasses.fields(Terms) if each.name not in given)
        return Terms(**given, **{name: getattr(self.settings, name) for name in names})

    @property
    def gives_second_opinions(self) -> bool:
        return self.terms.allows_reruns and not self.settings.observe

    @property
    def may_have_spare_tries(self) -> bool:
        settings, is_guarded_dag = self.settings, self.guard and not self.plain
        return bool(is_guarded_dag and settings.post_shim and settings.max_refunds)

    @property
    def coverage(self) -> Coverage:
        if self.guard or not self.plain:
            return Coverage.WHOLE
        if self.log is None:
            return Coverage.NONE
        return Coverage.LATE if self.log.name == own_log.NAME else Coverage.WHOLE

    @property
    def jobs(self) -> str:
        """A constraint for a plain cluster's jobs, or for those that a DAG's own DAGMan submits."""
        if not self.plain:
            return f"DAGManJobId == {self.cluster}"
        # An older condor_submit may make several clusters of one file.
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
            key=self.key if self.guard else "",
            after_cluster=0 if self.plain else self.cluster or 0,
            only_cluster=self.cluster if self.plain and not self.guard else None,
            has_nodes=not self.plain,
            success_code=self.success_code,
            keep_exits=bool(self.settings.hooks),
        )


class Registry:
    def __init__(self, home: Home) -> None:
        self._folder = home.dags
        self._read: dict[str, tuple[object, Registration | None]] = {}

    def all(self) -> list[Registration]:
        """Oldest first. Only files that have changed are read again."""
        try:
            entries = [entry for entry in os.scandir(self._folder) if entry.name.endswith(".json")]
        except FileNotFoundError:
            return []
        self._read = {entry.name: self._load(entry) for entry in entries}
        found = [registration for _, registration in self._read.values() if registration]
        return sorted(found, key=lambda registration: registration.created)

    def running(self) -> list[Registration]:
        return [each for each in self.all() if each.phase is Phase.RUNNING]

    def get(self, key: str) -> Registration | None:
        return next((each for each in self.all() if each.key == key), None)

    def find(self, dag: str) -> Registration:
        """The newest run that a cluster id or a DAG file names, preferring one that runs."""
        path = os.path.realpath(dag)
        named = [
            each
            for each in self.all()
            if str(each.cluster) == dag.removesuffix(".0") or each.is_run_of(path)
        ]
        if not named:
            raise DagError(
                "dagwarden knows no such DAG or cluster.",
                "Give a file or cluster id that `dagwarden status` lists.",
                dag,
            )
        return max(reversed(named), key=lambda each: each.phase is Phase.RUNNING)

    def save(self, registration: Registration) -> None:
        self.folder_of(registration.key).mkdir(exist_ok=True)
        values = dataclasses.asdict(registration)
        values["settings"]["redis_url"] = None
        # Not by msgspec, whose JSON cannot carry a path that is not UTF-8.
        text = json.dumps(values, default=str)
        replace_file(self._folder / f"{registration.key}.json", text)

    def update(self, registration: Registration, **changes: Any) -> Registration:
        changed = dataclasses.replace(registration, **changes)
        self.save(changed)
        return changed

    def remove(self, key: str) -> None:
        (self._folder / f"{key}.json").unlink(missing_ok=True)
        shutil.rmtree(self.folder_of(key), ignore_errors=True)

    def folder_of(self, key: str) -> Path:
        """For what else the service must keep of this DAG without Redis."""
        return self._folder / key

    def unconfirmed(self, key: str) -> Path:
        return self.folder_of(key) / UNCONFIRMED

    def stamp(self) -> int:
        """Changes when a registration does, though two quick changes may share a stamp."""
        return self._folder.stat().st_mtime_ns

    def _load(self, entry: os.DirEntry[str]) -> tuple[object, Registration | None]:
        stamp = None
        try:
            stamp = entry.inode(), entry.stat().st_mtime_ns, entry.stat().st_size
            if (known := self._read.get(entry.name)) and known[0] == stamp:
                return known
            values = json.loads(Path(entry.path).read_bytes())
            return stamp, msgspec.convert(values, Registration, dec_hook=lambda _, text: Path(text))
        except FileNotFoundError:
            return None, None
        except (OSError, ValueError, TypeError, RecursionError) as error:
            log.warning("%s: passing over this DAG: %s. Upgrade dagwarden.", entry.path, error)
            return stamp, None
