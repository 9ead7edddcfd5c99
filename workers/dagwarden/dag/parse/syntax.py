"""Lines and words as DAGMan's parsers see them. All is bytes, so no encoding can be wrong."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from dagwarden.dag.parse.workflow import NESTED
from dagwarden.errors import DagError

Statement = tuple[int, int, bytes]  # the first and last line's index, and the joined text

QUOTE, APOSTROPHE, BACKSLASH = b"\"'\\"
UNFINISHED = b"#unfinished"  # a continuation that the file's end cuts off, which DAGMan ignores
_QUOTED = rb""" "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' """
_NEW_WORD = re.compile(rb"(?:%s|[^\s\"'])+|[\"']" % _QUOTED, re.VERBOSE)
_NEW_QUOTES = re.compile(_QUOTED, re.VERBOSE)
_OLD_WORD = re.compile(rb'"[^"]*"?|\S+')


class Refusal(Exception):
    """What is wrong with a statement, and the remedy. The reader adds the place."""


@dataclass(frozen=True)
class Dialect:
    """What one DAGMan makes of a DAG file."""

    version: tuple[int, ...]
    new_parser: bool  # quotes anywhere, // comments, options in any order

    @cached_property
    def live_descriptions(self) -> bool:
        """Whether an inline description is read at each submit, as a file is."""
        return self.version >= (24, 1)

    @cached_property
    def late_descriptions(self) -> bool:
        """Whether a node's description is looked up only once the whole DAG has been read."""
        return self.version >= (25, 2)

    def option(self, word: bytes) -> bytes:
        """A keyword within a statement, as the manual spells it."""
        either = self.new_parser and self.version >= (25, 14)
        return word.upper().replace(b"_", b"-") if either else word.upper()

    def is_nested_dag(self, submit_file: bytes) -> bool:
        if self.new_parser and self.version >= (25, 10):
            return submit_file.endswith(NESTED)
        return NESTED in submit_file

    def statements(self, lines: list[bytes]) -> Iterator[Statement]:
        """Every statement, with its continuation lines joined. Comments are left out."""
        comments = (b"#", b"//") if self.new_parser else (b"#",)
        numbered = enumerate(map(bytes.strip, lines))
        join = _join_new if self.new_parser else _join_old
        for first, text in numbered:
            if not text or text.startswith(comments):
                continue
            if text[-1] != BACKSLASH:
                yield first, first, text
            elif (joined := join(first, text, numbered))[2]:
                yield joined

    def words(self, text: bytes) -> list[bytes]:
        """Quotes stay on the words; `path` takes them off."""
        if QUOTE not in text and APOSTROPHE not in text:
            return text.split()
        words = (_NEW_WORD if self.new_parser else _OLD_WORD).findall(text)
        if self.new_parser and (b'"' in words or b"'" in words):
            raise Refusal("A quote is not closed.", "Close it, or remove it.")
        return words

    def path(self, word: bytes) -> bytes:
        if not self.new_parser:
            return word.strip(b'"') if word[0] == QUOTE else word
        return _NEW_QUOTES.sub(lambda found: re.sub(rb"\\(.)", rb"\1", found[0][1:-1]), word)

    def quote(self, path: bytes) -> bytes:
        """For the two places where every parser takes quotes: a node's file and its DIR."""
        return b'"%s"' % (path.replace(b"\\", b"\\\\") if self.new_parser else path)


def _join_old(first: int, text: bytes, rest: Iterator[tuple[int, bytes]]) -> Statement:
    last, parts = first, [text]
    while parts[-1].endswith(b"\\"):
        parts[-1] = parts[-1][:-1]
        last, line = next(rest, (last, b""))
        # Of a comment among the continued lines, this parser keeps the last character.
        parts.append(line[-1:] if line.startswith(b"#") else line)
    return first, last, b"".join(parts).strip()


def _join_new(first: int, text: bytes, rest: Iterator[tuple[int, bytes]]) -> Statement:
    last, parts = first, [text[:-1]]
    for last, line in rest:
        if line and not line.startswith((b"#", b"//")):
            parts.append(line.removesuffix(b"\\"))
            if not line.endswith(b"\\"):
                return first, last, b" ".join(parts).strip()
    return first, last, UNFINISHED


def check_encoding(name: str, text: bytes) -> None:
    """The ways of saving a file that leave DAGMan unable to read any of it."""
    remedy = "Save the file as UTF-8 without a byte-order mark, with LF or CRLF line ends."
    if text.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        raise DagError("DAGMan cannot read past a byte-order mark.", remedy, f"{name}:1")
    if b"\n" not in text and b"\r" in text.strip():
        raise DagError("DAGMan does not take a lone CR for a line's end.", remedy, f"{name}:1")
    if (at := text.find(b"\0")) >= 0:
        line = text.count(b"\n", 0, at) + 1
        raise DagError("This line holds a NUL byte.", remedy, f"{name}:{line}")


def shown(text: bytes) -> str:
    """Text from a DAG file, fit for a message."""
    readable = os.fsdecode(text[:200]).encode(errors="replace").decode()
    return "".join(letter if letter.isprintable() else "?" for letter in readable)
