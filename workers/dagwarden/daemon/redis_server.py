"""The user's private Redis."""

from __future__ import annotations

import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

from dagwarden.errors import ServiceError, StoreError
from dagwarden.state.home import Home, make_private_folder

OLDEST_REDIS = 7
PROGRAMS = ("redis-server", "valkey-server")
UNREADABLE_DATA = ("redis-check-aof", "valkey-check-aof", "AOF manifest", "Error reading the RDB")
log = logging.getLogger(__name__)


class Program(NamedTuple):
    path: str
    version: str


def program() -> Program:
    """The first that is new enough. An older one starts, and then refuses every script."""
    problem = "Neither redis-server nor valkey-server is on PATH."
    # A notebook or cron may run our Python without its environment's folder on PATH.
    search = os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)])
    for path in filter(None, (shutil.which(name, path=search) for name in PROGRAMS)):
        version = _version_of(path)
        if version and _is_new_enough(version):
            return Program(path, version)
        problem = f"{path} is version {version}, too old." if version else f"{path} does not run."
    raise ServiceError(
        problem,
        f"Install Redis {OLDEST_REDIS} or later, or Valkey (without root: micromamba install "
        "-c conda-forge valkey-server), or set redis_url in dagwarden.toml.",
    )


def require_version(version: str, place: str) -> None:
    if not _is_new_enough(version):
        remedy = f"Use Redis {OLDEST_REDIS} or later, or Valkey."
        raise StoreError(f"This is Redis {version}.", remedy, place)


def _is_new_enough(version: str) -> bool:
    return int(version.partition(".")[0]) >= OLDEST_REDIS


def _version_of(path: str) -> str | None:
    try:
        said = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return found[1] if (found := re.search(r"v=(\d[\d.]*)", said.stdout)) else None


def run(home: Home, socket: Path) -> NoReturn:
    make_private_folder(socket.parent)
    _set_aside_unreadable_data(home)
    options = {
        "port": "0",
        "unixsocket": str(socket),
        "unixsocketperm": "600",
        "dir": str(home.redis_data),
        "appendonly": "yes",
        "appendfsync": "everysec",
        "auto-aof-rewrite-min-size": "16mb",
        "save": "",
        "maxmemory-policy": "noeviction",
    }
    path = program().path
    os.execv(
        path, [path, *(word for name, value in options.items() for word in (f"--{name}", value))]
    )


def _set_aside_unreadable_data(home: Home) -> None:
    """Counts are rebuilt from the DAGs' logs, which is better than a Redis that never starts."""
    last_start = (home.logs / "redis.log").read_text(errors="replace").rpartition("is starting")[2]
    if "Ready to accept" not in last_start and any(sign in last_start for sign in UNREADABLE_DATA):
        aside = home.redis_data.with_suffix(".unreadable")
        log.warning("Redis cannot read its data. Moving it to %s.", aside)
        shutil.rmtree(aside, ignore_errors=True)
        home.redis_data.rename(aside)
        make_private_folder(home.redis_data)
