"""Stages the events that hooks hear: a file for each call, with the ads that it needs.

A file stays until its hook has returned, which makes the call at least once. Ads and the names of
code thus never pass through Redis, which others may share.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import msgspec

from dagwarden import hooks
from dagwarden.condor import history, tools
from dagwarden.errors import CondorError
from dagwarden.files import locked
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration
from dagwarden.state.registry import Registry
from dagwarden.state.stored import Stored
from dagwarden.store import readings, records
from dagwarden.store.connection import Client
from dagwarden.store.hook_calls import Call
from dagwarden.store.service_state import ServiceState

EVENTS_AT_ONCE = 200


class StagedCall(Call):
    job_ad: tools.Ad
    dag_ad: tools.Ad
    pools: dict[str, hooks.Pool]


def staged(registry: Registry) -> list[tuple[Registration, Path]]:
    with_hooks = (each for each in registry.all() if each.settings.hooks)
    return [
        (each, path)
        for each in with_hooks
        for path in sorted(registry.folder_of(each.key).glob("calls/*.json"))
    ]


def stage(home: Home, registry: Registry, client: Client) -> None:
    """Fetch the ads of a batch of events: one query to each schedd, and one to its history."""
    service = ServiceState(client, home.id)
    texts = service.waiting_calls(EVENTS_AT_ONCE)
    known = {each.key: each for each in registry.all()}
    by_schedd: dict[object, list[tuple[Registration, Call]]] = defaultdict(list)
    for call in (msgspec.json.decode(text, type=Call) for text in texts):
        if (registration := known.get(call.dag)) and records.ID.match(call.id):
            by_schedd[tuple(registration.environment.items())].append((registration, call))
    pools_of = cache(partial(_pools, client))
    for calls in by_schedd.values():
        ads = _ads(home, calls)
        for registration, call in calls:
            staged_call = StagedCall(
                **msgspec.structs.asdict(call),
                job_ad=ads.get(_job_of(call) or (0, 0), {}),
                dag_ad=ads.get((registration.cluster or 0, 0), {}),
                pools=pools_of(call.dag),
            )
            try:
                _write(registry.folder_of(call.dag) / "calls", registration, staged_call)
            except OSError as error:
                _note_loss(service, registration, error)
    service.drop_calls(texts)


def _note_loss(service: ServiceState, registration: Registration, error: OSError) -> None:
    """Waiting for one DAG's folder would hold up the calls of all."""
    for hook in registration.settings.hooks:
        service.note_hook(registration.key, hook, f"A call could not be staged: {error}")


def _job_of(call: Call) -> history.JobId | None:
    what = call.what
    return (int(what["cluster"]), int(what["proc"])) if what.get("cluster", 0) > 0 else None


def _ads(home: Home, calls: Sequence[tuple[Registration, Call]]) -> dict[history.JobId, tools.Ad]:
    environment = calls[0][0].environment
    jobs = {job for _, call in calls if (job := _job_of(call))}
    jobs |= {(registration.cluster or 0, 0) for registration, _ in calls}
    with locked(home.schedd_turn):
        ads = history.in_queue(environment, jobs)
    since = min(registration.created for registration, _ in calls)
    with suppress(CondorError):  # a site may keep no history
        ads |= history.find(environment, jobs - ads.keys(), since)
    return ads


def _pools(client: Client, key: str) -> dict[str, hooks.Pool]:
    reading = readings.read_dag(client, key, history=False)
    pools = readings.pool_counts(reading.tallies, reading.desired)
    return {name: hooks.Pool(**pool._asdict()) for name, pool in pools.items()}


def _write(folder: Path, registration: Registration, call: StagedCall) -> None:
    folder.mkdir(exist_ok=True)
    for index in range(len(registration.settings.hooks)):
        if not (path := folder / f"{index}.{call.id}.json").exists():
            Stored(path, StagedCall).save(call)
