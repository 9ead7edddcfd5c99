"""How the service was started, kept so that it can be found, and started the same way again."""

from __future__ import annotations

import fcntl
import json
import os
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from urllib.parse import quote

import msgspec

from dagwarden.config import SERVICE_SETTINGS, Settings, load_settings
from dagwarden.errors import ServiceError
from dagwarden.files import replace_file
from dagwarden.state.home import Home

FORMAT = 1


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
        try:
            stored = json.loads(home.plan.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return cls(home, load_settings(home.settings))
        except (OSError, ValueError) as error:
            problem = f"Cannot read how the service was started ({error})."
            raise ServiceError(problem, "Run: dagwarden up", str(home.plan)) from None
        if stored["format"] != FORMAT:
            raise ServiceError("A later version wrote this.", "Upgrade dagwarden.", str(home.plan))
        return cls(home, msgspec.convert(stored["settings"], Settings))

    def save(self) -> None:
        settings = {name: getattr(self.settings, name) for name in SERVICE_SETTINGS}
        stored = {"format": FORMAT, "settings": settings}
        replace_file(self.home.plan, json.dumps(stored))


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
