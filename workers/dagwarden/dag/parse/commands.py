"""The grammar of single statements, held to what DAGMan accepts."""

from __future__ import annotations

import re
from functools import lru_cache

from dagwarden.dag.parse.syntax import Dialect, Refusal, shown
from dagwarden.dag.parse.workflow import Node, NodeCommand

RESERVED = frozenset((b"PARENT", b"CHILD", b"ALL_NODES"))
SCRIPT_KINDS = {kind: kind for kind in (b"PRE", b"POST", b"HOLD")}
NODE_OPTIONS: tuple[bytes, ...] = (b"DIR", b"NOOP", b"DONE")
PLUS = ord("+")  # `in` finds a number in bytes much faster than it finds bytes
LARGEST_NUMBER = 2**31 - 1
FORMS = {
    b"JOB": "JOB name file [DIR folder] [NOOP] [DONE]",
    b"SUBDAG": "SUBDAG EXTERNAL name file [DIR folder] [NOOP] [DONE]",
    b"SUBMIT-DESCRIPTION": "SUBMIT-DESCRIPTION name {",
    b"SPLICE": "SPLICE name file [DIR folder]",
    b"INCLUDE": "INCLUDE file",
    b"PARENT": "PARENT node ... CHILD node ...",
    b"SCRIPT": "SCRIPT [DEFER status seconds] [DEBUG file stream] PRE|POST|HOLD node program ...",
    b"RETRY": "RETRY node count [UNLESS-EXIT code]",
    b"ABORT-DAG-ON": "ABORT-DAG-ON node code [RETURN 0 to 255]",
    b"PRE_SKIP": "PRE_SKIP node code, with a code up to 255",
    b"VARS": 'VARS node [PREPEND|APPEND] name="value" ...',
    b"PRIORITY": "PRIORITY node number",
    b"CATEGORY": "CATEGORY node name",
    b"MAXJOBS": "MAXJOBS category number",
    b"DONE": "DONE node",
    b"SAVE_POINT_FILE": "SAVE_POINT_FILE node [file]",
}
_NUMBER = re.compile(rb"[-+]?\d{1,10}(?!\d)")  # DAGMan ignores what follows the digits
_OLD_PAIR = rb'\s*(?!(?i:queue))(\+?[\w.]+)\s*=\s*("(?:[^"\\]++|\\["\\])*+")'
_NEW_PAIR = (
    rb"""\s*(?!(?i:queue))([^\s"'=]++)\s*=\s*"""
    rb"""((?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[^\s"']++)++)"""
)
_PAIR = {False: re.compile(_OLD_PAIR), True: re.compile(_NEW_PAIR)}
_VARIABLES = {
    False: re.compile(rb"(?:PREPEND|APPEND)?(?:%s)++" % _OLD_PAIR),
    True: re.compile(rb"(?:(?i:PREPEND|APPEND)\s)?(?:%s)++" % _NEW_PAIR),
}
_PLACEMENT = re.compile(rb"(?i:(PREPEND|APPEND))\s")


def malformed(keyword: bytes, problem: str = "") -> Refusal:
    form = FORMS.get(keyword) or FORMS[b"JOB"].replace("JOB", keyword.decode())
    return Refusal(problem or f"DAGMan cannot read this {keyword.decode()} line.", f"Write: {form}")


@lru_cache(maxsize=1024)
def number(keyword: bytes, word: bytes, least: int = -LARGEST_NUMBER, most: int = 0) -> int:
    found = _NUMBER.match(word)
    if not found or not least <= int(found[0]) <= (most or LARGEST_NUMBER):
        raise malformed(keyword, f'"{shown(word)}" is not a number that fits here.')
    return int(found[0])


def check_name(name: bytes, any_characters: bool) -> None:
    if name.upper() in RESERVED:
        raise Refusal(f'"{shown(name)}" is a reserved word.', "Give the node another name.")
    if PLUS in name and not any_characters:
        raise Refusal(f'The node name "{shown(name)}" holds a "+".', "Give it another name.")


def read_node_options(node: Node, options: list[bytes], dialect: Dialect) -> None:
    allowed = NODE_OPTIONS
    words = iter(options)
    for word in words:
        option = word.upper()
        if option not in allowed:
            raise malformed(node.kind, f'"{shown(word)}" is out of place.')
        if not dialect.new_parser:
            allowed = NODE_OPTIONS[NODE_OPTIONS.index(option) + 1 :]
        if option == b"DIR":
            node.directory = dialect.path(next(words, b'""'))
            if not node.directory:
                raise malformed(node.kind, "DIR names no folder.")
        node.noop |= option == b"NOOP"
        node.done |= option == b"DONE"


def read_script(first: int, last: int, text: bytes, dialect: Dialect) -> tuple[bytes, NodeCommand]:
    """Returns the node's name and its script."""
    words = text.split()
    if len(words) > 3 and (kind := SCRIPT_KINDS.get(words[1])):  # by far the commonest form
        return words[2], NodeCommand(kind, first, last, b" ".join(words[3:]))
    script, at = NodeCommand(b"", first, last), 1
    while len(words) > at + 2 and (option := words[at].upper()) in (b"DEFER", b"DEBUG"):
        if option == b"DEFER" and (dialect.new_parser or at == 1):
            script.defer_status = _defer_status(words[at + 1], dialect)
            script.defer_seconds = number(b"SCRIPT", words[at + 2], least=0)
        elif option == b"DEBUG" and words[at + 2].upper() in (b"STDOUT", b"STDERR", b"ALL"):
            script.debug = b" ".join(words[at : at + 3]) + b" "
        else:
            raise malformed(b"SCRIPT")
        at += 3
    if len(words) < at + 3 or words[at].upper() not in SCRIPT_KINDS:
        raise malformed(b"SCRIPT")
    script.kind, script.command = words[at].upper(), b" ".join(words[at + 2 :])
    return words[at + 1], script


def _defer_status(word: bytes, dialect: Dialect) -> int:
    """0 for a status that no script can exit with, and which therefore defers nothing."""
    may_be_negative = dialect.new_parser and word.startswith(b"-")
    status = number(b"SCRIPT", word, least=-LARGEST_NUMBER if may_be_negative else 1)
    return status if 0 < status < 256 else 0


def read_limit(keyword: bytes, words: list[bytes], option: bytes, dialect: Dialect) -> list[int]:
    """The one or two numbers of RETRY and ABORT-DAG-ON. The old parser ignores further words."""
    if len(words) == 3:
        return [number(keyword, words[2]), 0]
    too_long = len(words) > 5 and dialect.new_parser
    if len(words) < 5 or too_long or dialect.option(words[3]) != option:
        raise malformed(keyword)
    return [number(keyword, words[2]), number(keyword, words[4])]


def check_variables(text: bytes, dialect: Dialect) -> None:
    if not _VARIABLES[dialect.new_parser].fullmatch(text):
        raise malformed(
            b"VARS",
            'DAGMan cannot read these VARS. A value needs double quotes, with \\" and \\\\ for '
            'those two characters, and no name may begin with "queue".',
        )


def variables(text: bytes, dialect: Dialect) -> tuple[bytes, list[tuple[bytes, bytes]]]:
    """PREPEND, APPEND or nothing, and each name with its value still in quotes."""
    placement = _PLACEMENT.match(text)
    pairs = _PAIR[dialect.new_parser].findall(text, placement.end() if placement else 0)
    named = [(b"My." + name[1:] if name[0] == PLUS else name, value) for name, value in pairs]
    return placement[1].upper() if placement else b"", named
