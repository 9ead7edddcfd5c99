"""Simulated time."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any

EPOCH = 1_800_000_000.013  # time 0, to the policy: off the whole second, as a live clock is


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self.is_stopped = False
        self._events: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._order = count()

    def after(self, seconds: float, action: Callable[..., None], *arguments: Any) -> None:
        heappush(self._events, (self.now + seconds, next(self._order), action, arguments))

    def run(self) -> None:
        events = self._events
        while not self.is_stopped:
            self.now, _, action, arguments = heappop(events)
            action(*arguments)
