"""The events that hooks hear, and their staging: a file for each call, with the ads that it needs.

A file stays until its hook has returned, which makes the call at least once. Ads and the names of
code thus never pass through Redis, which others may share.
"""

from __future__ import annotations

import json
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from dagwarden import hooks
from dagwarden.condor import history, tools
from dagwarden.errors import CondorError
from dagwarden.files import locked, replace_file
from dagwarden.home import Home
from dagwarden.model import Attempt, Decision
from dagwarden.registry import Registration, Registry
from dagwarden.store import readings, records
from dagwarden.store.board import Board
from dagwarden.store.connection import Client
from dagwarden.store.verdicts import Standing

FORMAT = 1
EVENTS_AT_ONCE = 200
KINDS = {"completion": hooks.Completion, "hold": hooks.Hold, "change": hooks.Change}


def of_completion(record: records.Record) -> str:
    return _call(record["dag"], record["id"], "completion", record)


def of_hold(key: str, attempt: Attempt) -> str:
    name = "hold-" + ".".join(map(str, attempt.id))
    return _call(key, name, "hold", attempt._asdict() | {"time": attempt.ended})


def of_decision(key: str, decision: Decision) -> str:
    name = f"{decision.state}-{decision.time:.3f}-{zlib.crc32(repr(decision.place).encode()):x}"
    values = {name: getattr(decision, name) for name in ("state", "until", "reason", "time")}
    return _call(key, name, "change", decision.place._asdict() | values)


def _call(key: str, name: str, kind: str, values: Mapping[str, Any]) -> str:
    what = {each.name: values[each.name] for each in fields(KINDS[kind])}
    return json.dumps({"dag": key, "id": name, "kind": kind, "what": what})


def staged(registry: Registry) -> list[tuple[Registration, Path]]:
    with_hooks = (each for each in registry.all() if each.settings.hooks)
    return [
        (each, path)
        for each in with_hooks
        for path in sorted(registry.folder_of(each.key).glob("calls/*.json"))
    ]


def stage(home: Home, registry: Registry, client: Client) -> None:
    """Fetch the ads of a batch of events: one query to each schedd, and one to its history."""
    board = Board(client, home.id)
    texts = board.waiting_calls(EVENTS_AT_ONCE)
    known = {each.key: each for each in registry.all()}
    by_schedd: dict[object, list[tuple[Registration, dict[str, Any]]]] = defaultdict(list)
    for call in map(json.loads, texts):
        if (registration := known.get(call["dag"])) and records.is_id(call["id"]):
            by_schedd[tuple(registration.environment.items())].append((registration, call))
    pools: dict[str, dict[str, dict[str, Any]]] = {}
    for calls in by_schedd.values():
        ads = _ads(home, calls)
        for registration, call in calls:
            key = registration.key
            pools[key] = pools.get(key) or _pools(client, board, key)
            context = {
                "job_ad": ads.get(_job_of(call) or (0, 0), {}),
                "dag_ad": ads.get((registration.cluster or 0, 0), {}),
                "pools": pools[key],
            }
            _write(registry.folder_of(key) / "calls", registration, call | context)
    board.drop_calls(texts)


def _job_of(call: Mapping[str, Any]) -> history.JobId | None:
    what = call["what"]
    return (int(what["cluster"]), int(what["proc"])) if what.get("cluster", 0) > 0 else None


def _ads(
    home: Home, calls: Sequence[tuple[Registration, Mapping[str, Any]]]
) -> dict[history.JobId, tools.Ad]:
    environment = calls[0][0].environment
    jobs = {job for _, call in calls if (job := _job_of(call))}
    jobs |= {(registration.cluster or 0, 0) for registration, _ in calls}
    with locked(home.schedd_turn):
        ads = history.in_queue(environment, jobs)
    since = min(registration.created for registration, _ in calls)
    with suppress(CondorError):  # a site may keep no history
        ads |= history.find(environment, jobs - ads.keys(), since)
    return ads


def _pools(client: Client, board: Board, key: str) -> dict[str, dict[str, Any]]:
    verdict = board.standings([key])[0][0]
    standing = Standing.from_json(verdict) if verdict else Standing()
    pools = readings.pool_counts(readings.tallies(client, key), standing)
    return {name: pool._asdict() for name, pool in pools.items()}


def _write(folder: Path, registration: Registration, call: Mapping[str, Any]) -> None:
    folder.mkdir(exist_ok=True)
    text = json.dumps({"format": FORMAT, **call})
    for index in range(len(registration.settings.hooks)):
        if not (path := folder / f"{index}.{call['id']}.json").exists():
            replace_file(path, text, mode=0o600)
