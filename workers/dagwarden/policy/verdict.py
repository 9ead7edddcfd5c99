"""What a rule is given, and what it makes of a place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dagwarden.model import Attempt, Cause, Machines, Override, Place, State
from dagwarden.policy.evidence import ANY, Evidence
from dagwarden.policy.opinions import Opinions
from dagwarden.policy.settings import PolicySettings
from dagwarden.policy.standings import Standings
from dagwarden.policy.tuning import SLOWER, WINDOW

LONGEST_EXCLUSION = 7 * 86400.0  # however slow the work


class Sample(NamedTuple):
    """A kind's latest runs, each with its places."""

    good: list[tuple[Attempt, tuple[Place, ...]]]
    bad: list[tuple[Attempt, tuple[Place, ...]]]
    latest_good: dict[Place, float]  # when each place's latest good run began


@dataclass(frozen=True, slots=True)
class Moment:
    now: float
    machines: Machines
    settings: PolicySettings
    evidence: Evidence
    standings: Standings
    opinions: Opinions
    samples: dict[object, Sample] = field(default_factory=dict)  # places that fail alike share one
    stuck: list[Attempt] = field(default_factory=list)  # likewise worked out once

    def exclusion_seconds(self, failure_seconds: float, repeats: int = 0) -> float:
        """The settings suit quick jobs. They stretch if failures are slow, or starts are rare."""
        first = self.settings.exclusion_seconds
        if self.settings.rule == "threshold":
            return first
        backed_off = max(first, min(first * SLOWER**repeats, self.settings.max_exclusion_seconds))
        pace = max(SLOWER * failure_seconds, WINDOW * self.evidence.seconds_between_starts)
        return max(backed_off, min(pace * SLOWER**repeats, LONGEST_EXCLUSION) * (pace > first))


@dataclass(slots=True)
class Verdict:
    state: State = State.HEALTHY  # the most that the evidence warrants
    cause: Cause = Cause.UNKNOWN
    numbers: dict[str, float] = field(default_factory=dict)
    runs: Sequence[Attempt] = ()  # that it rests on, newest first
    kind: str = ANY  # of the jobs compared
    is_open: bool = False  # time alone may change it
    vacate: bool = False
    override: Override | None = None
