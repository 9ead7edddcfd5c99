"""What condor_submit makes of its arguments, and what it says of the jobs that it has queued."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

# Each with the length of its shortest form, in the order in which condor_submit tries them.
WITH_A_VALUE = {
    "dry-run": 3,
    "file": 2,
    "digest": 6,
    "address": 2,
    "remote": 1,
    "name": 1,
    "append": 1,
    "batch-name": 1,
    "batch-id": 1,
    "queue": 1,
    "iterate": 2,
    "table": 5,
    "maxjobs": 3,
    "pool": 2,
    "dump": 2,
}
ALONE = {
    "verbose": 1,
    "terse": 3,
    "disable": 3,
    "debug": 2,
    "spool": 1,
    "factory": 2,
    "unused": 1,
    "single-cluster": 3,
    "allow-crlf-script": 8,
    "help": 1,
    "capabilities": 3,
    "interactive": 1,
}
TAKE_ALL_UP_TO_AN_OPTION = ("queue", "iterate")
_USUAL = re.compile(rb"^(\d+) job\(s\) submitted to cluster (\d+)", re.MULTILINE)
# The last job of -terse's range, or each that -verbose prints.
_LAST = re.compile(rb"^(?:\d+\.\d+ - |\*\* Proc )(\d+)\.(\d+):?$", re.MULTILINE)


class SubmitArguments(NamedTuple):
    file: str | None  # "-" is the standard input
    options: frozenset[str]  # by their full names; one that we do not know, as it was given
    unfinished: str | None  # the last word, if it is an option that lacks its value

    @classmethod
    def parse(cls, words: Sequence[str]) -> Self:
        file, options, rest = None, set(), list(words)
        while rest:
            word = rest.pop(0)
            if word == "-" or not word.startswith("-"):
                file = file if "=" in word else word
                continue
            options.add(name := _full_name(word))
            if name in WITH_A_VALUE and not rest:
                return cls(file, frozenset(options), word)
            value = rest.pop(0) if name in WITH_A_VALUE else None
            file = value if name == "file" else file
            while name in TAKE_ALL_UP_TO_AN_OPTION and rest and not re.match("-.", rest[0]):
                rest.pop(0)
        return cls(file, frozenset(options), None)


def _full_name(word: str) -> str:
    given = word.lstrip("-").partition(":")[0]
    known = (WITH_A_VALUE | ALONE).items()
    return next((n for n, least in known if len(given) >= least and n.startswith(given)), word)


def queued(output: bytes) -> dict[int, int]:
    """By cluster, its number of jobs. -verbose does not tell of a factory."""
    return {
        **{int(cluster): int(jobs) for jobs, cluster in _USUAL.findall(output)},
        **{int(cluster): int(last) + 1 for cluster, last in _LAST.findall(output)},
    }
