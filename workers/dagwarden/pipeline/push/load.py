"""How hard a schedd is pressed, and so how much we may ask of it."""

from __future__ import annotations

from dagwarden.clock import Clock

CALM_DUTY_CYCLE, SATURATED_DUTY_CYCLE = 0.6, 0.95
SLOWEST = 30.0  # times the usual interval
OUR_SHARE = 0.1  # of the schedd's time, for routine calls
BURST_SECONDS, URGENT_SHARE = 2.0, 0.2


class Load:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.duty_cycle = 0.0
        self._latency = 0.0
        self._credit = BURST_SECONDS
        self._credited = clock.monotonic()

    @property
    def slowdown(self) -> float:
        """For routine calls. Exclusions do not heed it."""
        pressure = (self.duty_cycle - CALM_DUTY_CYCLE) / (SATURATED_DUTY_CYCLE - CALM_DUTY_CYCLE)
        return float(min(max(1.0, SLOWEST**pressure, self._latency / OUR_SHARE), SLOWEST))

    @property
    def allows_urgent(self) -> bool:
        """A flurry of decisions on a long queue must not keep the schedd editing all the time."""
        now = self._clock.monotonic()
        self._credit = min(self._credit + (now - self._credited) * URGENT_SHARE, BURST_SECONDS)
        self._credited = now
        return self._credit > 0

    def note_routine(self, seconds: float) -> None:
        self._latency += (seconds - self._latency) / 3

    def note_urgent(self, seconds: float) -> None:
        self._credit -= min(seconds, BURST_SECONDS)
