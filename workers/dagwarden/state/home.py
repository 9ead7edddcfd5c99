"""Where one user's service keeps its files on one access point."""

from __future__ import annotations

import hashlib
import os
import re
import socket
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dagwarden.errors import ServiceError
from dagwarden.files import find_tmp_folder, make_tmp_folder

SETTINGS_FILE = "dagwarden.toml"
SOCKET = "redis.sock"
LONGEST_SOCKET_PATH = 100  # sun_path holds 104 to 108 bytes
URL_SAFE = re.compile(r"[A-Za-z0-9_./-]+")  # Celery takes the socket's path in a URL


@dataclass(frozen=True)
class Home:
    """Access points may share `root` over NFS, so each keeps its state in a folder of its own."""

    root: Path
    host: str

    @classmethod
    def locate(cls) -> Self:
        root = os.environ.get("DAGWARDEN_HOME") or "~/.dagwarden"
        return cls(Path(root).expanduser().resolve(), socket.gethostname())

    @property
    def id(self) -> str:
        """Tells this service from the others that use the same Redis."""
        identity = os.fsencode(f"{self.host}\0{self.root}")
        return hashlib.sha256(identity).hexdigest()[:16]

    @property
    def settings(self) -> Path:
        return self.root / SETTINGS_FILE

    @property
    def state(self) -> Path:
        return self.root / self.host

    @property
    def dags(self) -> Path:
        """One registration for each DAG: what the service finds again when Redis is lost."""
        return self.state / "dags"

    @property
    def spool(self) -> Path:
        return self.state / "spool"

    @property
    def logs(self) -> Path:
        return self.state / "logs"

    @property
    def redis_data(self) -> Path:
        return self.state / "redis"

    @property
    def endpoint(self) -> Path:
        """How the POST shim reaches Redis. It may hold a password."""
        return self.state / "endpoint"

    @property
    def shared_exclusions(self) -> Path:
        """The places that this user's DAGs have excluded lately."""
        return self.state / "exclusions.json"

    @property
    def revive(self) -> Path:
        """The program that a starting DAGMan runs to bring the service back."""
        return self.state / "revive"

    @property
    def plan(self) -> Path:
        """How the service was started. It may hold a password."""
        return self.state / "service.json"

    @property
    def lock(self) -> Path:
        return self.state / "supervisor.lock"

    @property
    def lease(self) -> Path:
        """Shared by those who are bringing the service work, and taken by one that leaves."""
        return self.state / "lease.lock"

    @property
    def events(self) -> Path:
        return self.state / "events.jsonl"

    @property
    def submit_lock(self) -> Path:
        """Two submissions of one DAG at once would each find that it is not running."""
        return self.state / "submit.lock"

    @property
    def schedd_turn(self) -> Path:
        """Held during each call to a schedd."""
        return self.state / "schedd.lock"

    @property
    def hooks(self) -> Path:
        return self.root / "hooks"

    @property
    def processes(self) -> Path:
        return self.state / "processes.json"

    @property
    def url(self) -> Path:
        """The exporter's address. It stays after `down`, so the next start tries the same port."""
        return self.state / "url"

    @property
    def redis_socket(self) -> Path:
        """In the state folder, unless its path does not suit a socket and one in /tmp exists."""
        elsewhere = self._tmp_name and find_tmp_folder(self._tmp_name)
        return (elsewhere or self.state) / SOCKET

    def make_socket_folder(self) -> None:
        if self._tmp_name:
            make_tmp_folder(self._tmp_name)

    @property
    def _tmp_name(self) -> str | None:
        beside = str(self.state / SOCKET)
        suits = len(beside) <= LONGEST_SOCKET_PATH and URL_SAFE.fullmatch(beside)
        return None if suits else f"dagwarden-{self.id}"

    def create(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in (self.state, self.dags, self.spool, self.logs, self.redis_data):
                make_private_folder(folder)
        except OSError as error:
            raise ServiceError(
                f"Cannot create the state folder ({error.strerror}).",
                "Set DAGWARDEN_HOME to a folder that you can write.",
                str(error.filename),
            ) from None


def make_private_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise ServiceError("This is not a folder of yours.", "Have it removed.", str(folder))
    if found.st_mode & 0o077:
        folder.chmod(0o700)
