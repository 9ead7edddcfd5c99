"""Which files belong to a registered DAG."""

from __future__ import annotations

from pathlib import Path

from dagwarden.dag.guard import key_of, node_logs
from dagwarden.registry import Registration


def own_guard(registration: Registration) -> Path | None:
    """None once a later run of the DAG has taken over its guard folder and its logs."""
    guard = registration.guard
    return guard if guard and key_of(guard) == registration.key else None


def logs_of(registration: Registration) -> list[tuple[str, Path]]:
    """Each with its scope, which is empty for the root DAG."""
    if guard := own_guard(registration):
        return node_logs(guard)
    return [("", registration.log)] if registration.log else []
