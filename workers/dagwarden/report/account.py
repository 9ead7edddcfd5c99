"""The whole story of one DAG, as `dagwarden report` tells it.

These records are its JSON, which is stable, and docs/reference/report.md lists their keys.
"""

from __future__ import annotations

import json
from typing import Literal

import msgspec
from msgspec import Struct

from dagwarden.model import Place, State
from dagwarden.status.snapshot import RunState, Step


class FailedNode(Struct):
    node: str
    cause: str  # in words
    job: str | None = None  # None if it failed without one
    exit_code: int | None = None  # the job's own, whatever a script then told DAGMan
    signal: int | None = None
    pool: str | None = None
    host: str | None = None


class PoolAccount(Struct):
    name: str | None  # None: the attempts whose pool is not known
    attempts: int  # that have ended
    successes: int
    failures: int
    evictions: int
    refunds: int
    seconds_to_success: float | None
    seconds_to_failure: float | None
    wasted_slot_hours: float
    cause: str | None
    timeline: list[Step]


class Change(Struct):
    """A decision, without its evidence."""

    time: float
    pool: str
    host: str | None
    state: State
    until: float | None
    reason: str

    @property
    def place(self) -> Place:
        return Place(self.pool, self.host)


class Ticket(Struct):
    pool: str
    host: str | None
    text: str

    @property
    def place(self) -> Place:
        return Place(self.pool, self.host)


class Account(Struct, kw_only=True):
    format: Literal[1] = 1
    time: float
    id: int
    plain: bool
    file: str
    access_point: str
    state: RunState
    summary: str
    exit_code: int | None
    started: float
    ended: float | None
    nodes: dict[str, int]
    notes: list[str]
    failed_nodes: list[FailedNode]
    stderr: str  # of a few of their attempts
    pools: list[PoolAccount]  # the most wasteful first
    step_seconds: int
    decisions: list[Change] | None  # None: only the log could be read, so refunds are unknown too
    tickets: list[Ticket]


# Not by msgspec, whose JSON cannot carry a name that is not UTF-8.
def to_json(account: Account) -> str:
    return json.dumps(msgspec.to_builtins(account)) + "\n"


def from_json(text: str | bytes) -> Account:
    return msgspec.convert(json.loads(text), Account)
