"""What is kept of the jobs that have failed and not yet succeeded."""

from __future__ import annotations

from msgspec import Struct, field

from dagwarden.model import Attempt, OwnResult, ParkedJob
from dagwarden.policy.slots import Slots

MAX_RESULTS = 32


def mark(kind: str, result: int) -> str:
    return f"{result} {kind}"


class Case(Struct, array_like=True):
    """A job's failures since it last succeeded."""

    failures: list[Attempt]
    refunded: list[int] = field(default_factory=list)  # by their position
    evicted_run: int = 0  # of the latest failure's job

    @property
    def latest(self) -> Attempt:
        return self.failures[-1]

    @property
    def job(self) -> ParkedJob:
        cluster, proc, run = self.latest.id
        refunds = sum(self.failures[each].cluster == cluster for each in self.refunded)
        return ParkedJob(cluster, proc, max(run, self.evicted_run), refunds)


class Cases(Struct):
    slots: Slots = field(default_factory=Slots)
    open: dict[str, Case] = {}  # by job
    parked: dict[str, float] = {}  # since when
    # By kind and result: how many jobs have ended so, after all their runs; and how many a POST
    # script has forgiven.
    exhausted: dict[str, int] = {}
    forgiven: dict[str, int] = {}
    # By kind: the result that each of its jobs has had on its way to success. 0: there is none.
    habits: dict[str, int] = {}
    bugs: list[OwnResult] = []
    refunds: list[Attempt] = []  # not yet told
    detours: dict[str, str] = {}  # likewise

    def __post_init__(self) -> None:
        if not all(name in self.open and self.open[name].failures for name in self.parked):
            raise ValueError("A parked job has no failure.")
