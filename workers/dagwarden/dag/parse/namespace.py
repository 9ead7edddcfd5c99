"""The nodes that one DAG or splice can name, and the statements that name them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dagwarden.dag.parse import commands
from dagwarden.dag.parse.commands import malformed, number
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
        self.single_kinds: set[bytes] = set()
        self.handlers: dict[bytes, Handler] = {
            b"PARENT": self._parent,
            b"SCRIPT": self._script,
            b"RETRY": self._retry,
            b"ABORT-DAG-ON": self._abort,
            b"PRE_SKIP": self._pre_skip,
            b"VARS": self._vars,
            b"PRIORITY": self._priority,
            b"CATEGORY": self._category,
            b"MAXJOBS": self._maxjobs,
            b"DONE": self._done,
            b"SAVE_POINT_FILE": self._save_point,
        }

    def claim(self, name: bytes) -> bytes:
        full = self.prefix + name
        if full in self.nodes or full in self.splices:
            raise Refusal(f'The name "{shown(name)}" is taken.', "Give each node its own name.")
        return full

    def add(self, node: Node) -> None:
        if node.kind in (b"FINAL", b"PROVISIONER"):
            if node.kind in self.single_kinds:
                raise Refusal(f"This is a second {node.kind.decode()} node.", "Keep only one.")
            self.single_kinds.add(node.kind)
        self.nodes[self.claim(node.name)] = node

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
            raise _unknown(name)
        if self.prefix and not self.dialect.new_parser:
            raise Refusal(
                "This DAGMan does not know ALL_NODES when it is given several DAG files.",
                "Name each node, or submit the files one by one.",
            )
        kinds = (
            (b"JOB", b"SUBDAG") if self.dialect.new_parser else (b"JOB", b"SUBDAG", b"PROVISIONER")
        )
        return [node for node in self.nodes.values() if node.kind in kinds]

    def _words(self, keyword: bytes, statement: Statement, *lengths: int) -> list[bytes]:
        words = self._split(statement[2])
        if len(words) not in lengths:
            raise malformed(keyword)
        return words

    def _split(self, text: bytes) -> list[bytes]:
        return self.dialect.words(text) if self.dialect.new_parser else text.split()

    def _parent(self, _: DagFile, statement: Statement) -> None:
        names = self._split(statement[2])[1:]
        middle = [*map(bytes.upper, names), b"CHILD"].index(b"CHILD")
        if not 0 < middle < len(names) - 1:
            raise malformed(b"PARENT")
        del names[middle]
        for name in names:
            is_known = self.prefix + name in self.nodes or self.prefix + name in self.splices
            if not is_known and not (self.dialect.new_parser and name.upper() == b"CHILD"):
                raise _unknown(name)

    def _script(self, file: DagFile, statement: Statement) -> None:
        name, script = commands.read_script(*statement, self.dialect)
        file.node_commands.append(script)
        for node in self._named(name):
            setattr(node, SCRIPT_SLOTS[script.kind], script)

    def _retry(self, file: DagFile, statement: Statement) -> None:
        words = self._split(statement[2])
        count, unless = commands.read_limit(b"RETRY", words, b"UNLESS-EXIT", self.dialect)
        if count < 0:
            raise malformed(b"RETRY", "The number of retries is negative.")
        retry = NodeCommand(b"RETRY", statement[0], statement[1])
        file.node_commands.append(retry)
        for node in self._named(words[1]):
            _refuse_for(node, "RETRY", b"FINAL", b"SERVICE")
            node.retry, node.retries, node.unless_exit = retry, count, unless or node.unless_exit

    def _abort(self, _: DagFile, statement: Statement) -> None:
        words = self._split(statement[2])
        code, returned = commands.read_limit(b"ABORT-DAG-ON", words, b"RETURN", self.dialect)
        if not 0 <= returned <= 255:
            raise malformed(b"ABORT-DAG-ON")
        for node in self._named(words[1]):
            _refuse_for(node, "ABORT-DAG-ON", b"FINAL")
            node.abort_on = code

    def _pre_skip(self, _: DagFile, statement: Statement) -> None:
        words = self._words(b"PRE_SKIP", statement, 3)
        for node in self._named(words[1]):
            node.pre_skip = number(b"PRE_SKIP", words[2], least=0, most=255)

    def _vars(self, _: DagFile, statement: Statement) -> None:
        words = statement[2].split(None, 2)
        if len(words) < 3:
            raise malformed(b"VARS")
        commands.check_variables(words[2], self.dialect)
        text = words[2].lower()
        concerns_guard = any(word in text for word in GUARDS_CONCERNS)
        for node in self._named(words[1]):
            if concerns_guard or node.description:
                node.variables += (words[2],)

    def _priority(self, _: DagFile, statement: Statement) -> None:
        words = self._words(b"PRIORITY", statement, 3)
        number(b"PRIORITY", words[2])
        for node in self._named(words[1]):
            _refuse_for(node, "PRIORITY", b"FINAL", b"SERVICE")

    def _category(self, _: DagFile, statement: Statement) -> None:
        for node in self._named(self._words(b"CATEGORY", statement, 3)[1]):
            _refuse_for(node, "CATEGORY", b"FINAL", b"SERVICE")

    def _maxjobs(self, _: DagFile, statement: Statement) -> None:
        number(b"MAXJOBS", self._words(b"MAXJOBS", statement, 3)[2], least=0)

    def _done(self, _: DagFile, statement: Statement) -> None:
        for node in self._named(self._words(b"DONE", statement, 2)[1]):
            node.done = True

    def _save_point(self, file: DagFile, statement: Statement) -> None:
        _keyword, node, *given = self._words(b"SAVE_POINT_FILE", statement, 2, 3)
        if self.prefix + node not in self.nodes:
            raise _unknown(node)
        default = b"%s-%s.save" % (node, bytes(file.path).rpartition(b"/")[2])
        name = self.dialect.path(given[0]) if given else default
        file.save_points.append(SavePoint(statement[0], statement[1], node, name))


def _unknown(name: bytes) -> Refusal:
    return Refusal(
        f'No node is named "{shown(name)}".', "Check its spelling and letter case, or define it."
    )


def _refuse_for(node: Node, what: str, *kinds: bytes) -> None:
    if node.kind in kinds:
        raise Refusal(f"A {node.kind.decode()} node cannot have {what}.", "Remove this line.")
