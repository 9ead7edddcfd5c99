"""Stage 2: what a counting task does when it is woken. store/lua/count.lua does the counting."""

from __future__ import annotations

from dagwarden.clock import Clock, Every
from dagwarden.store.inbox import BATCH, Inbox

LINGER_SECONDS = 0.25  # so that a steady trickle costs no Celery message for each record
SHIFT_SECONDS = 20.0  # so that a worker can be stopped under load


def drain(inbox: Inbox, clock: Clock) -> int:
    """Count until the inbox is quiet, and return how many records that was."""
    counted, shift_end = 0, clock.monotonic() + SHIFT_SECONDS
    look_for_abandoned, call_for_help = Every(clock, 1.0), Every(clock, 0.25)
    while clock.monotonic() < shift_end:
        if look_for_abandoned():
            while entries := inbox.take_abandoned():
                counted += inbox.count(entries)
        if not (entries := inbox.take(LINGER_SECONDS)):
            break
        if len(entries) == BATCH and call_for_help():
            inbox.call_for_help()
        counted += inbox.count(entries)
    inbox.clear_wake_flag()
    # A record that came just before that woke nobody.
    if entries := inbox.take():
        inbox.call_for_help()
        counted += inbox.count(entries)
    return counted
