"""Many DAGs' calls in one round trip, which costs far more than the calls do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dagwarden.store import scripts
from dagwarden.store.connection import Client

Reply = Callable[[Any], None]


class Batch:
    """Make a new one after any error: Redis may have restarted and forgotten the scripts."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._pipeline = client.pipeline(transaction=False)
        self._takers: list[Reply] = []
        self._digests: dict[str, str] = {}

    def add(self, take: Reply, *command: str | int) -> None:
        self._pipeline.execute_command(*command)
        self._takers.append(take)

    def add_script(self, take: Reply, name: str, *arguments: str | int) -> None:
        if name not in self._digests:
            self._digests[name] = self.client.script_load(scripts.source(name))
        self.add(take, "EVALSHA", self._digests[name], 0, *arguments)

    def send(self) -> None:
        takers, self._takers = self._takers, []
        for take, reply in zip(takers, self._pipeline.execute() if takers else (), strict=True):
            take(reply)
