"""Puts back what a running DAGMan needs of the guard folder, should someone delete that."""

from __future__ import annotations

import os
import zlib
from pathlib import Path
from typing import NamedTuple

from dagwarden.dag import layout
from dagwarden.files import replace_file


class File(NamedTuple):
    mode: int
    compressed: bytes


class Backup:
    def __init__(self, folder: Path, scope: layout.Scope, restart: Path) -> None:
        self._signs = [folder / layout.LAUNCHER, scope.copies, scope.started]
        self._was_damaged = False
        paths = [folder / layout.MANIFEST, *(folder / layout.LIBRARY).rglob("*"), restart]
        paths += [*scope.folder.rglob("*"), *self._signs]
        # An old refund file would bring back a wait that has ended.
        paths = [p for p in paths if p.suffix != ".pyc" and p.parent != scope.failed_pre]
        self._links = {path: path.readlink() for path in paths if path.is_symlink()}
        self._folders = {path for path in paths if path.is_dir()} | {restart.parent}
        self._files = {
            path: File(path.stat().st_mode & 0o777, zlib.compress(path.read_bytes(), 1))
            for path in paths
            if path.is_file() and path not in self._links
        }

    def restore(self) -> None:
        """It goes through all once more after a repair, which the deletion may have overtaken."""
        was_damaged, self._was_damaged = self._was_damaged, not all(map(Path.exists, self._signs))
        if not (was_damaged or self._was_damaged):
            return
        for folder in self._folders:
            folder.mkdir(parents=True, exist_ok=True)
        for link, target in self._links.items():
            layout.point_link(link, target)
        for path, file in self._files.items():
            if not os.path.lexists(path):
                replace_file(path, zlib.decompress(file.compressed), mode=file.mode, sync=False)
