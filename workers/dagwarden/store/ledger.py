"""What a DAG's follower keeps in Redis: its place in the logs, and the policy's state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import orjson

from dagwarden.model import DecidedTry, Decision
from dagwarden.store import caps, keys, records, scripts
from dagwarden.store.batch import Batch
from dagwarden.store.connection import Client
from dagwarden.store.verdicts import Standing, decision_to_json

JOURNAL_BATCHES_AT_ONCE = 20


@dataclass
class News:
    """What one sitting of the policy has to store."""

    standing: Standing | None = None
    decisions: Sequence[Decision] = ()
    rulings: Mapping[int, DecidedTry] = field(default_factory=dict)
    events: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)
    snapshot: str = ""


class Ledger:
    """Opening it fences off any earlier follower of the DAG. Writes wait for `calls.send()`."""

    def __init__(self, calls: Batch, home_id: str, key: str) -> None:
        self._calls = calls
        self._client = client = calls.client
        self._fetched: list[str] = []
        self.is_stale = False  # Redis lost writes, or another follower took over
        self.key = key
        self.batches_taken = 0  # of the journal, since the last snapshot
        self.last_sent = "0-0"
        with client.pipeline() as batch:
            batch.incr(self._name("version")).set(self._name("home"), home_id)
            batch.hgetall(self._name("cursors")).hgetall(self._name("jobs"))
            batch.get(self._name("judge")).get(self._name("verdict"))
            batch.hget(self._name("info"), "batches")
            for part in keys.SUMMARY_PARTS:
                batch.persist(self._name(part))
            version, _, cursors, jobs, snapshot, standing, published, *_ = batch.execute()
        self.version: int = version
        self._batches_published = int(published or 0)
        self.cursors: dict[str, str] = cursors
        self.jobs: dict[str, str] = jobs
        self.snapshot: str | None = snapshot
        self.standing = Standing.from_json(standing) if standing else None

    def advance(
        self,
        texts: Sequence[str],
        cursors: Mapping[str, str],
        jobs: Mapping[str, str],
        arrivals: Mapping[str, int],
    ) -> None:
        reading = records.encode({"cursors": cursors, "jobs": jobs, "arrivals": arrivals})
        self._write("advance", reading, *texts)

    def take_past(self) -> list[records.Record]:
        """The records that an earlier follower acted on after its last snapshot."""
        if self._batches_published:
            self._fetched = self._client.lrange(
                self._name("journal"), 0, self._batches_published - 1
            )
        return self.take_journal()[0]

    def fetch_journal(self) -> None:
        first, last = self.batches_taken, self.batches_taken + JOURNAL_BATCHES_AT_ONCE - 1
        self._calls.add(self._fetched.extend, "LRANGE", self._name("journal"), first, last)

    def take_journal(self) -> tuple[list[records.Record], bool]:
        """The counted records that were fetched, and whether more may wait."""
        batches, self._fetched = self._fetched, []
        self.batches_taken += len(batches)
        taken = [record for batch in batches for record in orjson.loads(batch)]
        return taken, len(batches) >= JOURNAL_BATCHES_AT_ONCE

    def publish(self, news: News) -> None:
        rulings = {
            cluster: liability.decision[0] + (liability.pool or records.UNKNOWN_POOL)
            for cluster, liability in news.rulings.items()
        }
        document = {
            "verdict": news.standing.to_json() if news.standing else "",
            "decisions": [decision_to_json(decision) for decision in news.decisions],
            "rulings": rulings,
            "events": news.events,
            "calls": news.calls,
            "batches": self.batches_taken,
        }
        self._write("publish", records.encode(document), news.snapshot)
        if news.snapshot:
            self.batches_taken = 0
            self._forget_old_rulings()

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

    def _forget_old_rulings(self) -> None:
        name = self._name("rulings")
        if self._client.hlen(name) > caps.RULINGS:
            clusters = sorted(self._client.hkeys(name), key=int)
            self._client.hdel(name, *clusters[: len(clusters) - caps.RULINGS * 4 // 5])

    def _write(self, script: str, *arguments: str) -> None:
        self._calls.add_script(self._take_reply, script, self.key, self.version, *arguments)
        self.version += 1

    def _take_reply(self, reply: str | int | None) -> None:
        self.is_stale |= reply is None
        if reply and isinstance(reply, str):
            self.last_sent = reply

    def _name(self, part: str) -> str:
        return keys.of_dag(self.key, part)


def check_versions(client: Client, ledgers: Sequence[Ledger]) -> None:
    """So that one with nothing to write also finds out that it is stale."""
    names = [keys.of_dag(ledger.key, "version") for ledger in ledgers]
    for ledger, version in zip(ledgers, client.mget(names) if names else [], strict=True):
        ledger.is_stale |= version != str(ledger.version)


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
