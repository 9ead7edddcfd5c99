"""The nodes that one DAG or splice can name, and what its statements tell the guard of them.

A malformed statement may be passed over if the copy keeps it, since DAGMan then refuses it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dagwarden.dag.parse import commands
from dagwarden.dag.parse.commands import number
from dagwarden.dag.parse.syntax import Dialect, Refusal, Statement, shown
from dagwarden.dag.parse.workflow import DagFile, Description, Node, NodeCommand, SavePoint

SCRIPT_SLOTS = {b"PRE": "pre", b"POST": "post", b"HOLD": "hold"}
Handler = Callable[[DagFile, Statement], None]

GUARDS_CONCERNS = (b"requirements", b"-dag", b"max_retries", b"retry_until", b"://", b"periodic")


class Namespace:
    def __init__(self, dialect: Dialect, prefix: bytes = b"") -> None:
        self.dialect = dialect
        self.prefix = prefix  # with several DAG files, DAGMan numbers the names of each
        self.nodes: dict[bytes, Node] = {}
        self.splices: dict[bytes, Namespace] = {}
        self.descriptions: dict[bytes, Description] = {}
        self.handlers: dict[bytes, Handler] = {
            b"SCRIPT": self._script,
            b"RETRY": self._retry,
            b"ABORT_DAG_ON": self._abort,
            b"PRE_SKIP": self._pre_skip,
            b"VARS": self._vars,
            b"DONE": self._done,
            b"SAVE_POINT_FILE": self._save_point,
        }

    def lift_splices(self) -> None:
        """DAGMan does this at the end of every file, an included one too."""
        for name, splice in self.splices.items():
            self.nodes.update((b"%s+%s" % (name, key), node) for key, node in splice.nodes.items())
        if self.dialect.late_descriptions:
            for name in sorted(self.splices):
                self.descriptions = self.splices[name].descriptions | self.descriptions
        self.splices.clear()

    def describe(self, name: bytes, description: Description) -> Description:
        """Returns what the name now stands for. A second one wins, except from 24.1 to 25.1."""
        known = self.descriptions.setdefault(name, description)
        if self.dialect.late_descriptions or not self.dialect.live_descriptions:
            known.text = description.text
        return known

    def _named(self, name: bytes) -> Sequence[Node]:
        if node := self.nodes.get(self.prefix + name):
            return (node,)
        if name.upper() != b"ALL_NODES":
            remedy = "Check its spelling and letter case, or define it."
            raise Refusal(f'No node is named "{shown(name)}".', remedy)
        if self.prefix and not self.dialect.new_parser:
            raise Refusal(
                "This DAGMan does not know ALL_NODES when it is given several DAG files.",
                "Name each node, or submit the files one by one.",
            )
        kinds = (
            (b"JOB", b"SUBDAG") if self.dialect.new_parser else (b"JOB", b"SUBDAG", b"PROVISIONER")
        )
        return [node for node in self.nodes.values() if node.kind in kinds]

    def _split(self, statement: Statement) -> list[bytes]:
        return self.dialect.words(statement[2]) if self.dialect.new_parser else statement[2].split()

    def _script(self, file: DagFile, statement: Statement) -> None:
        name, script = commands.read_script(*statement)
        file.node_commands.append(script)
        for node in self._named(name):
            setattr(node, SCRIPT_SLOTS[script.kind], script)

    def _retry(self, file: DagFile, statement: Statement) -> None:
        words = self._split(statement)
        count, unless = commands.read_retry(words, self.dialect)
        retry = NodeCommand(b"RETRY", statement[0], statement[1])
        file.node_commands.append(retry)
        for node in self._named(words[1]):
            node.retry, node.retries, node.unless_exit = retry, count, unless or node.unless_exit

    def _abort(self, _: DagFile, statement: Statement) -> None:
        if len(words := self._split(statement)) > 2:
            for node in self._named(words[1]):
                node.abort_on = number(words[2])

    def _pre_skip(self, _: DagFile, statement: Statement) -> None:
        if len(words := self._split(statement)) > 2:
            for node in self._named(words[1]):
                node.pre_skip = number(words[2])

    def _vars(self, _: DagFile, statement: Statement) -> None:
        if len(words := statement[2].split(None, 2)) > 2:
            text = words[2].lower()
            concerns_guard = any(word in text for word in GUARDS_CONCERNS)
            for node in self._named(words[1]):
                if concerns_guard or node.description:
                    node.variables += (words[2],)

    def _done(self, _: DagFile, statement: Statement) -> None:
        if len(words := self._split(statement)) > 1:
            for node in self._named(words[1]):
                node.done = True

    def _save_point(self, file: DagFile, statement: Statement) -> None:
        if len(words := self._split(statement)) in (2, 3):
            default = b"%s-%s.save" % (words[1], bytes(file.path).rpartition(b"/")[2])
            name = self.dialect.path(words[2]) if words[2:] else default
            file.save_points.append(SavePoint(*statement[:2], b" ".join(words[:2]), name))
