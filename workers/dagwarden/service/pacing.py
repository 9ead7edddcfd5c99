"""When to do things again. Everything here is on the monotonic clock, which never steps."""

from __future__ import annotations

import time

CALM_DUTY_CYCLE, SATURATED_DUTY_CYCLE = 0.6, 0.95
SLOWEST = 30.0  # times the usual interval
OUR_SHARE = 0.1  # of the schedd's time, for routine calls
BURST_SECONDS, URGENT_SHARE = 2.0, 0.2


class Every:
    """True when first asked, and then once in each interval."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._last = float("-inf")

    def __call__(self, slowdown: float = 1.0) -> bool:
        now = time.monotonic()
        if now - self._last < self.seconds * slowdown:
            return False
        self._last = now
        return True

    def hurry(self) -> None:
        self._last = float("-inf")


class Backoff:
    def __init__(self, first: float, longest: float) -> None:
        self._first, self._longest = first, longest
        self._wait = self._until = 0.0

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._until

    def fail(self) -> None:
        self._wait = min(max(self._wait * 2, self._first), self._longest)
        self._until = time.monotonic() + self._wait

    def succeed(self) -> None:
        self._wait = self._until = 0.0


class Load:
    """How hard a schedd is pressed, and so how much we may ask of it."""

    def __init__(self) -> None:
        self.duty_cycle = 0.0
        self._latency = 0.0
        self._credit = BURST_SECONDS
        self._credited = time.monotonic()

    @property
    def slowdown(self) -> float:
        """For routine calls. Exclusions do not heed it."""
        pressure = (self.duty_cycle - CALM_DUTY_CYCLE) / (SATURATED_DUTY_CYCLE - CALM_DUTY_CYCLE)
        return float(min(max(1.0, SLOWEST**pressure, self._latency / OUR_SHARE), SLOWEST))

    @property
    def allows_urgent(self) -> bool:
        """A flurry of verdicts on a long queue must not keep the schedd editing all the time."""
        now = time.monotonic()
        self._credit = min(self._credit + (now - self._credited) * URGENT_SHARE, BURST_SECONDS)
        self._credited = now
        return self._credit > 0

    def note_routine(self, seconds: float) -> None:
        self._latency += (seconds - self._latency) / 3

    def note_urgent(self, seconds: float) -> None:
        self._credit -= min(seconds, BURST_SECONDS)
