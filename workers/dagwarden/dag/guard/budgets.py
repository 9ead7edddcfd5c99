"""Translates the RETRY lines of rescue and save files between the user's numbers and the copy's.

The user's side only ever holds the user's own numbers, so plain condor_submit_dag can resume.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from dagwarden.dag.guard.scripts import retry_line
from dagwarden.dag.layout import Scope
from dagwarden.dag.parse.workflow import Workflow
from dagwarden.errors import DagError
from dagwarden.files import replace_file

BUDGETS_FORMAT = b"dagwarden-budgets 1"
_RETRY = re.compile(
    rb"(?im)^(?:# \d+ of \d+ retries.*\n)?[ \t]*RETRY[ \t]+(\S+)[ \t]+(\d{1,10})\b"
    rb"(?:[ \t]+UNLESS[-_]EXIT[ \t]+(-?\d{1,10}))?.*\n?"
)


class Budget(NamedTuple):
    retries: int  # the user's
    extra: int
    unless_exit: int


def adopt_retries(workflow: Workflow, rescue: bytes) -> None:
    """A rescue file's RETRY lines override the DAG's."""
    for name, count, unless in _RETRY.findall(rescue):
        if node := workflow.nodes.get(name):
            node.retries, node.unless_exit = int(count), int(unless or 0) or node.unless_exit


def for_the_copy(rescue: bytes, budgets: Mapping[bytes, Budget]) -> bytes:
    """Without the RETRY lines that the copy has taken over."""
    return _RETRY.sub(lambda found: b"" if found[1] in budgets else found[0], rescue)


def for_the_user(rescue: bytes, scope: Scope) -> bytes:
    budgets = _load(scope)

    def mend(found: re.Match[bytes]) -> bytes:
        if (budget := budgets.get(found[1])) is None:
            return found[0]
        # With DAGMAN_RESET_RETRIES_UPON_RESCUE off, DAGMan writes the retries that are left.
        left = max(0, int(found[2]) - budget.extra)
        return retry_line(found[1], left, budget.unless_exit) + b"\n" if budget.retries else b""

    return _RETRY.sub(mend, rescue)


def save(scope: Scope, budgets: Mapping[bytes, Budget]) -> None:
    rows = [b"%s %d %d %d" % (name, *budget) for name, budget in budgets.items()]
    replace_file(scope.budgets, b"\n".join([BUDGETS_FORMAT, *rows]))


def _load(scope: Scope) -> dict[bytes, Budget]:
    heading, *rows = scope.budgets.read_bytes().split(b"\n")
    if heading != BUDGETS_FORMAT:
        raise DagError(
            "Another version of dagwarden left a rescue file here.",
            "Resume the DAG with that version, or remove this folder to do without the file.",
            str(scope.folder),
        )
    split = (row.rsplit(b" ", 3) for row in rows)
    return {name: Budget(*map(int, numbers)) for name, *numbers in split}
