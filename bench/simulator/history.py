"""Imports the released policy from the repository's history, under a package name of its own."""

from __future__ import annotations

import io
import re
import subprocess
import sys
import tarfile
from functools import cache
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

COMMIT = "bcbfd37"
PACKAGE = "released_dagwarden"
REPOSITORY = Path(__file__).parents[2]


class HistoryError(Exception):
    pass


@cache
def released_module(name: str) -> ModuleType:
    _install_importer()
    return import_module(f"{PACKAGE}.{name}")


@cache
def _install_importer() -> None:
    sys.meta_path.append(_Importer(_sources()))


def _sources() -> dict[str, bytes]:
    """By module name."""
    tree = f"{COMMIT}:workers/dagwarden"
    command = ["git", "-C", str(REPOSITORY), "archive", tree, "model.py", "policy"]
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        raise HistoryError(
            f"{done.stderr.decode()}To get commit {COMMIT}, run `git fetch --unshallow`."
        )
    sources = {PACKAGE: b""}
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        for member in archive:
            if file := archive.extractfile(member):
                name = member.name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
                text = re.sub(rb"(?m)^from dagwarden\b", f"from {PACKAGE}".encode(), file.read())
                sources[f"{PACKAGE}.{name}"] = text
    return sources


class _Importer(MetaPathFinder, Loader):
    def __init__(self, sources: dict[str, bytes]) -> None:
        self._sources = sources

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self, is_package=True) if fullname in self._sources else None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        exec(compile(self._sources[name], name, "exec", dont_inherit=True), vars(module))
