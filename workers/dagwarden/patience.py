"""Calls on a workflow's own files. Its file system may hang, which must hold up no other."""

from __future__ import annotations

import errno
import os
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

WAIT_SECONDS = 0.5
SHORT_WAIT_SECONDS = 0.02  # while another call is late: many workflows may share a file system
OVERDUE_SECONDS = 3.0

T = TypeVar("T")
Calls = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
_late: dict[Hashable, tuple[Future[Any], float]] = {}
_idle_threads: list[Calls] = []
os.register_at_fork(after_in_child=_late.clear)
os.register_at_fork(after_in_child=_idle_threads.clear)


def patiently(name: Hashable, work: Callable[[], T]) -> T:
    """Do the work in another thread, and wait a moment for it.

    Raises BlockingIOError if it is late, and TimeoutError once it is overdue. Until it is done,
    calls of that name start nothing. The next gets its result or, if that is None, starts anew.
    """
    future, began = _late.pop(name, (None, 0.0))
    if future is None or (future.done() and future.result() is None):
        future, began = in_background(work), time.monotonic()
        is_calm = all(other.done() for other, _ in list(_late.values()))
        with suppress(TimeoutError):
            future.exception(WAIT_SECONDS if is_calm else SHORT_WAIT_SECONDS)
    if future.done():
        result: T = future.result()
        return result
    _late[name] = future, began
    if time.monotonic() - began < OVERDUE_SECONDS:
        raise BlockingIOError(errno.EAGAIN, "its file system is slow")
    raise TimeoutError(errno.ETIMEDOUT, "its file system does not answer")


def in_background(work: Callable[[], T]) -> Future[T]:
    """Not in an executor, whose threads a process waits for when it exits."""
    try:
        calls = _idle_threads.pop()
    except IndexError:
        calls = Calls()
        threading.Thread(target=_serve, args=[calls], daemon=True).start()
    calls.put((work, future := Future[T]()))
    return future


def _serve(calls: Calls) -> None:
    while True:
        work, future = calls.get()
        try:
            future.set_result(work())
        except Exception as error:  # it is the caller's
            future.set_exception(error)
        del work, future
        _idle_threads.append(calls)
