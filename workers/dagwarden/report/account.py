"""The whole story of one workflow, as `dagwarden report` tells it.

These records are its JSON, which is stable, and docs/reference/report.md lists their keys.
"""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from dagwarden.model import Decision, Place, State, Trait
from dagwarden.status.answers import Answer
from dagwarden.status.pool import Counts
from dagwarden.status.spells import Spell, spells
from dagwarden.status.workflow import RunState

FILE = "report.json"  # in the folder of a workflow that has ended


class FailedNode(Struct):
    node: str
    cause: str  # in words
    job: str | None = None  # None if it failed without one
    exit_code: int | None = None  # the job's own, whatever a script then told DAGMan
    signal: int | None = None
    pool: str | None = None
    host: str | None = None


class OfPlace(Struct):
    pool: str
    host: str | None

    @property
    def place(self) -> Place:
        return Place(self.pool, self.host)


class Change(OfPlace):
    """A decision, without its evidence."""

    time: float
    state: State
    until: float | None
    reason: str
    part: dict[str, str] | None = None  # the trait of one slot or GPU

    @property
    def place(self) -> Place:
        return Place(self.pool, self.host, Trait(**self.part) if self.part else None)


class Ticket(OfPlace):
    text: str


class BadTrait(Struct):
    attribute: str
    value: str
    reason: str
    requirements: str  # the line for the submit file


class SilentPlace(OfPlace):
    reason: str
    successes: int
    nodes: list[str]  # the first of them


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
    pools: list[Counts]  # the most wasteful first
    step_seconds: int
    decisions: list[Change] | None  # None: only the log could be read, so refunds are unknown too
    tickets: list[Ticket]
    traits: list[BadTrait] = []
    silences: list[SilentPlace] = []
    answers: list[Answer] = []

    def spells(self) -> list[Spell]:
        made = [Decision(c.time, c.place, c.state, c.until, c.reason) for c in self.decisions or ()]
        return spells(made, self.ended or self.time)
