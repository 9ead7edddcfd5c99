"""Many DAGs' calls in one round trip, which costs far more than the calls do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dagwarden.store import scripts
from dagwarden.store.connection import Client

Reply = Callable[[Any], None]


class Batch:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._pipeline = client.pipeline(transaction=False)
        self._takers: list[Reply] = []

    def add(self, take: Reply, *command: str | int) -> None:
        self._pipeline.execute_command(*command)
        self._takers.append(take)

    def add_script(self, take: Reply, name: str, *arguments: str | int) -> None:
        scripts.run(self._pipeline, name, *arguments)
        self._takers.append(take)

    def send(self) -> None:
        takers, self._takers = self._takers, []
        for take, reply in zip(takers, self._pipeline.execute() if takers else (), strict=True):
            take(reply)
