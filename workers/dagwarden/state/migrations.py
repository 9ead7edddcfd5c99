"""What an earlier release has stored, in today's form. Only this file knows the earlier names.

The policy migrates its own state, which is one text to everything else.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from dagwarden.store import keys

if TYPE_CHECKING:  # a submit reads the registry, and should not pay for importing redis
    from dagwarden.store.connection import Client

Fields = dict[str, Any]


def registration_2(fields: Fields) -> Fields:
    way = "guarded" if fields.get("guard") else "watched"
    return fields | {"kind": f"{way} {'jobs' if fields.get('plain') else 'DAG'}"}


def saved_policy_2(fields: Fields) -> Fields:
    return fields | {"desired": _desired(fields.get("desired", {}))}


def migrate_redis(client: Client, key: str) -> None:
    """One workflow's keys, in one transaction. It does nothing the second time."""
    verdict, judge = keys.of_dag(key, "verdict"), keys.of_dag(key, "judge")
    desired, snapshot = client.mget(verdict, judge)
    with client.pipeline() as batch:
        if desired:
            batch.set(verdict, json.dumps(_desired(json.loads(desired))), keepttl=True)
            batch.rename(verdict, keys.of_dag(key, keys.DESIRED))
        if snapshot:
            batch.rename(judge, keys.of_dag(key, keys.SNAPSHOT))
        if desired or snapshot:
            batch.unlink(keys.of_dag(key, "rulings"), keys.of_dag(key, "granted")).execute()


def _desired(fields: Fields) -> Fields:
    return fields | {"overrides": fields.get("orders", [])}
