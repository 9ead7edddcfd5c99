"""Carries rescue and save files between the user's DAG and its copy.

DAGMan names them after the file that it runs, and writes our inflated RETRY lines into them.
The user's side only ever holds the user's own numbers, so plain condor_submit_dag can resume.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dagwarden.dag.invocation import Invocation
from dagwarden.dag.layout import Scope
from dagwarden.dag.scripts import retry_line
from dagwarden.dag.settings import DagmanSettings
from dagwarden.dag.workflow import Workflow
from dagwarden.errors import DagError
from dagwarden.files import replace_file
from dagwarden_shim.post import Ledger

BUDGETS_FORMAT = b"dagwarden-budgets 1"
BROUGHT_IN = b"# Brought in by dagwarden\n"
# Holds a rescue file's number, which DAGMan counts on from, and refuses to be run.
PLACEHOLDER = BROUGHT_IN + b"REJECT\n"
_RETRY = re.compile(
    rb"(?im)^(?:# \d+ of \d+ retries.*\n)?[ \t]*RETRY[ \t]+(\S+)[ \t]+(\d{1,10})\b"
    rb"(?:[ \t]+UNLESS[-_]EXIT[ \t]+(-?\d{1,10}))?.*\n?"
)
_RESCUE_SUFFIX = re.compile(r"(?:_multi)?\.rescue(\d{3})")


class Budget(NamedTuple):
    retries: int  # the user's
    extra: int
    unless_exit: int


def rescue_files(dag: Path) -> Iterator[tuple[str, int]]:
    """The suffix and number of each rescue file of this DAG file."""
    with suppress(FileNotFoundError):
        for name in sorted(os.listdir(dag.parent)):
            if name.startswith(dag.name) and (
                found := _RESCUE_SUFFIX.fullmatch(name, len(dag.name))
            ):
                yield found[0], int(found[1])


def numbered_rescues(invocation: Invocation) -> dict[int, str]:
    multi = len(invocation.names) > 1
    found = rescue_files(invocation.dags[0])
    return {number: suffix for suffix, number in found if suffix.startswith("_") == multi}


def starting_point(invocation: Invocation, settings: DagmanSettings) -> Path | None:
    """The save or rescue file that DAGMan reads after the DAG."""
    if save := invocation.value("-load_save"):
        return _existing(save_path(invocation, save, invocation.cwd), "-load_save")
    if named := invocation.value("-rescuefile"):
        return _existing(invocation.cwd / named, "-RescueFile")
    if number := int(invocation.value("-dorescuefrom") or 0):
        return _existing(invocation.beside_dag(f"{_stem(invocation)}{number:03}"), "-DoRescueFrom")
    given = invocation.value("-autorescue")
    automatic = int(given) if given else settings.is_on("DAGMAN_AUTO_RESCUE")
    rescues = numbered_rescues(invocation)
    usable = [number for number in rescues if number <= settings.number("DAGMAN_MAX_RESCUE_NUM")]
    if not automatic or not usable or invocation.has("-force"):
        return None
    return invocation.beside_dag(rescues[max(usable)])


def _stem(invocation: Invocation) -> str:
    return "_multi.rescue" if len(invocation.names) > 1 else ".rescue"


def _chosen_number(invocation: Invocation) -> int | None:
    """The rescue file that the user chose. To DAGMan, a name that it would not give is number 0."""
    if named := invocation.value("-rescuefile"):
        found = re.match(re.escape(invocation.names[0] + _stem(invocation)) + "([0-9]+)", named)
        return int(found[1]) if found else 0
    return int(invocation.value("-dorescuefrom") or 0) or None


def progress_path(invocation: Invocation, scope: Scope) -> Path:
    """DAGMan reads a number from the name that -RescueFile gives, and hands it to sub-DAGs."""
    if invocation.has("-rescuefile") and (number := _chosen_number(invocation)):
        return scope.copies / f"{invocation.dags[0].name}{_stem(invocation)}{number:03}.chosen"
    return scope.progress


def save_path(invocation: Invocation, name: str, folder: Path) -> Path:
    return folder / name if "/" in name else invocation.dags[0].parent / "save_files" / name


def _existing(path: Path, option: str) -> Path:
    if not path.is_file():
        raise DagError(f"{option} names a file that does not exist.", "Check it.", str(path))
    return path


def adopt_retries(workflow: Workflow, rescue: bytes) -> None:
    """A rescue file's RETRY lines override the DAG's."""
    for name, count, unless in _RETRY.findall(rescue):
        if node := workflow.nodes.get(name):
            node.retries, node.unless_exit = int(count), int(unless or 0) or node.unless_exit


def for_the_copy(rescue: bytes, budgets: Mapping[bytes, Budget]) -> bytes:
    """Without the RETRY lines that the copy has taken over."""
    return BROUGHT_IN + _RETRY.sub(lambda found: b"" if found[1] in budgets else found[0], rescue)


def for_the_user(rescue: bytes, scope: Scope) -> bytes:
    budgets = load_budgets(scope)

    def mend(found: re.Match[bytes]) -> bytes:
        if (budget := budgets.get(found[1])) is None:
            return found[0]
        left = budget.retries
        # With DAGMAN_RESET_RETRIES_UPON_RESCUE off, DAGMan writes the retries that are left.
        if used := budget.retries + budget.extra - int(found[2]):
            refunds = len(Ledger(str(scope.ledgers), os.fsdecode(found[1]), None).refunded)
            left = min(left, max(0, left - used + refunds))
        return retry_line(found[1], left, budget.unless_exit) + b"\n" if budget.retries else b""

    return _RETRY.sub(mend, rescue)


def bring_in(invocation: Invocation, copy: Path, chosen: Path | None, progress: bytes) -> None:
    clear(copy)
    for suffix in () if invocation.has("-force") else numbered_rescues(invocation).values():
        text = progress if invocation.beside_dag(suffix) == chosen else PLACEHOLDER
        replace_file(Path(f"{copy}{suffix}"), text)


def hand_back(scope: Scope, dag: Path) -> None:
    """Give the user each rescue file that DAGMan has written for the copy."""
    for written, target in rescue_targets(scope, dag).items():
        export(written, target, scope, dag)


def rescue_targets(scope: Scope, dag: Path) -> dict[Path, Path]:
    copy = scope.copies / dag.name
    return {Path(f"{copy}{suffix}"): Path(f"{dag}{suffix}") for suffix, _ in rescue_files(copy)}


def export(written: Path, target: Path, scope: Scope, dag: Path) -> None:
    changed = written.stat().st_mtime_ns
    if target.exists() and target.stat().st_mtime_ns > changed:
        return
    if not (text := written.read_bytes()).startswith(BROUGHT_IN):
        text = text.replace(bytes(scope.copies / dag.name), bytes(dag), 1)
        replace_file(target, for_the_user(text, scope))
        # DAGMan may still be writing. With this time on it, the rest is not taken for older.
        os.utime(target, ns=(changed, changed))


def clear(copy: Path) -> None:
    for suffix, _ in rescue_files(copy):
        Path(f"{copy}{suffix}").unlink()


def retire_later_rescues(invocation: Invocation, settings: DagmanSettings) -> None:
    """What DAGMan does when a rescue file is chosen, and would now do only beside the copy."""
    if (kept := _chosen_number(invocation)) is not None:
        for number, suffix in numbered_rescues(invocation).items():
            if kept < number <= settings.number("DAGMAN_MAX_RESCUE_NUM"):
                invocation.beside_dag(suffix).replace(invocation.beside_dag(f"{suffix}.old"))


def save_budgets(scope: Scope, budgets: Mapping[bytes, Budget]) -> None:
    rows = [b"%s %d %d %d" % (name, *budget) for name, budget in budgets.items()]
    replace_file(scope.budgets, b"\n".join([BUDGETS_FORMAT, *rows]))


def load_budgets(scope: Scope) -> dict[bytes, Budget]:
    heading, *rows = scope.budgets.read_bytes().split(b"\n")
    if heading != BUDGETS_FORMAT:
        raise DagError(
            "Another version of dagwarden left a rescue file here.",
            "Resume the DAG with that version, or remove this folder to do without the file.",
            str(scope.folder),
        )
    split = (row.rsplit(b" ", 3) for row in rows)
    return {name: Budget(*map(int, numbers)) for name, *numbers in split}
