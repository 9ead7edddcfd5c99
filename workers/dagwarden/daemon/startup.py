"""The pipe on which a starting service tells whoever started it how that goes."""

from __future__ import annotations

import os
import select
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from dagwarden.errors import ServiceError

START_SECONDS = 90.0
MOST_RESTARTS = 5
AWAITED = {"monitor", "pusher"}  # the pusher's first task shows that Redis and beat work too


class StartupPipe:
    """The writing end, which each of the service's processes inherits. None: nobody listens."""

    def __init__(self, descriptor: int | None = None) -> None:
        self._descriptor = descriptor
        if descriptor is not None:
            os.set_inheritable(descriptor, False)

    def ready(self, part: str) -> None:
        self._say("ready", part)
        self._descriptor = None  # once is enough

    def found_running(self) -> None:
        """A restarting DAGMan revived the service first."""
        for part in AWAITED:
            self._say("ready", part)

    def ended(self, part: str) -> None:
        self._say("ended", part)

    def failed(self, problem: str) -> None:
        self._say("failed", " ".join(problem.split()))

    def _say(self, word: str, detail: str) -> None:
        if self._descriptor is not None:
            with suppress(BrokenPipeError):
                os.write(self._descriptor, os.fsencode(f"{word} {detail}\n"))


def wait_until_ready(descriptor: int, logs: Path) -> None:
    awaited, ends, deadline = set(AWAITED), Counter[str](), time.monotonic() + START_SECONDS
    with open(descriptor, "rb", buffering=0) as pipe:
        while awaited:
            is_readable = select.select([pipe], [], [], max(deadline - time.monotonic(), 0))[0]
            if not is_readable or ends.total() > MOST_RESTARTS:
                raise _failure(logs, max(ends, key=ends.__getitem__, default=min(awaited)))
            match os.fsdecode(pipe.readline()).rstrip().split(" ", 1):
                case ["ready", part]:
                    awaited.discard(part)
                case ["ended", part]:
                    ends[part] += 1
                case ["failed", problem]:
                    raise _failure(logs, "supervisor", problem)
                case _:  # every writer has gone
                    raise _failure(logs, "supervisor")


def _failure(logs: Path, part: str, problem: str = "") -> ServiceError:
    log = logs / f"{part}.log"
    with suppress(OSError):
        problem = problem or log.read_text(errors="replace").strip().rpartition("\n")[2]
    return ServiceError(
        f"The service did not start. {problem or 'It said nothing.'}", f"See {log}."
    )
