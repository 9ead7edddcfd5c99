"""Gives the user the rescue and save files that DAGMan has written for the copy."""

from __future__ import annotations

import os
from pathlib import Path

from dagwarden.dag.guard.budgets import for_the_user
from dagwarden.dag.guard.resume import BROUGHT_IN, rescue_suffixes
from dagwarden.dag.layout import Scope
from dagwarden.files import replace_file


def rescue_files(scope: Scope, dag: Path) -> None:
    for written, target in rescue_targets(scope, dag).items():
        export(written, target, scope, dag)


def rescue_targets(scope: Scope, dag: Path) -> dict[Path, Path]:
    copy = scope.copies / dag.name
    return {Path(f"{copy}{suffix}"): Path(f"{dag}{suffix}") for suffix, _ in rescue_suffixes(copy)}


def export(written: Path, target: Path, scope: Scope, dag: Path) -> None:
    changed = written.stat().st_mtime_ns
    if target.exists() and target.stat().st_mtime_ns > changed:
        return
    if not (text := written.read_bytes()).startswith(BROUGHT_IN):
        text = text.replace(bytes(scope.copies / dag.name), bytes(dag), 1)
        replace_file(target, for_the_user(text, scope), mode=written.stat().st_mode & 0o666)
        # DAGMan may still be writing. With this time on it, the rest is not taken for older.
        os.utime(target, ns=(changed, changed))
