"""condor_submit_dag's command line, and the one that it gives to DAGMan."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from dagwarden.errors import DagError

SWITCHES = (
    "-AllowVersionMismatch -AlwaysRunPost -do_recurse -dont_suppress_notification -DoRecovery "
    "-DontAlwaysRunPost -Dot -DryRun -DumpRescue -Force -import_env -no_recurse -no_submit "
    "-SetupOnly -suppress_notification -terse -update_submit -UseDagDir -Valgrind -Verbose"
)
TAKE_TEXT = (
    "-Append -Batch-Name -Config -CsdVersion -Dag -DAGMan -include_env -insert_env "
    "-insert_sub_file -load_save -Lockfile -Notification -outfile_dir -Remote -RescueFile "
    "-schedd-address-file -schedd-daemon-ad-file"
)
TAKE_NUMBER = (
    "-AutoRescue -Debug -DoRescueFrom -MaxHold -MaxIdle -MaxJobs -MaxPost -MaxPre -Priority "
    "-SubmitMethod"
)
NUMERIC = frozenset(TAKE_NUMBER.lower().split())
WITH_VALUE = NUMERIC | frozenset(TAKE_TEXT.lower().split())
FLAGS = sorted(WITH_VALUE | frozenset(SWITCHES.lower().split()))
SHORT = {"-a": "-append", "-v": "-verbose"}
# Any HTCondor daemon takes these before DAGMan's own, with so many values.
DAEMON_FLAGS = {"-f": 0, "-l": 1, "-p": 1}


@dataclass(frozen=True)
class Invocation:
    cwd: Path
    names: tuple[str, ...]  # the DAG files as typed
    options: tuple[tuple[str, str | None], ...]  # each flag in full and in lower case
    is_dagmans: bool = False
    may_run_elsewhere: bool = False  # than in `cwd`: a script can change folder before it submits

    @classmethod
    def parse(cls, arguments: Sequence[str], cwd: Path) -> Self:
        """Options may stand before or after the DAG files."""
        names: list[str] = []
        options: list[tuple[str, str | None]] = []
        words = iter(arguments)
        for word in words:
            if not word.startswith("-"):
                names.append(word)
            elif not (flag := _full_flag(word)):
                raise DagError(
                    f"{word} is not an option for submitting a DAG.",
                    "condor_submit_dag -help lists the options.",
                )
            elif flag == "-dag":
                names.append(_value_of(flag, next(words, "")))
            else:
                value = _value_of(flag, next(words, "")) if flag in WITH_VALUE else None
                options.append((flag, value))
        if not names or not all(names):
            raise DagError("No DAG file was given.", "Name the DAG file to guard.")
        return cls(cwd.absolute(), tuple(names), tuple(options))

    @classmethod
    def of_dagman(cls, arguments: Sequence[str], cwd: Path, config: str) -> Self:
        """What a starting DAGMan is asked. Flags that we do not know are left to it."""
        # condor_submit_dag has already done what -force asks.
        known = [pair for pair in dagman_options(arguments) if pair[0] not in ("", "-force")]
        options = [(flag, words[-1] if flag in WITH_VALUE else None) for flag, words in known]
        names = tuple(words[-1] for flag, words in known if flag == "-dag")
        return cls(cwd, names, (*options, ("-config", config)), is_dagmans=True)

    @property
    def dags(self) -> list[Path]:
        return [self.cwd / name for name in self.names]

    @property
    def no_submit(self) -> bool:
        return self.has("-no_submit")

    def has(self, flag: str) -> bool:
        return any(flag == given for given, _ in self.options)

    def value(self, flag: str) -> str | None:
        return dict(self.options).get(flag)

    def beside_dag(self, suffix: str) -> Path:
        """A file that HTCondor names after the primary DAG file."""
        return self.cwd / (self.names[0] + suffix)

    @property
    def lock(self) -> Path:
        given = self.is_dagmans and self.value("-lockfile")  # condor_submit_dag ignores it
        return self.cwd / (given or self.beside_dag(".lock"))

    @property
    def is_recovering(self) -> bool:
        return self.lock.exists() or self.has("-dorecovery")

    @property
    def schedd_environment(self) -> dict[str, str]:
        """The variables that lead HTCondor's tools to the schedd that the options name."""
        return {
            "_CONDOR" + flag.upper().replace("-", "_"): str(self.cwd / path)
            for flag in ("-schedd-address-file", "-schedd-daemon-ad-file")
            if (path := self.value(flag))
        }


def dagman_options(arguments: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each option's flag in full, or "" if it is not one of DAGMan's, and its words as given."""
    words = iter(arguments)
    for word in words:
        flag = "" if word in DAEMON_FLAGS else _full_flag(word)
        yield flag, [word, *islice(words, DAEMON_FLAGS.get(word, flag in WITH_VALUE))]


def _full_flag(word: str) -> str:
    """An abbreviation means the first flag in the alphabet that it begins."""
    typed = SHORT.get(word.lower(), word.lower())
    return next((flag for flag in FLAGS if len(typed) > 1 and flag.startswith(typed)), "")


def _value_of(flag: str, word: str) -> str:
    if flag in NUMERIC and not re.fullmatch("[-+]?[0-9]+", word):
        raise DagError(f"The option {flag} needs a whole number.", f"Write it as: {flag} 1")
    if flag not in NUMERIC and word[:1] in ("", "-"):
        raise DagError(f"The option {flag} needs a value.", "Give one right after it.")
    return word
