"""What the monitor keeps of a DAG in Redis: its place in the logs, and the policy's state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from dagwarden.model import Decision
from dagwarden.store import caps, keys, records, scripts
from dagwarden.store.batch import Batch
from dagwarden.store.connection import Client
from dagwarden.store.desired import DesiredState
from dagwarden.store.hook_calls import Call
from dagwarden.store.records import Record, encode

JOURNAL_BATCHES_AT_ONCE = 20
SEND_AT_ONCE = 1000


class Progress(NamedTuple):
    """What one reading of a DAG's logs has to store."""

    records: Sequence[str]
    cursors: Mapping[str, str]  # by log
    jobs: Mapping[str, str]  # those that changed; an empty state deletes one
    arrivals: Mapping[str, int]  # newly submitted jobs, by the template epoch that they saw
    queue: Mapping[str, str] = {}  # the fields that changed; an empty one is deleted


@dataclass
class Publication:
    """What one review has to store."""

    desired: DesiredState | None = None  # None: as before
    decisions: Sequence[Decision] = ()
    events: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)


class Left(NamedTuple):
    """What an earlier monitor left."""

    cursors: dict[str, str]
    jobs: dict[str, str]
    snapshot: str | None
    desired: DesiredState | None
    consumed: list[Record]  # after its last snapshot
    decisions: list[Decision]
    info: dict[str, str]


class DagState:
    """Writes wait for `batch.send()`."""

    def __init__(self, batch: Batch, key: str) -> None:
        self._batch, self._client = batch, batch.client
        self._fetched: list[str] = []
        self._batches_taken = 0  # of the journal, since the last snapshot
        self.key = key
        self.version = 0
        self.is_stale = False  # Redis lost writes, or another monitor took over
        self.last_sent = "0-0"  # the inbox's id of our last record

    def open(self, home_id: str) -> Left:
        """Also fences off any earlier monitor of the DAG."""
        with self._client.pipeline() as batch:
            batch.incr(self._name("version")).set(self._name("home"), home_id)
            batch.hgetall(self._name("cursors")).hgetall(self._name("jobs"))
            batch.get(self._name(keys.SNAPSHOT)).get(self._name(keys.DESIRED))
            batch.hgetall(self._name("info")).lrange(self._name("decisions"), 0, -1)
            for part in keys.SUMMARY_PARTS:
                batch.persist(self._name(part))
            self.version, _, cursors, jobs, snapshot, text, info, made, *_ = batch.execute()
        if batches := int(info.get("batches", 0)):
            self._fetched = self._client.lrange(self._name("journal"), 0, batches - 1)
        desired = DesiredState.from_json(text) if text else None
        decisions = [msgspec.json.decode(each, type=Decision) for each in made]
        return Left(cursors, jobs, snapshot, desired, self.take_journal()[0], decisions, info)

    def send(self, texts: Sequence[str]) -> None:
        """Records that wait in no log and no spool, so even a full inbox takes them."""
        for first in range(0, len(texts), SEND_AT_ONCE):
            self.advance(Progress(texts[first : first + SEND_AT_ONCE], {}, {}, {}))

    def note(self, name: str, value: object) -> None:
        self._batch.add(lambda _: None, "HSET", self._name("info"), name, str(value))

    def advance(self, progress: Progress) -> None:
        reading = {name: part for name, part in progress._asdict().items() if name != "records"}
        self._write("advance", encode(reading), *progress.records)

    def fetch_journal(self) -> None:
        first, last = self._batches_taken, self._batches_taken + JOURNAL_BATCHES_AT_ONCE - 1
        self._batch.add(self._fetched.extend, "LRANGE", self._name("journal"), first, last)

    def take_journal(self) -> tuple[list[Record], bool]:
        """The counted records that were fetched, and whether more may wait."""
        batches, self._fetched = self._fetched, []
        self._batches_taken += len(batches)
        taken = [record for batch in batches for record in records.decode_batch(batch)]
        return taken, len(batches) >= JOURNAL_BATCHES_AT_ONCE

    def publish(self, news: Publication, snapshot: str = "") -> None:
        document = {
            "desired": encode(news.desired) if news.desired else "",
            "decisions": list(map(encode, news.decisions)),
            "events": news.events,
            "calls": list(map(encode, news.calls)),
            "batches": self._batches_taken,
        }
        self._write("publish", encode(document), snapshot)
        if snapshot:
            self._batches_taken = 0

    def hold_back(self, unread: Mapping[str, float]) -> None:
        """These tries' jobs get no advice while their stderr is being read, each until its time."""
        self.note(keys.UNREAD, encode(unread))

    def coarsen_timeline(self, step: int) -> None:
        scripts.run(self._client, "coarsen", self.key, step)

    def close(self, keep_seconds: float) -> None:
        """Shrink to a summary, which expires."""
        with self._client.pipeline() as batch:
            batch.unlink(*map(self._name, keys.WORKING_PARTS))
            batch.hset(self._name("info"), mapping={"closed": 1, "batches": 0})
            for part in keys.SUMMARY_PARTS:
                batch.expire(self._name(part), max(round(keep_seconds), 1))
            batch.execute()

    def _write(self, script: str, *arguments: str) -> None:
        self._batch.add_script(self._take_reply, script, self.key, self.version, *arguments)
        self.version += 1

    def _take_reply(self, reply: str | int | None) -> None:
        self.is_stale |= reply is None
        if reply and isinstance(reply, str):
            self.last_sent = reply

    def _name(self, part: str) -> str:
        return keys.of_dag(self.key, part)


def check_versions(client: Client, states: Sequence[DagState]) -> None:
    """So that one with nothing to write also finds out that it is stale."""
    names = [keys.of_dag(state.key, "version") for state in states]
    for state, version in zip(states, client.mget(names) if names else [], strict=True):
        state.is_stale |= version != str(state.version)


def is_closed(client: Client, key: str) -> bool:
    """Whether Redis holds this DAG's summary, and nothing more."""
    with client.pipeline() as batch:
        batch.hexists(keys.of_dag(key, "info"), "closed").exists(keys.of_dag(key, "home"))
        closed, followed = batch.execute()
    return bool(closed and not followed)


def forget(client: Client, key: str) -> None:
    client.unlink(*(keys.of_dag(key, part) for part in keys.SUMMARY_PARTS + keys.WORKING_PARTS))


def counted_ones(client: Client, key: str, ids: Sequence[str]) -> set[str]:
    scores = client.zmscore(keys.of_dag(key, "seen"), ids) if ids else []
    return {each for each, score in zip(ids, scores, strict=True) if score is not None}


def forget_old_ids(client: Client, key: str, spooled: int) -> None:
    """An id outlives its spool file, or the file would be sent and counted again."""
    client.zremrangebyrank(keys.of_dag(key, "seen"), 0, -(caps.SEEN_IDS + spooled) - 1)
