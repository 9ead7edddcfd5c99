"""What condor_submit makes of its arguments, and what it says of the jobs that it has queued."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

# As condor_submit tries them: a name, its shortest form, and whether a value follows. Others are
# left for condor_submit to judge.
OPTIONS = (
    ("dry-run", 3, True),
    ("file", 2, True),
    ("digest", 6, True),
    ("address", 2, True),
    ("remote", 1, True),
    ("name", 1, True),
    ("append", 1, True),
    ("batch-name", 1, True),
    ("batch-id", 1, True),
    ("queue", 1, True),
    ("iterate", 2, True),
    ("table", 5, True),
    ("maxjobs", 3, True),
    ("pool", 2, True),
    ("dump", 2, True),
    ("help", 1, False),
    ("capabilities", 3, False),
    ("interactive", 1, False),
)
TAKE_ALL_UP_TO_AN_OPTION = ("queue", "iterate")
_USUAL = re.compile(rb"^(\d+) job\(s\) submitted to cluster (\d+)", re.MULTILINE)
# The last job of -terse's range, or each that -verbose prints.
_LAST = re.compile(rb"^(?:\d+\.\d+ - |\*\* Proc )(\d+)\.(\d+):?$", re.MULTILINE)


class SubmitArguments(NamedTuple):
    file: str | None  # "-" is the standard input
    options: frozenset[str]  # by their full names

    @classmethod
    def parse(cls, words: Sequence[str]) -> Self:
        file, options, rest = None, set(), list(words)
        while rest:
            word = rest.pop(0)
            if word == "-" or not word.startswith("-"):
                file = file if "=" in word else word
                continue
            name, has_value = _option(word)
            options.add(name)
            value = rest.pop(0) if has_value and rest else None
            file = value if name == "file" else file
            while name in TAKE_ALL_UP_TO_AN_OPTION and rest and not re.match("-.", rest[0]):
                rest.pop(0)
        return cls(file, frozenset(options))


def _option(word: str) -> tuple[str, bool]:
    given = word.lstrip("-").partition(":")[0]
    for name, shortest, has_value in OPTIONS:
        if len(given) >= shortest and name.startswith(given):
            return name, has_value
    return given, False


def queued(output: bytes) -> dict[int, int]:
    """By cluster, its number of jobs. -verbose does not tell of a factory."""
    return {
        **{int(cluster): int(jobs) for jobs, cluster in _USUAL.findall(output)},
        **{int(cluster): int(last) + 1 for cluster, last in _LAST.findall(output)},
    }
