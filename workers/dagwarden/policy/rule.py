"""What the judge asks of a rule."""

from __future__ import annotations

from abc import ABC, abstractmethod
from math import inf
from typing import NamedTuple

from dagwarden.model import Attempt, Machines, Place
from dagwarden.policy.case import Finding
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.settings import PolicySettings
from dagwarden.policy.standings import Standings

PATIENCE = 6.0  # seconds for the next job to start, there or on another pool
OLDEST_CASE = 3600.0  # seconds after its latest failure, when a place is left alone


class Review(NamedTuple):
    finding: Finding | None = None
    wait: float | None = None  # time alone may bring a verdict, so look again after this long
    failures_short: int = 0  # no verdict is likely within this many more failures
    was_costly: bool = False  # it took a survey of the peers


class Rule(ABC):
    def __init__(self, settings: PolicySettings, evidence: Evidence, standings: Standings) -> None:
        self.settings = settings
        self.evidence = evidence
        self.standings = standings

    @abstractmethod
    def review(self, place: Place, now: float, fleet: Machines) -> Review:
        """Weigh the evidence against a place on which a job has failed."""

    @abstractmethod
    def may_exclude(self, place: Place, fleet: Machines) -> bool: ...

    @abstractmethod
    def exclusion_seconds(self, earlier_exclusions: int, pace: int) -> float: ...

    @abstractmethod
    def is_verdict_near(self, pool: str, now: float) -> bool:
        """Whether a node that has just failed in the pool does well to wait."""

    def doubted_since(self, place: Place, now: float) -> float:
        """Nodes that failed on the place from then on do well to wait longer."""
        return inf

    def counts(self, failure: Attempt) -> bool:
        """Whether a failure tells against its place."""
        return not self.standings.trusted or not self.standings.trusts(
            Place(failure.pool or "", failure.host)
        )
