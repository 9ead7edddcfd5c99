"""One small file for each node whose retry should avoid the pool on which it has just failed.

The template includes it by the node's name, so a detour costs the schedd nothing.
"""

from __future__ import annotations

import logging
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dagwarden.files import replace_file
from dagwarden.job import expressions
from dagwarden.job.expressions import Naming
from dagwarden.store.desired import DETOUR_STEP, detour_end

LONGEST_NAME = 240
log = logging.getLogger(__name__)


class Detours:
    def __init__(self, guard: Path, naming: Naming) -> None:
        self._folder = guard / "retry"
        self._naming = naming
        self._written: dict[str, tuple[str, int]] = {}  # by pool: a file, and when it lapses

    def write(self, detours: Mapping[str, str], now: float) -> int:
        """Returns when they lapse."""
        until = detour_end(now)
        try:
            self._folder.mkdir(exist_ok=True)
            for node, pool in detours.items():
                if "/" not in node and "\0" not in node and len(os.fsencode(node)) < LONGEST_NAME:
                    self._point(f"{self._folder}/{node}.sub", pool, until)
        except OSError as error:
            log.warning("Retries will not avoid their last pool: %s", error)
        return until

    def _point(self, path: str, pool: str, until: int) -> None:
        """A link to the last file with the same text costs a tenth of a new file."""
        last_path, last_until = self._written.get(pool, ("", 0))
        if last_until == until:
            with suppress(OSError):  # the node has one already, or the disk has no links
                os.link(last_path, path)
                return
        text = expressions.detour(pool, self._naming, until)
        replace_file(Path(path), text, sync=False)
        # That node's file may have been the one that stood for another pool.
        self._written = {name: (at, end) for name, (at, end) in self._written.items() if at != path}
        self._written[pool] = path, until

    def remove_lapsed(self, now: float) -> None:
        with suppress(OSError):
            for entry in os.scandir(self._folder):
                if abs(now - entry.stat().st_mtime) > 2 * DETOUR_STEP:
                    os.unlink(entry.path)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
