"""The supervisor's child processes: forking them, recording them, and ending them.

Forking from one process that has imported everything lets them share most of their memory.
"""

from __future__ import annotations

import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
from setproctitle import setproctitle

from dagwarden.state.home import Home
from dagwarden.state.process import Process
from dagwarden.state.stored import Stored

LOG_BYTES = 5_000_000
STOP_SECONDS = 10.0
log = logging.getLogger(__name__)


def fork(name: str, work: Callable[[], object], log_file: Path) -> int:
    """Each child leads a process group, so that its own children can be ended with it."""
    if pid := os.fork():
        with suppress(OSError):
            os.setpgid(pid, pid)
        return pid
    status = 1
    try:
        os.setpgid(0, 0)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        setproctitle(f"dagwarden {name}")
        with suppress(OSError), log_file.open("ab") as output:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
        work()
        status = 0
    except Exception:
        log.exception("%s failed", name)
    finally:
        with suppress(OSError):
            sys.stderr.flush()
        os._exit(status)


def end_group(leader: int, number: int = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


class Recorded(msgspec.Struct):
    parts: dict[str, Process] = {}


def record(home: Home, pids: Mapping[str, int]) -> None:
    """So that a later supervisor, or `down`, can end what a killed one left."""
    with suppress(OSError):
        parts = {name: Process.of(pid) for name, pid in pids.items()}
        Stored(home.processes, Recorded, sync=False).save(Recorded(parts))


def recorded(home: Home) -> dict[str, int]:
    """Those that are still the processes that were recorded."""
    parts = (Stored(home.processes, Recorded).load_if_sound() or Recorded()).parts
    return {name: process.pid for name, process in parts.items() if process.exists}


def end_recorded(home: Home) -> None:
    end(recorded(home))
    home.processes.unlink(missing_ok=True)


def end(pids: Mapping[str, int]) -> None:
    """Only Redis has anything to save: all else keeps its state there."""
    for name, pid in pids.items():
        end_group(pid, signal.SIGTERM if name == "redis" else signal.SIGKILL)
        end_group(pid, signal.SIGCONT)
    deadline = time.monotonic() + STOP_SECONDS
    while any(map(is_alive, pids.values())):
        if time.monotonic() > deadline:
            for pid in pids.values():
                end_group(pid)
        time.sleep(0.01)


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def trim_logs(folder: Path) -> None:
    """Each log keeps one earlier part. Its writers append, so it can be emptied under them."""
    for path in folder.glob("*.log"):
        with suppress(OSError):
            if path.stat().st_size > LOG_BYTES:
                with path.open("r+b") as file:
                    file.seek(-LOG_BYTES, os.SEEK_END)
                    last = file.read(LOG_BYTES)
                    file.truncate(0)
                path.with_suffix(".log.1").write_bytes(last)
