"""The one limit on what the service asks of a schedd.

Some queries have a pace of their own instead: those for hooks' ads, for new work under `run` and
`watch --all`, for whose stderr a file holds, and for stalled transfers.
"""

from __future__ import annotations

from enum import IntEnum

from dagwarden.clock import Clock, Cooldown

SHARE = 1 / 3  # of the time, in which a call may be under way
ROUTINE_CALLS_A_SECOND = 5
LONGEST_SECONDS = 2.0  # that count, so that a schedd that has stalled hears from us soon after
CALM_DUTY_CYCLE, SATURATED_DUTY_CYCLE = 0.6, 0.95
SLOWEST = 30.0  # times the usual interval


class Urgency(IntEnum):
    """Each call books time ahead. This is how many seconds may be booked, and one still go."""

    ROUTINE = 30
    WAITING = 60  # a job waits for it
    EXCLUSION = 90  # a hole eats jobs until it is made


class RateLimit:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.duty_cycle = 0.0
        self._booked_until = 0.0
        self._cooldowns = {urgency: Cooldown(clock, 1.0, 8.0) for urgency in Urgency}

    @property
    def slowdown(self) -> float:
        """Of what we do at intervals, while the schedd is busy."""
        pressure = (self.duty_cycle - CALM_DUTY_CYCLE) / (SATURATED_DUTY_CYCLE - CALM_DUTY_CYCLE)
        return float(min(max(1.0, SLOWEST**pressure), SLOWEST))

    def allows(self, urgency: Urgency) -> bool:
        """A failure holds back calls of its own urgency, and those of less."""
        has_rested = all(wait.is_over for each, wait in self._cooldowns.items() if each >= urgency)
        return has_rested and self._booked_until - self._clock.monotonic() < urgency

    def book(self, urgency: Urgency, calls: int, seconds: float) -> None:
        seconds = min(seconds, LONGEST_SECONDS)
        least = calls / ROUTINE_CALLS_A_SECOND if urgency is Urgency.ROUTINE else 0.0
        cost = max(seconds / SHARE, least)
        self._booked_until = max(self._booked_until, self._clock.monotonic() - seconds) + cost

    def note(self, urgency: Urgency, *, has_failed: bool) -> None:
        (Cooldown.fail if has_failed else Cooldown.succeed)(self._cooldowns[urgency])
