"""What a counting task does when it is woken. It needs Redis and nothing else."""

from __future__ import annotations

import time

from dagwarden.service.pacing import Every
from dagwarden.store.inbox import BATCH, Inbox

LINGER_SECONDS = 0.25  # so that a steady trickle costs no Celery message for each record
SHIFT_SECONDS = 20.0  # so that a worker can be stopped under load


def drain(inbox: Inbox) -> int:
    """Count until the inbox is quiet, and return how many records that was."""
    counted, shift_end = 0, time.monotonic() + SHIFT_SECONDS
    look_for_abandoned, call_for_help = Every(1.0), Every(0.25)
    while time.monotonic() < shift_end:
        if look_for_abandoned():
            while entries := inbox.take_abandoned():
                counted += inbox.count(entries)
        if not (entries := inbox.take(LINGER_SECONDS)):
            break
        if len(entries) == BATCH and call_for_help():
            inbox.call_for_help()
        counted += inbox.count(entries)
    inbox.clear_bell()
    # A record that came just before that rang no bell.
    if entries := inbox.take():
        inbox.call_for_help()
        counted += inbox.count(entries)
    return counted
