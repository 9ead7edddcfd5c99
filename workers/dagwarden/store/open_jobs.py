"""What the log reader has stored of the jobs that are in the queue."""

from __future__ import annotations

import json
from collections.abc import Sequence

from dagwarden.store import keys
from dagwarden.store.connection import Client


def states(client: Client, key: str, ids: Sequence[tuple[int, int]]) -> dict[tuple[int, int], str]:
    """A job that it has yet to read of is left out."""
    names = [f"{cluster}.{proc}" for cluster, proc in ids]
    texts = client.hmget(keys.of_dag(key, "jobs"), names) if names else []
    return {job: text for job, text in zip(ids, texts, strict=True) if text}


def most(client: Client, key: str) -> int:
    """An upper bound on their number."""
    return int(client.hlen(keys.of_dag(key, "jobs")))


def with_unread_stderr(client: Client, key: str, now: float) -> set[tuple[int, int]]:
    """Those whose next run would overwrite it."""
    times = json.loads(client.hget(keys.of_dag(key, "info"), keys.UNREAD) or "{}")
    ids = (name.split(".") for name, until in times.items() if until > now)
    return {(int(cluster), int(proc)) for cluster, proc, _ in ids}
