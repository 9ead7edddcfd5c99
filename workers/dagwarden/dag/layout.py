"""The guard folder: what lies where, and the manifest that a starting DAGMan reads.

Its files are private to the user. The service writes template.sub, retry/ and evidence.json, and
a new `prepare` replaces everything but the last.
"""

from __future__ import annotations

import dataclasses
import glob
import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from dagwarden.errors import DagError
from dagwarden.files import replace_file
from dagwarden.job.terms import Terms

FORMAT = 3
SUFFIX = ".dagwarden"
MANIFEST = "guard.json"
LAUNCHER = "condor_dagman"  # condor_q tells a DAG by the name of its program
LIBRARY = "lib"
TEMPLATE = "template.sub"
APPENDED = "append.sub"  # what `submit-jobs` gives condor_submit
USE_DAG_DIR_TOOLS = "lib/usedagdir"
ROOT, SUBDAGS = "root", "subdags"
RESTARTS = "restarts"  # by DAGMan's job id, the script that resumes it without our Python
UNGUARDED = "unguarded"  # for each DAGMan that runs the user's own files, why it does


@dataclass(frozen=True, kw_only=True)
class GuardOptions(Terms):
    key: str
    observe: bool = False
    post_shim: bool = True
    spool: str  # where the shim leaves its records
    endpoint: str  # the file that tells it how to reach Redis
    revive: str  # the program that brings the service back

    def manifest(self, folder: Path, **of_a_dag: Any) -> Manifest:
        return Manifest(**vars(self), folder=str(folder), **of_a_dag)


@dataclass(frozen=True, kw_only=True)
class Manifest(GuardOptions):
    folder: str
    python: str = ""
    dagman: str = ""
    use_dag_dir: bool = False
    format: int = FORMAT

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.from_json(json.loads((folder / MANIFEST).read_bytes()))

    def save(self) -> None:
        text = json.dumps(dataclasses.asdict(self), indent=1)
        replace_file(Path(self.folder) / MANIFEST, text + "\n")

    def scope(self, name: str) -> Scope:
        return Scope.of(Path(self.folder), name)


@dataclass(frozen=True)
class _InScope:
    """A path within a scope's folder."""

    name: str

    def __get__(self, scope: Scope, _: type) -> Path:
        return scope.folder / self.name


@dataclass(frozen=True)
class Scope:
    """The files of one DAGMan: the root's, named "", or a sub-DAG's."""

    name: str
    folder: Path

    copies = _InScope("copy")  # the primary DAG's copy, and the files that DAGMan names after it
    parts = _InScope("parts")  # the other DAG files' copies, and inline submit descriptions
    failed_pre = _InScope("failed_pre")  # the result of each PRE script that used up its retries
    saves = _InScope("saves")
    budgets = _InScope("budgets")
    services = _InScope("services")  # the nodes that run until the DAG ends, one on each line
    progress = _InScope("progress")  # our copy of the rescue or save file that DAGMan starts from
    config = _InScope("dagman.config")
    job_rules = _InScope("job.sub")
    post = _InScope("post.py")
    script_sh = _InScope("script.sh")
    filter = _InScope("filter.awk")
    condor_submit = _InScope("condor_submit")
    subdag_launcher = _InScope(LAUNCHER)
    job_launcher = _InScope(f"job/{LAUNCHER}")  # for a JOB whose program is DAGMan
    nodes_log = _InScope("nodes.log")
    started = _InScope("started")  # exists while a guarded run has begun and not ended

    @classmethod
    def of(cls, guard_folder: Path, name: str) -> Self:
        return cls(name, guard_folder / SUBDAGS / name if name else guard_folder / ROOT)

    def create(self) -> None:
        for folder in (
            self.copies,
            self.parts,
            self.failed_pre,
            self.saves,
            self.job_launcher.parent,
        ):
            folder.mkdir(parents=True, exist_ok=True)

    def name_for_subdag(self, node: str, proc: int = 0) -> str:
        """Such as "outer+inner+", as DAGMan names splices, if paths and submit files can hold that.

        One node's `queue` line may start several DAGMans.
        """
        node += f".{proc}" if proc else ""
        mark = hashlib.sha256(os.fsencode(self.name + node)).hexdigest()[:10]
        given, marked = f"{self.name}{node}+", f"{re.sub(r'[^A-Za-z0-9_]', '_', node)[:40]}-{mark}+"
        siblings = self.folder.parent if self.name else self.folder.parent / SUBDAGS
        is_begun = (siblings / marked).exists()  # by an earlier release
        is_safe = re.fullmatch(r"\w[\w.+-]{1,160}", given, re.ASCII)
        return given if is_safe and not (proc or is_begun) else marked


def guard_folder(dag: Path) -> Path:
    """This user's. It holds code that runs as them, so it is never one that another has made."""
    first, own = Path(f"{dag}{SUFFIX}"), Path(f"{dag}{SUFFIX}-{os.geteuid()}")
    owners = {each: each.lstat().st_uid for each in (own, first) if os.path.lexists(each)}
    mine = [each for each, owner in owners.items() if owner == os.geteuid()]
    if usable := mine or [each for each in (first, own) if each not in owners]:
        return usable[0]
    raise DagError("Another user owns this guard folder.", "Have it removed.", str(own))


def copies_of(dag: Path) -> list[Path]:
    """The guarded copy of each user who has made one."""
    folders = map(Path, glob.glob(glob.escape(f"{dag}{SUFFIX}") + "*/"))
    return [Scope.of(folder, "").copies / dag.name for folder in folders]


def read_manifest(folder: Path) -> dict[str, Any]:
    """Of any format. Empty if there is none."""
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def key_of(folder: Path) -> str | None:
    """Every format of the manifest keeps the key under this name."""
    key = read_manifest(folder).get("key")
    return key if isinstance(key, str) else None


def running_mark(spool: Path, key: str) -> Path:
    """Tells the service that a DAGMan has started, should it think that the DAG has ended."""
    return spool / f"{key}.running"


def node_logs(folder: Path) -> list[tuple[str, Path]]:
    """Each path is a link, which leads nowhere until that DAGMan has started."""
    names = [""]
    with suppress(OSError):
        names += sorted(os.listdir(folder / SUBDAGS))
    return [(name, Scope.of(folder, name).nodes_log) for name in names]


def service_nodes(folder: Path, scope: str) -> frozenset[str]:
    """Those of one DAGMan's nodes whose jobs run until it ends."""
    try:
        text = Scope.of(folder, scope).services.read_text("utf-8", "replace")
    except OSError:
        return frozenset()
    return frozenset(filter(None, text.split("\n")))


def unguarded_dags(folder: Path) -> list[str]:
    """A sentence on each DAGMan of this run that could not be guarded when it started."""
    sentences = []
    for path in sorted((folder / UNGUARDED).glob("[!.]*")):
        with suppress(OSError):
            sentences.append(path.read_text("utf-8", "replace"))
    return sentences


def point_link(link: Path, target: Path) -> None:
    draft = link.with_name(f".{link.name}.{os.getpid()}")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(link)
