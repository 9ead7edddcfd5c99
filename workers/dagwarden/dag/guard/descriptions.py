"""What can be told of a node's job from its submit description, as that stands now."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dagwarden.dag.layout import ROOT
from dagwarden.dag.parse.workflow import Node
from dagwarden.files import replace_file
from dagwarden.job.second_opinion import RUN_COUNTERS

DESCRIPTIONS, FORMAT = "descriptions", b"dagwarden-descriptions 1"
PIPE = ord("|")
_RUNS_ONCE = re.compile(
    rb'(?im)(^|[ \t])[ \t]*(max_retries\s*=\s*"?0+"?(?!\S)'
    rb"|(\+|MY\.)?requirements\s*=.*(%(counters)s).*"
    rb"|(\+|MY\.)?periodic_?(hold|remove)\s*=.*(%(counters)s)\s*(>\s*[01]|>=\s*[12])\b.*"
    rb"|retry_until\s*=.+|(output|output_destination|transfer_output_remaps)\s*=.*://.*)"
    % {b"counters": RUN_COUNTERS.encode()}
)
_LOCAL = re.compile(rb"(?im)^[ \t]*universe\s*=\s*(local|scheduler)\b")
_COMMENT = re.compile(rb"(?m)^[ \t]*#.*")


class Descriptions:
    """A log can be recovered only with the scripts and retries that it was written with.

    Those depend on submit files, which may come and go while the DAG runs. So a recovery goes by
    what the first start found. That is kept outside the scope, which a new submit clears.
    """

    def __init__(self, folder: Path, scope: str, *, is_recovering: bool) -> None:
        self._file = folder / DESCRIPTIONS / (scope or ROOT)
        heading, *facts = (text_at(self._file) if is_recovering else b"").split(b"\0")
        self._facts, self._is_settled = set(facts), heading == FORMAT
        self._answers: dict[object, bool] = {}

    def is_missing(self, node: Node) -> bool:
        return self._is(b"missing", node, lambda: _is_file(node) and not _exists(node))

    def is_local(self, node: Node) -> bool:
        """Whether its job runs on the access point, and so has no other place to go."""
        return self._is(b"local", node, lambda: _says(_LOCAL, node))

    def runs_once(self, node: Node) -> bool:
        """Whether a failure of its job may be final, which a POST script cannot tell."""
        by_text = self._is(b"once", node, lambda: _says(_RUNS_ONCE, node))
        return by_text or any(map(_RUNS_ONCE.search, node.variables))

    def save(self) -> None:
        self._file.parent.mkdir(exist_ok=True)
        replace_file(self._file, b"\0".join([FORMAT, *sorted(self._facts)]))

    def _is(self, what: bytes, node: Node, look: Callable[[], bool]) -> bool:
        if (key := (what, name_of(node))) not in self._answers:
            self._answers[key] = self._of_file(what, node, look) if _is_file(node) else look()
        return self._answers[key]

    def _of_file(self, what: bytes, node: Node, look: Callable[[], bool]) -> bool:
        fact = b"%s %s" % (what, submit_file_of(node))
        if not self._is_settled and look():
            self._facts.add(fact)
        return fact in self._facts


def _is_file(node: Node) -> bool:
    return not node.description and PIPE not in node.source


def _exists(node: Node) -> bool:
    return os.path.exists(submit_file_of(node))


def _says(pattern: re.Pattern[bytes], node: Node) -> bool:
    return bool(pattern.search(_COMMENT.sub(b"", text_of(node))))


def name_of(node: Node) -> object:
    """The same for nodes that share a description."""
    return node.description or (node.file, node.directory, node.source)


def is_filtered(node: Node) -> bool:
    """Whether the node's submit description passes through the shim that adds our lines."""
    return not node.noop and not node.is_dag and PIPE not in node.source


def submit_file_of(node: Node) -> bytes:
    return os.path.join(node.file.run_folder, node.directory, node.source)


def text_of(node: Node) -> bytes:
    if node.description:
        return node.description.text
    return text_at(Path(os.fsdecode(submit_file_of(node))))


def text_at(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes() if path.is_file() else b""
    return b""
