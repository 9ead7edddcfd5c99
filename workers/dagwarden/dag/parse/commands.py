"""The grammar of single statements, as far as the guard reads them.

The copy repeats a statement's other words as they are, so DAGMan is still their judge.
"""

from __future__ import annotations

import re
from functools import lru_cache

from dagwarden.dag.parse.syntax import Dialect, Refusal, shown
from dagwarden.dag.parse.workflow import Node, NodeCommand

SCRIPT_KINDS = {kind: kind for kind in (b"PRE", b"POST", b"HOLD")}
LARGEST_NUMBER = 2**31 - 1
FORMS = {
    b"JOB": "JOB name file [DIR folder] [NOOP] [DONE]",
    b"SUBDAG": "SUBDAG EXTERNAL name file [DIR folder] [NOOP] [DONE]",
    b"SUBMIT-DESCRIPTION": "SUBMIT-DESCRIPTION name {",
    b"SPLICE": "SPLICE name file [DIR folder]",
    b"INCLUDE": "INCLUDE file",
    b"SCRIPT": "SCRIPT [DEFER status seconds] [DEBUG file stream] PRE|POST|HOLD node program ...",
    b"RETRY": "RETRY node count [UNLESS-EXIT code]",
}
_NUMBER = re.compile(rb"[-+]?\d{1,10}(?!\d)")  # DAGMan ignores what follows the digits
_OLD_PAIR = re.compile(rb'(\+?[\w.]+)\s*=\s*("(?:[^"\\]++|\\["\\])*+")')
_NEW_PAIR = re.compile(
    rb"""([^\s"'=]++)\s*=\s*((?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[^\s"']++)++)"""
)
_PLACEMENT = re.compile(rb"(?i:(PREPEND|APPEND))\s")


def malformed(keyword: bytes) -> Refusal:
    form = FORMS.get(keyword) or FORMS[b"JOB"].replace("JOB", keyword.decode())
    return Refusal(f"DAGMan cannot read this {keyword.decode()} line.", f"Write: {form}")


@lru_cache(maxsize=1024)
def number(word: bytes) -> int:
    found = _NUMBER.match(word)
    if not found or abs(int(found[0])) > LARGEST_NUMBER:
        raise Refusal(f'"{shown(word)}" is not a number that fits here.', "Give a whole number.")
    return int(found[0])


def read_node_options(node: Node, options: list[bytes], dialect: Dialect) -> None:
    node.options, words = b" ".join(options), iter(options)
    for option in map(bytes.upper, words):
        if option == b"DIR":
            node.directory = dialect.path(next(words, b'""'))
        node.noop |= option == b"NOOP"
        node.done |= option == b"DONE"


def read_script(first: int, last: int, text: bytes) -> tuple[bytes, NodeCommand]:
    """Returns the node's name and its script."""
    words, at, deferral = text.split(), 1, 0
    while len(words) > at + 2 and (option := words[at].upper()) in (b"DEFER", b"DEBUG"):
        deferral = number(words[at + 1]) if option == b"DEFER" else deferral
        at += 3
    if len(words) < at + 3 or not (kind := SCRIPT_KINDS.get(words[at].upper())):
        raise malformed(b"SCRIPT")
    command, options = b" ".join(words[at + 2 :]), b" ".join(words[1:at])
    # A status that no script can exit with defers nothing.
    status = deferral if 0 < deferral < 256 else 0
    return words[at + 1], NodeCommand(kind, first, last, command, options, status)


def read_retry(words: list[bytes], dialect: Dialect) -> tuple[int, int]:
    """The count and the UNLESS-EXIT. The old parser ignores further words."""
    if len(words) < 3 or number(words[2]) < 0:
        raise malformed(b"RETRY")
    if len(words) == 3:
        return number(words[2]), 0
    too_long = len(words) > 5 and dialect.new_parser
    if len(words) < 5 or too_long or dialect.option(words[3]) != b"UNLESS-EXIT":
        raise malformed(b"RETRY")
    return number(words[2]), number(words[4])


def variables(text: bytes, dialect: Dialect) -> tuple[bytes, list[tuple[bytes, bytes]]]:
    """PREPEND, APPEND or nothing, and each name with its value still in quotes."""
    placement, pair = _PLACEMENT.match(text), _NEW_PAIR if dialect.new_parser else _OLD_PAIR
    pairs = pair.findall(text, placement.end() if placement else 0)
    named = [(re.sub(rb"^\+", b"My.", name), value) for name, value in pairs]
    return placement[1].upper() if placement else b"", named
