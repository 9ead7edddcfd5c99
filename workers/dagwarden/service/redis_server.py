"""The user's private Redis."""

from __future__ import annotations

import logging
import os
import shutil
from typing import NoReturn

from dagwarden.errors import ServiceError
from dagwarden.home import Home, make_private_folder

PROGRAMS = ("redis-server", "valkey-server")
UNREADABLE_DATA = ("redis-check-aof", "valkey-check-aof", "AOF manifest", "Error reading the RDB")
log = logging.getLogger(__name__)


def program() -> str:
    if found := next(filter(None, map(shutil.which, PROGRAMS)), None):
        return found
    raise ServiceError(
        "Neither redis-server nor valkey-server is on PATH.",
        "Install Redis 7 or Valkey (without root: micromamba install -c conda-forge redis-server), "
        "or set redis_url in dagwarden.toml.",
    )


def run(home: Home) -> NoReturn:
    make_private_folder(home.redis_socket.parent)
    _set_aside_unreadable_data(home)
    options = {
        "port": "0",
        "unixsocket": str(home.redis_socket),
        "unixsocketperm": "600",
        "dir": str(home.redis_data),
        "appendonly": "yes",
        "appendfsync": "everysec",
        "auto-aof-rewrite-min-size": "16mb",
        "save": "",
        "maxmemory-policy": "noeviction",
    }
    path = program()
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
