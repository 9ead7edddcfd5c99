"""What the reader learns of a DAG: its files line by line, and what they say of each node."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

NESTED = b".condor.sub"  # ends the name of a DAGMan's own submit file


@dataclass(slots=True, eq=False)
class DagFile:
    """One reading of one file. A file that is spliced twice is read twice."""

    name: str  # for messages
    path: Path
    lines: list[bytes]  # joined by \n they are the file, byte for byte
    run_folder: bytes  # what the DIR of its nodes is relative to
    nodes: list[Node] = field(default_factory=list)  # with those of the files that it includes
    node_commands: list[NodeCommand] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    save_points: list[SavePoint] = field(default_factory=list)
    ignored: list[tuple[int, int]] = field(default_factory=list)  # CONFIG, and unfinished lines

    def place(self, index: int) -> str:
        return f"{self.name}:{index + 1}"


@dataclass(slots=True, eq=False)
class NodeCommand:
    """A RETRY or SCRIPT statement, which may stand for many nodes."""

    kind: bytes  # RETRY, PRE, POST or HOLD
    first: int
    last: int
    command: bytes = b""
    options: bytes = b""  # the words of DEFER and DEBUG
    defer_status: int = 0


@dataclass(slots=True, eq=False)
class Description:
    text: bytes


@dataclass(slots=True, eq=False)
class Node:
    kind: bytes  # JOB, FINAL, SERVICE, PROVISIONER or SUBDAG
    name: bytes  # as its own file spells it
    source: bytes  # the submit file, the description's name, or the sub-DAG's file
    file: DagFile
    first: int
    last: int
    full_name: bytes = b""  # as DAGMan's logs spell it; known once all files are read
    is_dag: bool = False  # a SUBDAG, or a FINAL node that names a DAG's submit file
    options: bytes = b""  # the words after the source
    directory: bytes = b""
    noop: bool = False
    done: bool = False
    description: Description | None = None
    retries: int = 0
    unless_exit: int = 0  # 0 is none, for DAGMan too
    abort_on: int = 0  # ABORT-DAG-ON 0 needs no care of ours
    pre_skip: int = 0
    retry: NodeCommand | None = None
    pre: NodeCommand | None = None
    post: NodeCommand | None = None
    hold: NodeCommand | None = None
    variables: tuple[bytes, ...] = ()  # only the VARS that the guard may have to act on

    @property
    def runs_job(self) -> bool:
        """Whether DAGMan waits for a job of this node, and then acts on its result."""
        return not (self.noop or self.is_dag) and self.kind in (b"JOB", b"FINAL")

    @property
    def is_service(self) -> bool:
        return self.kind in (b"SERVICE", b"PROVISIONER")


@dataclass(slots=True, eq=False)
class Link:
    """An INCLUDE or, with a name, a SPLICE."""

    first: int
    last: int
    file: DagFile
    splice: bytes = b""
    directory: bytes = b""


@dataclass(slots=True, eq=False)
class SavePoint:
    first: int
    last: int
    head: bytes  # the command and the node
    name: bytes


@dataclass
class Workflow:
    files: list[DagFile]  # those on the command line
    nodes: dict[bytes, Node]  # by the name that DAGMan's logs and rescue files use
    keywords: set[bytes]  # of the commands in its files, with _ for -
