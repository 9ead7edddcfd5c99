"""Sends the spooled records that Redis has missed, and deletes those that it has safe."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from dagwarden.clock import Clock, Every
from dagwarden.store import caps, dag_state, records
from dagwarden.store.connection import Client
from dagwarden.store.inbox import Inbox

SAFE_SECONDS = 3.0  # Redis syncs its file once a second, and may fall a second behind
PARTIAL_SECONDS = 30.0  # a shim may still be writing a file that does not parse
ORPHAN_SECONDS = 600.0
CALM_BACKLOG = 2000
FILES_AT_ONCE = 2000
log = logging.getLogger(__name__)


class Sweeper:
    """Make a new one after any trouble with Redis, which may have lost what this one saw."""

    def __init__(self, folder: Path, client: Client, clock: Clock) -> None:
        self._folder = folder
        self._client = client
        self._inbox = Inbox(client)
        self._clock = clock
        self._forget_due = Every(clock, 10.0)
        self._noticed: dict[str, float] = {}
        self._counted: dict[str, float] = {}
        self.holding: set[str] = set()  # the DAGs with a file that is not yet safe in Redis

    def sweep(self, followed: Set[str], awaited: Set[str]) -> None:
        """`awaited` DAGs are prepared, and their files wait until they are followed."""
        now, earlier = self._clock.monotonic(), self._noticed
        files = self._list()
        self._noticed = {n: earlier.get(n, now) for ids in files.values() for n in ids.values()}
        self._counted = {name: at for name, at in self._counted.items() if name in self._noticed}
        if self._forget_due():
            for key in followed:
                dag_state.forget_old_ids(self._client, key, spooled=len(files.get(key, ())))
        uncounted: dict[str, list[str]] = {}
        for key, names in files.items():
            if key in followed:
                uncounted[key] = self._sift(key, names, now)
            elif key not in awaited:
                self._set_aside_orphans(list(names.values()), now)
        self.holding = {
            key
            for key in uncounted
            if any(
                abs(now - self._counted.get(n, now)) <= SAFE_SECONDS for n in files[key].values()
            )
        }
        safe = [name for name, at in self._counted.items() if now - at > SAFE_SECONDS]
        for name in safe[: 5 * FILES_AT_ONCE]:
            with suppress(OSError):
                os.unlink(self._folder / name)
        # One that is new since the last sweep is most likely in the inbox.
        again = [name for names in uncounted.values() for name in names if name in earlier]
        if again and self._inbox.backlog() < CALM_BACKLOG:
            self._send_again(again[:FILES_AT_ONCE], now)

    def _list(self) -> dict[str, dict[str, str]]:
        files: dict[str, dict[str, str]] = defaultdict(dict)
        with suppress(OSError):
            for name in os.listdir(self._folder):
                key, _, record_id = name.removesuffix(".json").partition(".")
                if (
                    name.endswith(".json")
                    and records.KEY.match(key)
                    and records.ID.match(record_id)
                ):
                    files[key][record_id] = name
        return files

    def _sift(self, key: str, names: dict[str, str], now: float) -> list[str]:
        unsure = [record_id for record_id, name in names.items() if name not in self._counted]
        counted = dag_state.counted_ones(self._client, key, unsure)
        self._counted.update((names[record_id], now) for record_id in counted)
        return [names[record_id] for record_id in unsure if record_id not in counted]

    def _send_again(self, names: list[str], now: float) -> None:
        texts = []
        for name in names:
            text = self._read(name)
            try:
                record = records.read(text)
                if name != f"{record.dag}.{getattr(record, 'id', '')}.json":
                    raise records.Rejected("malformed: its DAG and id are not its file's")
                texts.append(text)
            except records.Rejected as reason:
                if text.rstrip().endswith("}") or now - self._noticed[name] > PARTIAL_SECONDS:
                    self._set_aside(name, str(reason), text)
        if texts:
            self._inbox.send(*texts)

    def _set_aside_orphans(self, names: list[str], now: float) -> None:
        for name in names[:FILES_AT_ONCE]:
            if now - self._noticed[name] > ORPHAN_SECONDS:
                self._set_aside(name, "unknown DAG", self._read(name))

    def _read(self, name: str) -> str:
        with suppress(OSError), (self._folder / name).open("rb") as file:
            return file.read(4 * caps.RECORD_BYTES + 1).decode(errors="replace")
        return ""

    def _set_aside(self, name: str, reason: str, text: str) -> None:
        self._inbox.reject(reason, text)
        self._counted[name] = float("inf")  # if it cannot be moved, tell of it once and leave it
        rejected = self._folder / "rejected"
        with suppress(OSError):
            rejected.mkdir(exist_ok=True)
            if len(os.listdir(rejected)) >= caps.REJECTS:
                min(rejected.iterdir(), key=lambda path: path.stat().st_mtime).unlink()
            (self._folder / name).rename(rejected / name)
        log.warning("Set aside %s: %s", name, reason)
