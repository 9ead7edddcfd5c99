"""The guard folder: what lies where, and the manifest that a starting DAGMan reads."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dagwarden.files import replace_file

FORMAT = 1
SUFFIX = ".dagwarden"
MANIFEST = "guard.json"
LAUNCHER = "condor_dagman"  # condor_q tells a DAG by the name of its program
LIBRARY = "lib"
USE_DAG_DIR_TOOLS = "lib/usedagdir"
ROOT, SUBDAGS = "root", "subdags"
NODES_LOG = "nodes.log"


@dataclass(frozen=True)
class Manifest:
    key: str
    folder: str
    pool_attribute: str
    host_attribute: str
    max_refunds: int
    observe: bool
    spool: str
    endpoint: str
    revive: str
    python: str
    dagman: str
    use_dag_dir: bool
    format: int = FORMAT

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / MANIFEST).read_bytes()))

    def save(self) -> None:
        text = json.dumps(dataclasses.asdict(self), indent=1)
        replace_file(Path(self.folder) / MANIFEST, text + "\n")

    def scope(self, name: str) -> Scope:
        return Scope.of(Path(self.folder), name)


@dataclass(frozen=True)
class Scope:
    """The files of one DAGMan: the root's, named "", or a sub-DAG's."""

    name: str
    folder: Path

    @classmethod
    def of(cls, guard_folder: Path, name: str) -> Self:
        return cls(name, guard_folder / SUBDAGS / name if name else guard_folder / ROOT)

    @property
    def copies(self) -> Path:
        """The primary DAG's copy, and the files that DAGMan names after it."""
        return self.folder / "copy"

    @property
    def parts(self) -> Path:
        """The copies of the other DAG files, and the inline submit descriptions."""
        return self.folder / "parts"

    @property
    def ledgers(self) -> Path:
        return self.folder / "ledgers"

    @property
    def saves(self) -> Path:
        return self.folder / "saves"

    @property
    def budgets(self) -> Path:
        return self.folder / "budgets"

    @property
    def services(self) -> Path:
        """The names of the nodes that run until the DAG ends, one on each line."""
        return self.folder / "services"

    @property
    def progress(self) -> Path:
        """Our copy of the rescue or save file that DAGMan starts from."""
        return self.folder / "progress"

    @property
    def config(self) -> Path:
        return self.folder / "dagman.config"

    @property
    def job_rules(self) -> Path:
        return self.folder / "job.sub"

    @property
    def post(self) -> Path:
        return self.folder / "post.py"

    @property
    def submit(self) -> Path:
        return self.folder / "submit.py"

    @property
    def condor_submit(self) -> Path:
        return self.folder / "condor_submit"

    @property
    def subdag_launcher(self) -> Path:
        return self.folder / LAUNCHER

    @property
    def nodes_log(self) -> Path:
        return self.folder / NODES_LOG

    @property
    def started(self) -> Path:
        """Exists while a guarded run has begun and not ended, so that it may be recovered."""
        return self.folder / "started"

    def create(self) -> None:
        for folder in (self.copies, self.parts, self.ledgers, self.saves):
            folder.mkdir(parents=True, exist_ok=True)

    def name_for_subdag(self, node: str) -> str:
        mark = hashlib.sha256(os.fsencode(self.name + node)).hexdigest()[:10]
        return f"{re.sub(r'[^A-Za-z0-9_]', '_', node)[:40]}-{mark}+"


def point_link(link: Path, target: Path) -> None:
    draft = link.with_name(f".{link.name}.{os.getpid()}")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(link)
