"""The service's word to a parked job: where to go, what a failure there proves, and refunds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from dagwarden.job import expressions, second_opinion
from dagwarden.job.expressions import Naming, any_of, is_among, on_slots
from dagwarden.job.second_opinion import ADVICE, ADVICE_UNTIL, ADVISED, REFUNDS, WORKS
from dagwarden.model import Advice, Place, WorkingPool

ADVICE_ID = "DagwardenAdviceId"  # a digest of what the job has been told
NEWS_SECONDS = 30  # for which a job waits for a place that has worked since it failed


class Failure(NamedTuple):
    """A parked job's last run, by its ad."""

    cluster: int
    proc: int
    starts: int
    shadows: int
    started: int
    ended: int
    advised: int
    advice_id: int
    advice_until: int
    slot: str
    pool: str
    host: str
    pool_before: str
    host_before: str

    @property
    def id(self) -> tuple[int, int]:
        return self.cluster, self.proc

    @property
    def is_advised(self) -> bool:
        return self.advised == self.shadows


def columns(naming: Naming) -> list[str]:
    """Of a `Failure`."""
    numbers = ["ClusterId", "ProcId", "NumJobStarts", "NumShadowStarts", "JobCurrentStartDate"]
    numbers += [second_opinion.FAILED_AT, ADVISED, ADVICE_ID, ADVICE_UNTIL]
    names = [expressions.parent_slot("LastRemoteHost")]
    names += [f"MachineAttr{name}{age}" for age in (0, 2) for name in (naming.pool, naming.host)]
    texts = (f'isError({name}) ? "" : string({name} ?: "")' for name in names)
    return [*(f"{number} ?: 0" for number in numbers), *texts]


class Way(NamedTuple):
    """What a job keeps away from."""

    distance: str  # from its own failures: a key of `last_places`, or nothing
    shuns_doubted: bool


# The best first. A job takes the first that leaves it a machine.
WAYS = [Way(d, shuns) for shuns in (True, False) for d in ("pool", "host", "slot")]
ANYWHERE = Way("", False)


def ways(failure: Failure, doubted: Sequence[str], naming: Naming) -> Iterator[tuple[Way, str]]:
    """Each with the machines that it shuns, as a constraint for the collector."""
    last = [(failure.pool, failure.host), (failure.pool_before, failure.host_before)]
    own = {
        "pool": naming.within(
            dict.fromkeys(Place(p) if p else Place("", h) for p, h in last if p or h)
        ),
        "host": naming.within(dict.fromkeys(Place(p, h) for p, h in last if h)),
        "slot": on_slots([failure.slot]),
    }
    for way in WAYS:
        others = [on_slots(doubted)] if way.shuns_doubted else []
        yield way, any_of([own[way.distance], *others])


def edits(
    advice: Advice, failure: Failure, refunds: int, way: Way, naming: Naming
) -> dict[str, str]:
    """The same for jobs that have failed alike, so that one call serves them all."""
    working = advice.working_since(failure.started)
    shunned = [second_opinion.last_places(naming)[way.distance]] if way.distance else []
    if way.shuns_doubted:
        shunned.append(on_slots(advice.doubted, "TARGET."))
        if advice.has_news_coming:
            news_until = ceil(failure.ended / 5) * 5 + NEWS_SECONDS
            shunned.append(f"time() < {news_until} && {WORKS} =!= true")
    return {
        ADVISED: str(failure.shadows),
        ADVICE: " || ".join(f"({each})" for each in shunned) or "false",
        WORKS: works(working, naming),
        REFUNDS: str(refunds),
    }


def works(working: Sequence[WorkingPool], naming: Naming) -> str:
    """True on the machines that are known to work."""
    pools = [each.pool or "" for each in working if not each.slots]
    slots = [slot for each in working for slot in each.slots]
    terms = [is_among([f'TARGET.{naming.pool} ?: ""'], pools)] if pools else []
    return any_of(terms + ([on_slots(slots, "TARGET.")] if slots else []))
