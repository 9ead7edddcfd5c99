"""The workflows that a service knows. They are on disk, so that losing Redis loses none of them.

dags/KEY.json is the registration. dags/KEY/ has the rest: record.json with the decisions and final
counts, policy.json while it runs, and its last push, overrides, refunds, stderr and notices.
"""

from __future__ import annotations

import dataclasses
import os
import shutil
from pathlib import Path
from typing import Any

from dagwarden.errors import DagError
from dagwarden.state import migrations
from dagwarden.state.home import Home
from dagwarden.state.registration import Phase, Registration
from dagwarden.state.stored import Stored

UNCONFIRMED = "unconfirmed"  # in the folder of one that may have ended while nobody looked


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
        named = named or [each for each in self.all() if each.has_cluster(dag.removesuffix(".0"))]
        if not named:
            raise DagError(
                "dagwarden knows no such DAG or cluster.",
                "Give a file or cluster id that `dagwarden status` lists.",
                dag,
            )
        return max(reversed(named), key=lambda each: each.phase is Phase.RUNNING)

    def save(self, registration: Registration) -> None:
        self.folder_of(registration.key).mkdir(exist_ok=True)
        settings = dataclasses.replace(registration.settings, redis_url=None)  # it may be a secret
        self._file(f"{registration.key}.json").save(
            dataclasses.replace(registration, settings=settings)
        )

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

    def _file(self, name: str) -> Stored[Registration]:
        remedy = "Its workflow is not followed."
        return Stored(self._folder / name, Registration, remedy, (migrations.registration_2,))

    def _load(self, entry: os.DirEntry[str]) -> tuple[object, Registration | None]:
        try:
            stamp = entry.inode(), entry.stat().st_mtime_ns, entry.stat().st_size
        except OSError:
            return None, None
        known = self._read.get(entry.name)
        return (
            known
            if known and known[0] == stamp
            else (stamp, self._file(entry.name).load_if_sound())
        )
