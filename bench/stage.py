"""What the service's benchmarks share."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dagwarden.demo.pool import LocalPool
from dagwarden.store import keys
from dagwarden.store.connection import Client
from tests.support.rig import Rig

MIB = 2**20


@contextmanager
def rig(
    slots: Sequence[Mapping[str, str]] | None = None, config: str = "", *, quick_schedd: bool = True
) -> Iterator[Rig]:
    """The service and, given slots, a real pool."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        pool = None
        if slots:
            path = os.environ["PATH"]
            pool = stack.enter_context(
                LocalPool(folder / "pool", slots, path, config, quick_schedd=quick_schedd)
            )
        running = stack.enter_context(Rig(folder, pool=pool))
        if pool:
            pool.env["DAGWARDEN_HOME"] = str(running.home.root)
        yield running


def seconds_until(condition: Callable[[], object], every: float = 0.002) -> float:
    began = time.perf_counter()
    while not condition():
        if time.perf_counter() - began > 1800:
            raise TimeoutError(condition)
        time.sleep(every)
    return time.perf_counter() - began


def percentile(samples: Sequence[float], share: float) -> float:
    return sorted(samples)[min(int(len(samples) * share), len(samples) - 1)]


def is_consumed(redis: Client, key: str) -> bool:
    """Whether the inbox is empty and the policy has taken in all that was counted."""
    with redis.pipeline() as batch:
        batch.xlen(keys.INBOX).llen(keys.of_dag(key, "journal"))
        backlog, batches, taken = batch.hget(keys.of_dag(key, "info"), "batches").execute()
    return not backlog and taken is not None and batches == int(taken)


def paced(seconds: float, interval: float) -> Iterator[int]:
    """Ticks that keep to the clock, however long each one's work takes."""
    began = time.perf_counter()
    for tick in range(round(seconds / interval)):
        time.sleep(max(began + tick * interval - time.perf_counter(), 0))
        yield tick
