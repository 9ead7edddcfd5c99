"""When the service may leave, and how those who bring it work keep it from leaving."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dagwarden.clock import Clock
from dagwarden.state import archive, notices
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration
from dagwarden.state.registry import Registry
from dagwarden.state.watch_order import WatchOrder

ADOPTION_SECONDS = 120.0  # for a DAGMan that has told the spool of itself to be found in the queue


@contextmanager
def wanted(home: Home) -> Iterator[None]:
    """Wait out a service that is leaving. None leaves meanwhile, nor for `idle_seconds` after."""
    with home.lease.open("a+") as lease:
        fcntl.flock(lease, fcntl.LOCK_SH)
        try:
            yield
        finally:
            with suppress(OSError):
                home.lease.touch()


class Idleness:
    def __init__(self, home: Home, seconds: float, clock: Clock) -> None:
        self._home, self._seconds, self._clock = home, seconds, clock
        self._registry = Registry(home)
        self._since = clock.monotonic()
        self._stamps: object = None

    def may_leave(self) -> bool:
        """After a yes, whoever wants the service waits until this process has ended."""
        if not (self._seconds and self._home.revive.exists() and self._is_idle()):
            return False
        lease = os.open(self._home.lease, os.O_RDWR)
        with suppress(BlockingIOError):
            fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self._is_idle():
                return True
        os.close(lease)
        return False

    def _is_idle(self) -> bool:
        now = self._clock.monotonic()
        before, self._stamps = self._stamps, (self._registry.stamp(), self._lease_stamp())
        if self._stamps != before or self._has_work():
            self._since = now
        if (idle := now - self._since) < self._seconds or self._awaits_a_dagman():
            return False
        return idle > notices.TELLING_SECONDS or not any(map(self._owes, self._registry.all()))

    def _has_work(self) -> bool:
        is_awaited = any(each.may_submit_more for each in self._registry.all())
        return (
            is_awaited
            or bool(self._registry.running())
            or WatchOrder.file(self._home).path.exists()
        )

    def _lease_stamp(self) -> int:
        with self._home.lease.open("a") as lease:
            return os.fstat(lease.fileno()).st_mtime_ns

    def _awaits_a_dagman(self) -> bool:
        marks = self._home.spool.glob("*.running")
        with suppress(FileNotFoundError):
            return any(self._clock.time() - m.stat().st_mtime < ADOPTION_SECONDS for m in marks)
        return True

    def _owes(self, run: Registration) -> bool:
        """Its record, its report, a message or a call of a hook."""
        folder = self._registry.folder_of(run.key)
        if not run.ended:
            return False
        has_calls = any(folder.glob("calls/*.json"))
        return has_calls or bool(notices.unfinished(folder)) or not archive.final(folder, run.ended)
