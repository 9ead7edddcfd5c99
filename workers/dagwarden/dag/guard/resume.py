"""Finds the rescue or save file that a run resumes from, and puts it beside the copy."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from dagwarden.dag.invocation import Invocation
from dagwarden.dag.layout import Scope
from dagwarden.dag.parse.settings import DagmanSettings
from dagwarden.errors import DagError
from dagwarden.files import replace_file

BROUGHT_IN = b"# Brought in by dagwarden\n"
# Holds a rescue file's number, which DAGMan counts on from, and refuses to be run.
PLACEHOLDER = BROUGHT_IN + b"REJECT\n"
_RESCUE_SUFFIX = re.compile(r"(?:_multi)?\.rescue(\d{3})")


def rescue_suffixes(dag: Path) -> Iterator[tuple[str, int]]:
    """The suffix and number of each rescue file of this DAG file."""
    with suppress(FileNotFoundError):
        for name in sorted(os.listdir(dag.parent)):
            if name.startswith(dag.name) and (
                found := _RESCUE_SUFFIX.fullmatch(name, len(dag.name))
            ):
                yield found[0], int(found[1])


def numbered_rescues(invocation: Invocation) -> dict[int, str]:
    multi = len(invocation.names) > 1
    found = rescue_suffixes(invocation.dags[0])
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


def bring_in(invocation: Invocation, copy: Path, chosen: Path | None, progress: bytes) -> None:
    """If this fails half-way, a DAGMan can still resume from what the last start brought in."""
    suffixes = [] if invocation.has("-force") else list(numbered_rescues(invocation).values())
    for suffix in suffixes:
        text = progress if invocation.beside_dag(suffix) == chosen else PLACEHOLDER
        replace_file(Path(f"{copy}{suffix}"), text)
    clear(copy, keep=suffixes)


def clear(copy: Path, keep: Collection[str] = ()) -> None:
    for suffix, _ in rescue_suffixes(copy):
        if suffix not in keep:
            Path(f"{copy}{suffix}").unlink()


def retire_later_rescues(invocation: Invocation, settings: DagmanSettings) -> None:
    """What DAGMan does when a rescue file is chosen, and would now do only beside the copy."""
    if (kept := _chosen_number(invocation)) is not None:
        for number, suffix in numbered_rescues(invocation).items():
            if kept < number <= settings.number("DAGMAN_MAX_RESCUE_NUM"):
                invocation.beside_dag(suffix).replace(invocation.beside_dag(f"{suffix}.old"))
