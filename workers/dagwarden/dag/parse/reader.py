"""Reads a DAG's files in DAGMan's order: in each, the nodes and splices first, then the rest."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dagwarden.dag.parse import commands
from dagwarden.dag.parse.commands import malformed
from dagwarden.dag.parse.limits import MAX_BYTES, MAX_DEPTH, MAX_FILES, MAX_NODES, load, too_much
from dagwarden.dag.parse.namespace import Handler, Namespace
from dagwarden.dag.parse.syntax import (
    UNFINISHED,
    Dialect,
    Refusal,
    Statement,
    check_encoding,
    shown,
)
from dagwarden.dag.parse.workflow import DagFile, Description, Link, Node, Workflow
from dagwarden.errors import DagError

NODE_KINDS = {kind: kind for kind in (b"JOB", b"FINAL", b"SERVICE", b"PROVISIONER", b"SUBDAG")}
_NEW_COMMENT = re.compile(rb"(?m)^[ \t]*//.*\n")
_QUEUE_LINE = re.compile(rb"(?im)^\s*queue(\s|$)")


@dataclass(frozen=True)
class Folders:
    """Where a file's paths lead from. The two differ only under -usedagdir."""

    parse: Path
    run: Path


class Reader:
    def __init__(self, dialect: Dialect, use_dag_dir: bool = False, numbered: bool = True) -> None:
        self.dialect, self.use_dag_dir = dialect, use_dag_dir
        self.numbered = numbered  # with several DAG files, node names begin with the file's number
        self._open: list[tuple[str, str]] = []  # each file being read, and the current folder
        self._keywords: set[bytes] = set()
        self._node_count = self._byte_count = self._file_count = 0

    def read(self, names: Sequence[str], cwd: Path) -> Workflow:
        space, files = Namespace(self.dialect), []
        for count, name in enumerate(names):
            space.prefix = b"%d." % count if self.numbered and len(names) > 1 else b""
            try:
                files.append(self._file(name, Folders(cwd, cwd), space))
            except Refusal as refusal:
                problem, remedy = refusal.args
                raise DagError(problem, remedy, name) from None
        if self.dialect.late_descriptions and space.descriptions:
            for node in space.nodes.values():
                if not (node.description or node.is_dag):
                    node.description = space.descriptions.get(node.source)
        for full_name, node in space.nodes.items():
            node.full_name = full_name
        return Workflow(files, space.nodes, self._keywords)

    def _file(self, name: str, folders: Folders, space: Namespace) -> DagFile:
        path = folders.parse / name
        if self.use_dag_dir:
            run = path.parent if self.dialect.new_parser else folders.run / Path(name).parent
            folders = Folders(path.parent, run)
        self._enter(path, folders)
        text = load(path, MAX_BYTES - self._byte_count)
        self._byte_count += len(text)
        label = name if len(self._open) == 1 else os.path.normpath(path)
        file = DagFile(label, path, text.split(b"\n"), bytes(folders.run))
        check_encoding(label, text)
        del text
        self._apply(file, folders, space)
        space.lift_splices()
        self._open.pop()
        return file

    def _enter(self, path: Path, folders: Folders) -> None:
        reading = (os.path.realpath(path), os.path.realpath(folders.parse))
        if reading in self._open:
            raise Refusal(f"{path} includes or splices itself.", "Break the cycle.")
        self._open.append(reading)
        self._file_count += 1
        if len(self._open) > MAX_DEPTH:
            raise too_much(f"{MAX_DEPTH} levels of INCLUDE and SPLICE")
        if self._file_count > MAX_FILES:
            raise too_much(f"{MAX_FILES:,} included and spliced files")

    def _apply(self, file: DagFile, folders: Folders, space: Namespace) -> None:
        later: deque[tuple[Handler | None, Statement]] = deque()
        statements = self.dialect.statements(file.lines)
        statement = (0, 0, b"")
        try:
            for statement in statements:
                keyword = statement[2].split(None, 1)[0].upper().replace(b"-", b"_")
                self._keywords.add(keyword)
                if keyword in NODE_KINDS:
                    self._node(NODE_KINDS[keyword], file, statement, statements, space)
                elif keyword == b"SUBMIT_DESCRIPTION":
                    self._named_description(file, statement, statements, space)
                elif keyword == b"SPLICE":
                    self._splice(file, statement, folders, space)
                elif keyword == b"CONFIG" or statement[2] == UNFINISHED:
                    file.ignored.append(statement[:2])
                elif keyword == b"INCLUDE" or keyword in space.handlers:
                    later.append((space.handlers.get(keyword), statement))
            while later:
                handler, statement = later.popleft()
                if handler:
                    handler(file, statement)
                else:
                    self._include(file, statement, folders, space)
        except Refusal as refusal:
            problem, remedy = refusal.args
            raise DagError(problem, remedy, file.place(statement[0])) from None

    def _node(
        self,
        kind: bytes,
        file: DagFile,
        statement: Statement,
        rest: Iterator[Statement],
        space: Namespace,
    ) -> None:
        words = self.dialect.words(statement[2])[1:]
        if kind == b"SUBDAG" and (not words or words.pop(0).upper() != b"EXTERNAL"):
            raise malformed(kind)
        if len(words) < 2 or not (source := self.dialect.path(words[1])):
            raise malformed(kind)
        node, options = Node(kind, words[0], source, file, statement[0], statement[1]), words[2:]
        node.is_dag = kind == b"SUBDAG" or self.dialect.is_nested_dag(source)
        if not node.is_dag:
            options = self._describe(node, options, rest, space)
        if options:
            commands.read_node_options(node, options, self.dialect)
        if node.directory and self.use_dag_dir:
            raise Refusal("A node cannot have DIR under -usedagdir.", "Drop one of the two.")
        space.nodes[space.prefix + node.name] = node
        file.nodes.append(node)
        self._node_count += 1
        if self._node_count > MAX_NODES:
            raise too_much(f"{MAX_NODES:,} nodes")

    def _describe(
        self, node: Node, options: list[bytes], rest: Iterator[Statement], space: Namespace
    ) -> list[bytes]:
        """Gives the node its description, if it has no submit file. Returns its options."""
        if closer := self._closer(node.source):
            node.description, node.last, after = self._block(node.file, node.last, closer, rest)
            if not self.dialect.late_descriptions:
                node.description = space.describe(node.name, node.description)
            return self.dialect.words(after) if self.dialect.live_descriptions else options
        if not self.dialect.late_descriptions:
            own = self.dialect.live_descriptions and space.descriptions.get(node.name)
            node.description = own or space.descriptions.get(node.source)
        return options

    def _closer(self, opener: bytes) -> bytes:
        if opener.startswith(b"{"):
            return b"}"
        return b"@" + opener[2:] if opener[:2] == b"@=" and self.dialect.live_descriptions else b""

    def _block(
        self, file: DagFile, opened: int, closer: bytes, rest: Iterator[Statement]
    ) -> tuple[Description, int, bytes]:
        """The description, the index of its closing line, and what follows the closer."""
        for first, last, text in rest:
            if text.split(None, 1)[0] == closer:
                body = b"\n".join(file.lines[opened + 1 : first]) + b"\n"
                if self.dialect.new_parser:
                    body = _NEW_COMMENT.sub(b"", body)
                if not self.dialect.live_descriptions:
                    if _QUEUE_LINE.search(body):
                        raise Refusal("This DAGMan takes no queue line here.", "Remove it.")
                    body += b"queue\n"
                return Description(body), last, text[len(closer) :]
        raise Refusal("This submit description never ends.", f"Close it with {shown(closer)}.")

    def _named_description(
        self, file: DagFile, statement: Statement, rest: Iterator[Statement], space: Namespace
    ) -> None:
        words = self.dialect.words(statement[2])
        if len(words) < 3 or not (closer := self._closer(words[2])):
            raise malformed(b"SUBMIT-DESCRIPTION")
        space.describe(words[1], self._block(file, statement[1], closer, rest)[0])

    def _paths(self, text: bytes) -> list[bytes]:
        """The words of INCLUDE and SPLICE, in which the old parser knows no quotes."""
        if self.dialect.new_parser:
            return [self.dialect.path(word) for word in self.dialect.words(text)]
        return text.split()

    def _splice(
        self, file: DagFile, statement: Statement, folders: Folders, space: Namespace
    ) -> None:
        words = self._paths(statement[2])
        if len(words) != 3 and (len(words) != 5 or words[3].upper() != b"DIR"):
            raise malformed(b"SPLICE")
        directory = b"".join(words[4:])
        step = os.fsdecode(directory)
        inner = Namespace(self.dialect, space.prefix)
        within = Folders(folders.parse / step, folders.run / step)
        spliced = self._file(os.fsdecode(words[2]), within, inner)
        space.splices[space.prefix + words[1]] = inner
        file.links.append(Link(statement[0], statement[1], spliced, words[1], directory))

    def _include(
        self, file: DagFile, statement: Statement, folders: Folders, space: Namespace
    ) -> None:
        if len(words := self._paths(statement[2])) != 2:
            raise malformed(b"INCLUDE")
        included = self._file(os.fsdecode(words[1]), folders, space)
        file.links.append(Link(statement[0], statement[1], included))
        file.nodes += included.nodes
        included.nodes = []
