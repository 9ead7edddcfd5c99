"""What has changed, from the file that outlasts Redis and then from Redis."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from rich.text import Text

from dagwarden.model import Place, Trait
from dagwarden.state import event_file
from dagwarden.state.registry import Registry
from dagwarden.status import notes, words
from dagwarden.status.lines import STYLES, line
from dagwarden.status.snapshot import StatusReader
from dagwarden.status.units import moment, span
from dagwarden.store import caps
from dagwarden.store.connection import RedisError
from dagwarden.store.service_state import ServiceState

WAIT_SECONDS = 1.0
ALARMS = (
    "trait",
    "outage",
    "silence",
    "failing_everywhere",
    "push_error",
    "hook_error",
    "notify_error",
    "report_error",
)
Event = dict[str, Any]


def kept(reader: StatusReader) -> Iterator[Event]:
    """All that there are, before any word of Redis being down."""
    entries = event_file.load(reader.plan.home.events)
    with suppress(RedisError):
        service = ServiceState(reader.client, reader.plan.home.id)
        entries += service.events_after(entries[-1][0] if entries else event_file.BEGINNING)
    yield from (event for _, event in entries[-caps.EVENTS :])
    if not (state := reader.snapshot([]).service).away:
        state.require_redis()


def followed(reader: StatusReader, complain: Callable[[str], None]) -> Iterator[Event]:
    """It outlasts Redis and the service, and goes on from the last event that it gave."""
    entries = event_file.load(reader.plan.home.events)[-caps.EVENTS :]
    last, is_waiting = event_file.BEGINNING, False
    while True:
        service = ServiceState(reader.client, reader.plan.home.id)
        with suppress(RedisError):
            while True:
                yield from (event for _, event in entries)
                last, entries = entries[-1][0] if entries else last, []
                entries, is_waiting = service.events_after(last, WAIT_SECONDS), False
        if not is_waiting and (problem := notes.unprotected(reader.snapshot([]).service)):
            complain(f"{problem}\nWaiting for it.")
            is_waiting = True
        time.sleep(WAIT_SECONDS)
        reader = reader.renewed()


def described(event: Event, registry: Registry) -> Text:
    plain = any(each.plain and each.cluster == event["dag"] for each in registry.all())
    kind = event["type"]
    return line(
        (moment(event["time"]), "dim"),
        f"  {words.title(event['dag'], plain)}  ",
        (f"{words.change(kind):<9}", "red" if kind in ALARMS else STYLES.get(kind, "")),
        f"  {_subject(event)}{event['text']}",
    )


def _subject(event: Event) -> str:
    length = f" for {span(event['until'] - event['time'])}" if event.get("until") else ""
    if event["type"] == "trait":
        return f"{event['attribute']} {event['value']} {words.STATES[event['state']]}{length}: "
    if event["type"] == "outage":
        return f"jobs held back{length} at most: "
    if "pool" in event:
        part = Trait(**event["part"]) if event.get("part") else None
        return f"{Place(event['pool'], event.get('host'), part).in_full}{length}: "
    return ""
