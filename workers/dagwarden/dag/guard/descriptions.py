"""What can be told of a node's job from its submit description, as that stands now."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from dagwarden.dag.parse.workflow import Node
from dagwarden.job.second_opinion import RUN_COUNTERS

PIPE = ord("|")
_RUNS_ONCE = re.compile(
    rb'(?im)(^|[ \t])[ \t]*(max_retries\s*=\s*"?0+"?(?!\S)'
    rb"|(\+|MY\.)?requirements\s*=.*(%(counters)s).*"
    rb"|(\+|MY\.)?periodic_?(hold|remove)\s*=.*(%(counters)s)\s*(>\s*[01]|>=\s*[12])\b.*"
    rb"|retry_until\s*=.+|(output|output_destination|transfer_output_remaps)\s*=.*://.*)"
    % {b"counters": RUN_COUNTERS.encode()}
)
_COMMENT = re.compile(rb"(?m)^[ \t]*#.*")


class Descriptions:
    def __init__(self) -> None:
        self._runs_once: dict[object, bool] = {}

    def runs_once(self, node: Node) -> bool:
        """Whether a failure of its job may be final, which a POST script cannot tell."""
        if (name := name_of(node)) not in self._runs_once:
            self._runs_once[name] = bool(_RUNS_ONCE.search(_COMMENT.sub(b"", text_of(node))))
        return self._runs_once[name] or any(map(_RUNS_ONCE.search, node.variables))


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
