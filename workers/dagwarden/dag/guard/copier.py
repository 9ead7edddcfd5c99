"""Writes the guarded copy. Lines keep their numbers, and those that we add go at the end."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from dagwarden.dag.guard.dagman_jobs import DAG_FLAG
from dagwarden.dag.guard.descriptions import is_filtered
from dagwarden.dag.guard.programs import filter_command
from dagwarden.dag.guard.quoting import blank_free, percent_encode
from dagwarden.dag.guard.scripts import ScriptWriter
from dagwarden.dag.layout import Manifest, Scope
from dagwarden.dag.parse import commands
from dagwarden.dag.parse.settings import DagmanSettings
from dagwarden.dag.parse.workflow import DagFile, Description, Link, Node, NodeCommand, Workflow
from dagwarden.files import replace_file
from dagwarden.job.expressions import CLAUSE

_ASSIGNED = re.compile(rb"(?m)^\s*([\w.+]+)\s*@?=")


class Copier:
    def __init__(
        self, manifest: Manifest, scope: Scope, settings: DagmanSettings, scripts: ScriptWriter
    ) -> None:
        self.manifest, self.scope, self.scripts = manifest, scope, scripts
        self.dialect = settings.dialect
        self.appends_vars = settings.is_on("DAGMAN_DEFAULT_APPEND_VARS")
        self.save_points: dict[str, tuple[DagFile, bytes]] = {}  # the user's name, by ours
        self._filter = filter_command(scope)
        self._nodes: dict[DagFile, list[Node]] = {}  # by the file that defines them
        self._replaced: set[NodeCommand] = set()
        self._descriptions: dict[Description, bytes] = {}

    def write(self, workflow: Workflow, config: Path) -> list[Path]:
        """Returns the copy of each file on the command line."""
        for node in workflow.nodes.values():
            self._nodes.setdefault(node.file, []).append(node)
            self._replaced.update(self.scripts.replaced(node))
        primary, *others = workflow.files
        spelled = self.dialect.quote(bytes(config)) if self.dialect.new_parser else bytes(config)
        copies = [self.scope.copies / primary.path.name]
        replace_file(copies[0], self._text(primary, b"CONFIG %s\n" % spelled))
        return copies + [self.scope.parts / self._copy(file) for file in others]

    @cached_property
    def _scope_path(self) -> bytes:
        """The scope's folder as INCLUDE, SPLICE and SAVE_POINT_FILE can spell it."""
        return blank_free(self.scope.folder)

    def _copy(self, file: DagFile) -> str:
        return self._store(self._text(file), file.path.name)

    def _store(self, text: bytes, name: str) -> str:
        """Names a part by its content, so that no later start overwrites one that is in use."""
        stored = f"{hashlib.sha256(text).hexdigest()[:16]}-{re.sub(r'[^A-Za-z0-9.]', '_', name)}"
        stored = stored[:100].replace(".condor.sub", "")
        if not (self.scope.parts / stored).exists():
            replace_file(self.scope.parts / stored, text, sync=False)
        return stored

    def _text(self, file: DagFile, last_line: bytes = b"") -> bytes:
        text = io.BytesIO()
        text.writelines(line + b"\n" for line in self._edited_lines(file))
        text.write(b"\n# Added by dagwarden\n")
        for node in file.nodes:
            lines = self.scripts.lines(node, self._replaced)
            if node.variables or node.is_dag:
                lines += self._variables(node)
            text.write(b"\n".join([*lines, b""]))
        text.write(last_line)
        return text.getvalue()

    def _edited_lines(self, file: DagFile) -> list[bytes]:
        lines = file.lines.copy()
        for first, last, replacement in self._edits(file):
            lines[first] = replacement or _commented(lines[first])
            if last > first:
                lines[first + 1 : last + 1] = map(_commented, lines[first + 1 : last + 1])
        return lines

    def _edits(self, file: DagFile) -> Iterator[tuple[int, int, bytes]]:
        """Each statement that changes, with its new text or nothing."""
        for node in self._nodes.get(file, ()):
            if is_filtered(node) or self.manifest.use_dag_dir or node.description:
                yield node.first, node.last, self._node_line(node)
        for statement in file.node_commands:
            if statement in self._replaced:
                yield statement.first, statement.last, b""
        for link in file.links:
            yield link.first, link.last, self._link_line(link)
        for point in file.save_points:
            name = str(len(self.save_points))
            self.save_points[name] = file, point.name
            path = b"%s/%s/%s" % (self._scope_path, self.scope.saves.name.encode(), name.encode())
            yield point.first, point.last, b"%s %s" % (point.head, path)
        for first, last in file.ignored:
            yield first, last, b""

    def _node_line(self, node: Node) -> bytes:
        source = self._description_file(node.description) if node.description else node.source
        if is_filtered(node):
            # HTCondor reads a submit file whose name ends in | from that command's output.
            source = b"%s %s |" % (self._filter, self._filter_arguments(node, source))
        keyword = b"SUBDAG EXTERNAL" if node.kind == b"SUBDAG" else node.kind
        words = [keyword, node.name, self.dialect.quote(source)]
        # -usedagdir would lead DAGMan to the copy's folder, so DIR does its work.
        if self.manifest.use_dag_dir:
            words += [b"DIR", self.dialect.quote(node.file.run_folder)]
        return b" ".join([*words, node.options]).rstrip()

    def _filter_arguments(self, node: Node, source: bytes) -> bytes:
        names = percent_encode(node.full_name), percent_encode(source)
        ends = self.scripts.ends_with(node), node.unless_exit, node.abort_on
        words = b"%s %s %s 0,%d,%d" % (*names, *ends)
        if node.post:
            words += b" post %d" % node.retries if self.scripts.has_spare_try(node) else b" post"
        return words + b" dag-flag" if any(map(DAG_FLAG.search, node.variables)) else words

    def _description_file(self, description: Description) -> bytes:
        """Before 24.1 an inline description is read only once, and would miss the template."""
        if description not in self._descriptions:
            stored = self._store(description.text, "inline.sub")
            self._descriptions[description] = bytes(self.scope.parts / stored)
        return self._descriptions[description]

    def _link_line(self, link: Link) -> bytes:
        stored = self._copy(link.file).encode()
        path = b"%s/%s/%s" % (self._scope_path, self.scope.parts.name.encode(), stored)
        if not link.splice:
            return b"INCLUDE " + path
        is_in_folder = link.directory and not self.manifest.use_dag_dir
        folder = self.dialect.quote(link.directory) if self.dialect.new_parser else link.directory
        return b"SPLICE %s %s%s" % (link.splice, path, b" DIR " + folder if is_in_folder else b"")

    def _variables(self, node: Node) -> list[bytes]:
        """VARS that apply after the submit file. DAGMan tells names apart by case; submit not."""
        if node.is_dag:
            launcher = bytes(self.scope.subdag_launcher)
            return [b'VARS %s APPEND eXecutable="%s"' % (node.name, launcher)]
        pairs, late = self._overriding_variables(node)
        if b"my.requirements" in late and not self.manifest.observe:
            pairs.append(b'mY.rEQUIREMENTs="($(MY.Requirements)) && %s"' % CLAUSE.encode())
        return [b"VARS %s APPEND %s" % (node.name, pair) for pair in pairs]

    def _overriding_variables(self, node: Node) -> tuple[list[bytes], set[bytes]]:
        """Before 24.1 all VARS override an inline description. Returns them, and all late names."""
        assigned = set()
        if node.description and not self.dialect.live_descriptions:
            found = _ASSIGNED.findall(node.description.text.lower())
            assigned = {name.replace(b"+", b"my.") for name in found}
        repeated, late = {}, set()
        for text in node.variables:
            placement, pairs = commands.variables(text, self.dialect)
            appended = placement == b"APPEND" or (self.appends_vars and not placement)
            for name, value in pairs:
                if appended or name.lower() in assigned:
                    late.add(name.lower())
                if not appended and name.lower() in assigned:
                    repeated[name] = b"%s=%s" % (name.swapcase(), value)
        return list(repeated.values()), late


def _commented(line: bytes) -> bytes:
    return b"# " + line.rstrip(b"\\\r \t")
