"""A process, named so that no later one is taken for it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple, Self


class Process(NamedTuple):
    pid: int
    birth: str | None  # the boot and the tick at which it started, which no clock step changes

    @classmethod
    def of(cls, pid: int) -> Self:
        try:
            tick = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
            return cls(pid, f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {tick}")
        except OSError:
            return cls(pid, None)

    @property
    def exists(self) -> bool:
        return self.birth is not None and self == self.of(self.pid)
