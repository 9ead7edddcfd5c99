"""What a rule is given, and what it makes of a place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from dagwarden.model import Attempt, Cause, Machines, Override, State

Trouble = Literal["failed", "evicted", "stuck"]
_SEVERITY = [State.HEALTHY, State.PAUSED, State.PROBATION, State.EXCLUDED]


class Moment(NamedTuple):
    now: float
    machines: Machines
    has_idle_jobs: bool


@dataclass(slots=True)
class Verdict:
    state: State = State.HEALTHY  # the most that the evidence warrants
    cause: Cause = Cause.UNKNOWN
    numbers: dict[str, float] = field(default_factory=dict)
    bad: Sequence[Attempt] = ()  # newest first
    kind: str | None = None  # of the jobs compared; None: any
    trouble: Trouble = "failed"
    share: float = 1.0  # of bad runs
    peer_share: float = 0.0
    stuck_seconds: float = 0.0  # a job that has run so long there counts as stuck
    override: Override | None = None
    is_near: bool = False  # a decision may be seconds away
    may_ripen: bool = False  # jobs that run elsewhere, or have yet to, could convict it

    @property
    def is_open(self) -> bool:
        return self.is_near or self.may_ripen


def gravest(verdicts: Sequence[Verdict]) -> Verdict:
    """And what any of them leaves open."""
    return replace(
        max(verdicts, key=lambda each: _SEVERITY.index(each.state)),
        is_near=any(each.is_near for each in verdicts),
        may_ripen=any(each.may_ripen for each in verdicts),
    )
