"""When one receiver gets a message. All that waits for it, of any run, goes into that one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from math import inf

from dagwarden.clock import Clock, Cooldown
from dagwarden.notify.digest import Item
from dagwarden.notify.run import Run

GATHER_SECONDS = 20.0
GAP_SECONDS, GAP_BEFORE_AN_END = 300.0, 60.0  # from one message to the next
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS, MOST_TRIES = 30.0, 1800.0, 10


class Outbox:
    def __init__(
        self, receiver: str, send: Callable[[str, Sequence[Item]], Future[bool]], clock: Clock
    ) -> None:
        self._receiver, self._send, self._clock = receiver, send, clock
        self._sending: Future[bool] | None = None
        self._in_message: list[tuple[Run, int]] = []  # each with its number of notices
        self._first_tried = self._in_message
        self._cooldown = Cooldown(clock, FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
        self._tries = 0
        self._sent, self._waiting_since = -inf, inf

    def advance(self, runs: Sequence[Run]) -> None:
        """`runs` are the unfinished ones that name this receiver."""
        if self._sending:
            if self._sending.done():
                self._settle(was_taken=self._sending.result())
            return
        now = self._clock.time()
        waiting = [(run, untold) for run in runs if (untold := run.untold(self._receiver, now))]
        if not waiting:
            return
        self._waiting_since = min(self._waiting_since, self._clock.monotonic())
        has_end = any(run.end for run, _ in waiting)
        is_last = all(run.is_over(now) for run in runs)
        if self._cooldown.is_over and (is_last or self._has_gathered(has_end=has_end)):
            self._in_message = [(run, len(untold)) for run, untold in waiting]
            items = [Item(run.registration, untold, run.report) for run, untold in waiting]
            self._sending = self._send(self._receiver, items)

    def _has_gathered(self, *, has_end: bool) -> bool:
        gap = GAP_BEFORE_AN_END if has_end else GAP_SECONDS
        due = max(self._waiting_since + GATHER_SECONDS, self._sent + gap)
        return self._clock.monotonic() >= due

    def _settle(self, *, was_taken: bool) -> None:
        self._sending, self._tries = None, self._tries + 1
        if self._tries == 1:
            self._first_tried = self._in_message
        if not was_taken and self._tries < MOST_TRIES:
            self._cooldown.fail()
            return
        # Only what was in every try is given up.
        for run, count in self._in_message if was_taken else self._first_tried:
            run.note_told(self._receiver, count)
        self._cooldown.succeed()
        self._tries, self._sent, self._waiting_since = 0, self._clock.monotonic(), inf
