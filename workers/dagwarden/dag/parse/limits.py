"""How large a DAG may be, and how one that is larger is refused without first being read."""

from __future__ import annotations

import os
import re
import stat
from pathlib import Path

from dagwarden.dag.parse.syntax import Refusal

MAX_NODES = 4_000_000
MAX_BYTES = 2**31  # of all files together, each counted as often as it is read
MAX_FILES = 200_000
MAX_DEPTH = 64

_NODE = re.compile(rb"(?im)^[ \t]*(?:JOB|SUBDAG)[ \t]")
_LINK = re.compile(rb"(?im)^[ \t]*(?:INCLUDE|SPLICE[ \t]+\S+)[ \t]+(\S+)(?:[ \t]+DIR[ \t]+(\S+))?")


def load(path: Path, room: int = MAX_BYTES) -> bytes:
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode):
            raise Refusal(f"{path} is not a file.", "Name a DAG file.")
        if found.st_size > room:
            raise too_much(f"{MAX_BYTES >> 20:,} MiB of text")
        return path.read_bytes()
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def check_size(files: int, nodes: int) -> None:
    if files > MAX_FILES:
        raise too_much(f"{MAX_FILES:,} included and spliced files")
    if nodes > MAX_NODES:
        raise too_much(f"{MAX_NODES:,} nodes")


def too_much(limit: str) -> Refusal:
    return Refusal(
        f"The DAG has more than {limit}, which is dagwarden's limit.",
        "Split it with SUBDAG EXTERNAL.",
    )


class SizeEstimate:
    """A few files that splice each other twice can stand for billions of nodes. This reads each
    once, and may count low, since it skips whatever the reader will find fault with."""

    def __init__(self, use_dag_dir: bool) -> None:
        self._use_dag_dir = use_dag_dir
        self._counted: dict[tuple[str, str], tuple[int, int]] = {}

    def count(self, path: Path, folder: Path, depth: int = 1) -> tuple[int, int]:
        """The files read and the nodes made by reading `path`, with `folder` as the current one."""
        folder = path.parent if self._use_dag_dir else folder
        reading = os.path.realpath(path), os.path.realpath(folder)
        if reading not in self._counted:
            self._counted[reading] = 0, 0  # for a cycle
            text = self._text(path) if depth <= MAX_DEPTH else b""
            files, nodes = 1, sum(1 for _ in _NODE.finditer(text))
            for link in _LINK.findall(text):
                name, step = (os.fsdecode(word.strip(b"\"'")) for word in link)
                more = self.count(folder / step / name, folder / step, depth + 1)
                files, nodes = files + more[0], nodes + more[1]
            self._counted[reading] = files, nodes
        return self._counted[reading]

    def _text(self, path: Path) -> bytes:
        try:
            return load(path).replace(b"\0", b"")
        except Refusal:
            return b""
