"""What the policy asks of a rule."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from dagwarden.model import Attempt, Machines, Place
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.settings import PolicySettings
from dagwarden.policy.states import PlaceStates
from dagwarden.policy.window import WINDOW_SIZE

PATIENCE = 6.0  # seconds for the next job to start, there or on another pool
OLDEST_FAILURE = 3600.0  # seconds after its latest failure, when a place is left alone


class Proposal(NamedTuple):
    """A rule's reason to restrict a place."""

    place: Place
    reason: str
    numbers: dict[str, float]
    failures: Sequence[Attempt] = ()  # newest first
    is_tentative: bool = False  # enough for probation, too little for an exclusion
    failure_share: float = 1.0
    peer_failure_share: float = 0.0
    is_from_peers: bool = False
    kind: str | None = None  # of the jobs compared; None: any


class Review(NamedTuple):
    proposal: Proposal | None = None
    wait: float | None = None  # time alone may settle it, so look again after this long
    failures_short: int = 0  # no exclusion is likely within this many more failures
    was_costly: bool = False  # it took a baseline


class Rule(ABC):
    def __init__(self, settings: PolicySettings, evidence: Evidence, states: PlaceStates) -> None:
        self.settings = settings
        self.evidence = evidence
        self.states = states

    @property
    def window_size(self) -> int:
        """How many of a pool's results are recent."""
        return WINDOW_SIZE

    @abstractmethod
    def review(self, place: Place, now: float, machines: Machines) -> Review:
        """Weigh the evidence on a place on which a job has failed."""

    def may_exclude(self, place: Place, machines: Machines) -> bool:
        return True

    @abstractmethod
    def exclusion_seconds(self, earlier_exclusions: int, pace: int) -> float: ...

    @abstractmethod
    def is_decision_near(self, pool: str, now: float) -> bool:
        """Whether a node that has just failed in the pool does well to wait."""

    def suspect_since(self, place: Place, now: float) -> float:
        """Nodes that failed on the place from then on do well to wait longer."""
        return inf

    def counts(self, failure: Attempt) -> bool:
        """Whether a failure counts against its place."""
        return not self.states.trusted or not self.states.trusts(
            Place(failure.pool or "", failure.host)
        )


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
