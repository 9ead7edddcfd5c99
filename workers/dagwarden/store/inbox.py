"""The stream of records that wait to be counted, and the counting of a batch."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import msgspec
from redis import ResponseError

from dagwarden.files import replace_file
from dagwarden.store import caps, counters, keys, records, scripts
from dagwarden.store.connection import Client

BATCH = 400
ABANDONED_MILLISECONDS = 2000
# Counting is safe whoever holds an entry, so all workers share one name and none is left behind.
CONSUMER = "counter"

Entry = tuple[str, dict[str, str] | None]


class Countable(msgspec.Struct, array_like=True):
    entry_id: str
    dag: str
    once: str  # the id by which a repeat is known, if it can have one
    record: str
    time: int  # its place on the timeline
    increments: list[counters.Increment]


class Reject(msgspec.Struct, array_like=True):
    entry_id: str  # empty if it was never in the inbox
    reason: str
    record: str


class Inbox:
    def __init__(self, client: Client) -> None:
        self._client = client

    def send(self, *texts: str) -> bool:
        """False if the inbox is full, and nothing was added."""
        return bool(scripts.run(self._client, "send", *texts))

    def spool_and_send(self, spool: Path, key: str, record_id: str, text: str) -> None:
        """As the shim does. The file stays until Redis has the record safe."""
        try:
            replace_file(spool / f"{key}.{record_id}.json", text, mode=0o600)
        except OSError:
            if not self.send(text):
                raise
        else:
            self.send(text)  # or the sweeper does, once there is room

    def backlog(self) -> int:
        return int(self._client.xlen(keys.INBOX))

    def head(self) -> tuple[int, str | None]:
        """The backlog, and the id of its oldest entry."""
        backlog = self.backlog()
        oldest = self._client.xrange(keys.INBOX, count=1) if backlog else []
        return backlog, oldest[0][0] if oldest else None

    def has_counted(self, entry_id: str) -> bool:
        """Whether that entry and all before it are counted."""
        return not self._client.xrange(keys.INBOX, "-", entry_id, count=1)

    def take(self, wait_seconds: float = 0) -> list[Entry]:
        block = round(wait_seconds * 1000) or None
        reply = self._client.xreadgroup(keys.GROUP, CONSUMER, {keys.INBOX: ">"}, BATCH, block)
        return reply[0][1] if reply else []

    def take_abandoned(self) -> list[Entry]:
        """Entries that a worker took and, being dead or frozen, has not counted."""
        try:
            reply = self._client.xautoclaim(
                keys.INBOX, keys.GROUP, CONSUMER, ABANDONED_MILLISECONDS, count=BATCH
            )
        except ResponseError as error:
            if "NOGROUP" not in str(error):
                raise
            scripts.run(self._client, "create_group")
            return []
        return list(reply[1])

    def count(self, entries: Sequence[Entry]) -> int:
        batch = [self._prepared(id_, (fields or {}).get("record", "")) for id_, fields in entries]
        return int(scripts.run(self._client, "count", msgspec.json.encode(batch)))

    def reject(self, reason: str, text: str) -> None:
        """Set aside a record that was never in the inbox."""
        scripts.run(self._client, "count", msgspec.json.encode([Reject("", reason, text)]))

    def call_for_help(self) -> None:
        """Wake one more worker."""
        scripts.run(self._client, "wake", scripts.COUNT_QUEUE, scripts.COUNT_TASK, 1)

    def clear_wake_flag(self) -> None:
        self._client.delete(keys.WAKE_FLAG)

    def _prepared(self, entry_id: str, text: str) -> Countable | Reject:
        try:
            record = records.read(text)
        except records.Rejected as reason:
            return Reject(entry_id, str(reason), text[: caps.RECORD_BYTES])
        if type(record) is records.Refund and not record.pools:
            record.pools = [records.UNKNOWN_POOL] * len(record.clusters)
        once = record.id if isinstance(record, records.Spooled) else ""
        ended = int(record.attempt.ended) if type(record) is records.AttemptRecord else 0
        text = records.encode(record)
        return Countable(entry_id, record.dag, once, text, ended, counters.increments(record))
