"""A JOB whose program is DAGMan, or a wrapper of it: Pegasus runs a sub-workflow so.

Its submit file may not exist until its PRE script has run, so the choice is made late, in two
steps. A scheduler-universe job whose text has the word -Dag is submitted with our launcher as its
Cmd. The launcher sees the real arguments, and guards the DAG only if they are DAGMan's.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from dagwarden.dag.layout import Scope
from dagwarden.errors import DagError

DAG_FLAG = re.compile(rb"""(?i)[\s"'=]-dag\b""")
# Any of these tells a wrapper of DAGMan from a program that has a -dag option of its own.
DAGMANS_WORDS = ("-l .", "-Lockfile", "-CsdVersion", "-AutoRescue", "-AllowVersionMismatch")
LONGEST_SCRIPT = 1 << 16
# `start` and `resume` are as in any launcher. A name of ours is not one that the job exports.
LAUNCH = """\
#!/bin/sh
from_ad() {{ command -p sed -n "s/^$1 = \\"*//p" "$_CONDOR_JOB_AD" | command -p sed 's/"$//'; }}
dagwarden_program=$(from_ad DagwardenProgram)
case $dagwarden_program,$(from_ad TransferExecutable) in
    /*) ;;
    *,false) dagwarden_program=$PWD/$dagwarden_program ;;
    *) dagwarden_program=$(from_ad DagwardenSubmitDir)/$dagwarden_program ;;
esac
if [ ! -x "$dagwarden_program" ]; then
    echo "dagwarden: $dagwarden_program is missing or not executable" >&2
    exit 1 # after 126 or 127, DAGMan's usual on_exit_remove would start it again and again
fi
case "${{dagwarden_program##*/}} $* " in
    "condor_dagman "* | DAGMANS_WORDS) ;;
    *) exec "$dagwarden_program" "$@" ;;
esac
{start} 2>/dev/null && exec {start} {role} "$dagwarden_program" "$@"
{resume}
exec "$dagwarden_program" "$@"
""".replace("DAGMANS_WORDS", " | ".join(f'*" {word} "*' for word in DAGMANS_WORDS))
_ON_ACCESS_POINT = re.compile(rb"(?im)^[ \t]*universe\s*=\s*(scheduler|local)\b")
_PROGRAM = re.compile(rb"(?im)^[ \t]*(executable|shell)\s*=[ \t]*(.*\S)")
_STARTS_DAGMAN = re.compile(rb"(?m)^[^#\n]*\b(condor_dagman|pegasus-dagman|condor_submit_dag)\b")


def submit_lines(scope: Scope) -> list[str]:
    """`executable` stays as it is: submit checks it, and macros may read or set it after these."""
    return [
        "DagwardenMayRunDag.scheduler = true",
        "if ! defined DagwardenSubmitDir",  # the submit filter sets it where it sees -Dag
        "elif defined shell",
        "elif defined DagwardenMayRunDag.$(universe:vanilla)",
        "DagwardenProgram = $(executable:$(cmd))",
        "MY.DagwardenProgram = $Fq(DagwardenProgram)",
        "MY.DagwardenSubmitDir = $Fq(DagwardenSubmitDir)",
        f'MY.Cmd = "{scope.job_launcher}"',
        "endif",
    ]


def why_unguarded(text: bytes, variables: bytes, folder: bytes) -> str | None:
    """If this submit description starts a DAGMan that the launcher cannot stand in for."""
    universe, program = _ON_ACCESS_POINT.search(text), _PROGRAM.search(text)
    if not (universe and program and _starts_dagman(program[2], folder)):
        return None
    if universe[1].lower() == b"local":
        return "outside the scheduler universe"
    words = os.fsdecode(text + variables)
    is_dagman = program[2].endswith(b"condor_dagman") or any(w in words for w in DAGMANS_WORDS)
    if is_dagman and program[1].lower() == b"executable" and DAG_FLAG.search(text + variables):
        return None
    return "without DAGMan's -Dag and -Lockfile among its own arguments"


def refuse_if_it_may_write(program: str, dag: Path) -> None:
    """The copy is made before a wrapper starts, so it would be of the DAG's old text."""
    if re.search(rb"(?m)^[^#\n]*%s(?![\w.])" % re.escape(os.fsencode(dag.name)), _script(program)):
        problem = f"This script names {dag.name}, and so may write it."
        raise DagError(problem, "Leave that to a PRE script.", program)


def _starts_dagman(program: bytes, folder: bytes) -> bool:
    return bool(_STARTS_DAGMAN.search(program + b"\n" + _script(os.path.join(folder, program))))


def _script(path: str | bytes) -> bytes:
    """The start of a program's text, or nothing if it is no script."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return text if (text := file.read(LONGEST_SCRIPT)).startswith(b"#!") else b""
    return b""
