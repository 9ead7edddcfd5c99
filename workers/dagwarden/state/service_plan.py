"""How the service was started, kept so that it can be found, and started the same way again."""

from __future__ import annotations

import fcntl
import os
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote

import msgspec

from dagwarden.config import SERVICE_SETTINGS, Settings, load_settings
from dagwarden.state.home import Home
from dagwarden.state.stored import Stored


@dataclass(frozen=True)
class _Started:
    settings: dict[str, Any]


@dataclass(frozen=True)
class ServicePlan:
    home: Home
    settings: Settings

    @property
    def owns_redis(self) -> bool:
        return self.settings.redis_url is None

    @cached_property
    def redis_url(self) -> str:
        return self.settings.redis_url or f"unix://{quote(bytes(self.home.redis_socket))}"

    @classmethod
    def load(cls, home: Home) -> Self:
        """The plan of the running or last service, or else one from the user's settings."""
        started = _file(home).load()
        return cls(
            home,
            msgspec.convert(started.settings, Settings)
            if started
            else load_settings(home.settings),
        )

    def save(self) -> None:
        _file(self.home).save(_Started({n: getattr(self.settings, n) for n in SERVICE_SETTINGS}))


def _file(home: Home) -> Stored[_Started]:
    return Stored(home.plan, _Started, "Run: dagwarden up")


def supervisor_pid(home: Home) -> int | None:
    """The running supervisor, told by its lock, so a reused process id cannot mislead."""
    layout = "hhqqi4x"  # Linux's struct flock
    try:
        with home.lock.open("rb") as lock:
            asked = struct.pack(layout, fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
            kind, *_, pid = struct.unpack(layout, fcntl.fcntl(lock, fcntl.F_GETLK, asked))
    except (FileNotFoundError, NotADirectoryError):
        return None
    return None if kind == fcntl.F_UNLCK else int(pid)


def exporter_url(home: Home) -> str | None:
    try:
        return home.url.read_text().strip()
    except (FileNotFoundError, NotADirectoryError):
        return None
