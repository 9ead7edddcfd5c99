"""The clock that each stage is given, and timers on it. Timers never follow a step of the date."""

from __future__ import annotations

from math import inf
from typing import Protocol


class Clock(Protocol):
    """The module `time` is one. Tests pass one that they move by hand."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...


class Every:
    """True when first asked, and then once in each interval."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self.seconds = seconds
        self._clock = clock
        self._last = -inf

    def __call__(self, slowdown: float = 1.0) -> bool:
        now = self._clock.monotonic()
        if now - self._last < self.seconds * slowdown:
            return False
        self._last = now
        return True

    def hurry(self) -> None:
        self._last = -inf


class Cooldown:
    """The wait after a failed call, which doubles with each failure in a row."""

    def __init__(self, clock: Clock, first: float, longest: float) -> None:
        self._clock, self._first, self._longest = clock, first, longest
        self._wait = self._until = 0.0

    @property
    def is_over(self) -> bool:
        return self._clock.monotonic() >= self._until

    def fail(self) -> None:
        self._wait = min(max(self._wait * 2, self._first), self._longest)
        self._until = self._clock.monotonic() + self._wait

    def succeed(self) -> None:
        self._wait = self._until = 0.0


class Backoff(Every):
    """For looking at what may have changed: soon after news, and then ever less often."""

    def __init__(self, clock: Clock, soon: float, seldom: float) -> None:
        super().__init__(clock, soon)
        self._soon, self.seldom = soon, seldom

    def __call__(self, slowdown: float = 1.0) -> bool:
        if is_due := super().__call__(slowdown):
            self.seconds = min(2 * self.seconds, self.seldom)
        return is_due

    def soon(self) -> None:
        self.seconds = self._soon
