"""What the processes of one access point's service tell each other, and the report."""

from __future__ import annotations

import json
import time
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dagwarden.store import caps, keys, scripts
from dagwarden.store.connection import Client

ALIVE_SECONDS = 10
PUSH_TASK = "dagwarden.push"
DISPATCH_TASK = "dagwarden.dispatch"
Entry = tuple[str, dict[str, Any]]  # an event, with its id


def event(kind: str, cluster: int | None, text: str, **details: Any) -> str:
    """One line of `dagwarden events`."""
    return json.dumps({"time": time.time(), "type": kind, "dag": cluster, "text": text, **details})


class ServiceState:
    def __init__(self, client: Client, home_id: str) -> None:
        self._client = client
        self._home_id = home_id
        self.push_queue = f"push-{home_id}"
        self.hook_queue = f"hooks-{home_id}"

    def heartbeat(self) -> None:
        scripts.run(self._client, "heartbeat", self._home_id, ALIVE_SECONDS)

    def is_alive(self) -> bool:
        return bool(self._client.exists(self._name("alive")))

    def sign_off(self) -> None:
        """From now on no shim waits for a decision."""
        self._client.delete(self._name("alive"))

    def renew(self, keep_seconds: float) -> None:
        """An access point that never comes back leaves nothing in a shared Redis."""
        queues = [keys.CELERY + queue for queue in (self.push_queue, self.hook_queue)]
        with self._client.pipeline(transaction=False) as batch:
            for name in [*map(self._name, keys.ACCESS_POINT_PARTS), *queues]:
                batch.expire(name, max(round(keep_seconds), 3600))
            batch.execute()

    def take_dirty(self) -> set[str]:
        """The DAGs whose journal has grown."""
        return set(self._client.spop(self._name("dirty"), 10_000))

    def wake(self, queue: str, task: str) -> None:
        scripts.run(self._client, "wake", queue, task, 1)

    def wake_pusher(self) -> None:
        self.wake(self.push_queue, PUSH_TASK)

    def announce(self, text: str) -> None:
        self._client.xadd(
            self._name("events"), {"event": text}, maxlen=caps.EVENTS, approximate=False
        )

    def announce_start(self, cluster: int, dag: Path) -> None:
        self.announce(event("started", cluster, f"Following {dag}."))

    def events_after(self, last: str, wait_seconds: float = 0) -> list[Entry]:
        block = round(wait_seconds * 1000) or None
        reply = self._client.xread({self._name("events"): last}, block=block)
        entries = reply[0][1] if reply else []
        return [(entry_id, json.loads(fields["event"])) for entry_id, fields in entries]

    def desired_states(self, dag_keys: Sequence[str]) -> list[tuple[str | None, str | None]]:
        """For each DAG, its DesiredState as text, and a version that moves with its counts."""
        names = [keys.of_dag(key, part) for key in dag_keys for part in (keys.DESIRED, "version")]
        values = self._client.mget(names) if names else []
        return list(zip(values[::2], values[1::2], strict=True))

    def take_arrivals(self, dag_keys: Sequence[str]) -> list[set[str]]:
        """For each DAG, the template epochs that newly submitted jobs saw."""
        if not dag_keys:
            return []
        names = [keys.of_dag(key, "arrivals") for key in dag_keys]
        return [set(epochs) for epochs in scripts.run(self._client, "take_fields", *names)]

    def note(self, key: str, **info: str | float) -> None:
        self._client.hset(keys.of_dag(key, "info"), mapping=info)

    def notes(self, key: str) -> dict[str, str]:
        return dict(self._client.hgetall(keys.of_dag(key, "info")))

    def note_progress(self, key: str, nodes: Mapping[str, int]) -> None:
        self.note(key, **{f"nodes_{name}": count for name, count in nodes.items()})

    def note_beat(self) -> None:
        self._client.hset(self._name("metrics"), "beat", time.time())

    def add(self, metric: str, amount: int = 1) -> None:
        self._client.hincrby(self._name("metrics"), metric, amount)

    def note_push_latency(self, seconds: float) -> None:
        self.add(f"push_bucket:{bisect_left(caps.LATENCY_BUCKETS, seconds) + 1}")
        self.add("push_milliseconds", round(seconds * 1000))

    def waiting_calls(self, most: int) -> list[str]:
        return list(self._client.lrange(self._name("calls"), 0, most - 1))

    def drop_calls(self, calls: Sequence[str]) -> None:
        # By value, so that two dispatchers that read the same calls drop no others.
        with self._client.pipeline(transaction=False) as batch:
            for call in calls:
                batch.lrem(self._name("calls"), 1, call)
            batch.execute()

    def note_hook(self, key: str, hook: str, error: str | None) -> None:
        name = keys.of_dag(key, "hooks")
        with self._client.pipeline() as batch:
            batch.hincrby(name, f"calls\t{hook}")
            if error is not None:
                batch.hincrby(name, f"failures\t{hook}").hset(name, f"error\t{hook}", error)
            batch.execute()

    def _name(self, part: str) -> str:
        return keys.of_access_point(self._home_id, part)
