"""Sees to it that each idle job has somewhere to run, and that a place on probation gets its few.

Idle jobs are looked at by the schedd's own groups of jobs that match alike, one job for each.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dagwarden.clock import Every
from dagwarden.condor import history
from dagwarden.condor.capacity import Capacity, machine_constraint
from dagwarden.job import expressions
from dagwarden.job.expressions import (
    DAG,
    DETOUR,
    KIND,
    PRIORITY,
    PROBE,
    PROBE_FIRST,
    SPARED,
    SPARED_ALL,
    SPARED_DETOUR,
    SPARED_LIST,
    SPARED_PAUSES,
)
from dagwarden.job.states import IDLE
from dagwarden.model import Place, Restriction, State
from dagwarden.pipeline.push.session import ScheddSession
from dagwarden.state.registration import Registration
from dagwarden.store.desired import DesiredState

GROUPS_AT_ONCE = 100
LET_IN = (SPARED_ALL, SPARED_LIST)  # to an excluded place, which the user is told of
SOON_SECONDS, SELDOM_SECONDS = 3.0, 30.0
# A schedd offers the negotiator only a user's first 20 idle jobs, less those in file transfer.
SHORT_QUEUE = 10
FIRST_SECONDS = 180  # that a probe stands first: some negotiation cycles, of a minute by default


class Group(NamedTuple):
    autocluster: int
    ids: Sequence[str]  # of a few of its jobs, the newest last
    size: int
    spared: int | None
    ticket: int | None
    kind: str | None
    job: Mapping[str, str]


class Placement:
    def __init__(self, registration: Registration, session: ScheddSession) -> None:
        self._schedd, self._clock = session.schedd, session.clock
        self._naming = registration.naming
        self._globs = registration.settings.exclude
        self._listed = self._naming.matching(self._globs)
        self._ours = expressions.of_dag(registration.key)
        self._idle = f"{self._ours} && JobStatus == {IDLE}"
        self._capacity = Capacity(
            session.collector, session.bindings, self._naming.pool, self._clock
        )
        self._restrictions: Sequence[Restriction] = ()
        self._detours_until = 0.0
        self._due = Every(self._clock, SOON_SECONDS)
        self._round: Iterator[None] | None = None
        self._slices, self._slice = 1, 0
        self._first_until: dict[int, int] = {}  # by ticket
        self.spared = 0

    def want(self, desired: DesiredState) -> None:
        self._detours_until = desired.detours_until
        if desired.avoided != self._restrictions:
            self._restrictions, self._round = desired.avoided, None
            self.look_soon()
        if not self._avoids_places:
            self.spared, self._first_until = 0, {}

    def look_soon(self) -> None:
        self._due.seconds = SOON_SECONDS

    def work(self, is_time_up: Callable[[], bool], slowdown: float) -> None:
        """Go on with the round until the time is up, so that no exclusion waits long."""
        is_needed = self._avoids_places or self._clock.time() < self._detours_until
        if self._round is None and is_needed and self._due(min(slowdown, 5.0)):
            self._due.seconds = min(self._due.seconds * 2, SELDOM_SECONDS)
            self._round = self._steps()
        survey, self._round = self._round, None
        for _ in survey or ():
            if is_time_up():
                self._round = survey
                return

    @property
    def _avoids_places(self) -> bool:
        return bool(self._restrictions or self._globs)

    def _steps(self) -> Iterator[None]:
        groups = self._next_groups()
        for group in groups:
            yield
            if (needed := self._sparing_for(group)) != group.spared:
                jobs = (
                    f"{self._ours} && JobStatus == {IDLE} && AutoClusterId == {group.autocluster}"
                )
                self._schedd.edit(jobs, {SPARED: str(needed or "undefined")})
                self.spared += needed in LET_IN
        probations = [r for r in self._restrictions if r.probes and not self._is_paused(r)]
        if self._avoids_places and (self.spared or probations or any(g.spared for g in groups)):
            tickets = self._count_exceptions()
            live = {expressions.ticket(restriction) for restriction in self._restrictions}
            free = [(g, list(g.ids)) for g in groups if g.ticket not in live and not g.spared]
            # A job that has run already may have no run to spare.
            free = [pair for pair in free if "numshadowstarts" not in pair[0].job]
            # A node that has failed before may fail anywhere, and so makes a poor probe.
            free.sort(key=lambda pair: DETOUR.lower() in pair[0].job)
            is_long = self._slices > 1 or sum(group.size for group in groups) > SHORT_QUEUE
            for probation in probations:
                yield
                ticket = expressions.ticket(probation)
                held = tickets[ticket]
                if held and self._is_ill_placed(ticket, is_long):
                    holders = f"{self._ours} && JobStatus == {IDLE} && {PROBE} =?= {ticket}"
                    self._schedd.edit(holders, dict.fromkeys((PROBE, PROBE_FIRST), "undefined"))
                    held = 0
                self._hand_out(probation, held, free, is_long)

    def _is_paused(self, probation: Restriction) -> bool:
        """A probe would only wait for such a place."""
        around = probation.place, Place(probation.place.pool)
        return any(
            not each.kinds or set(probation.kinds or [""]) <= set(each.kinds)
            for each in self._restrictions
            if each.state is State.PAUSED and each.place in around
        )

    def _next_groups(self) -> list[Group]:
        self._slice = (self._slice + 1) % self._slices
        in_slice = f"(AutoClusterId ?: 0) % {self._slices} == {self._slice}"
        found = self._schedd.groups(
            f"{self._idle} && {in_slice}",
            [DAG, "JobStatus", "AutoClusterId", SPARED, PROBE, KIND],
            GROUPS_AT_ONCE,
        )
        if len(found) >= GROUPS_AT_ONCE:
            self._slices *= 2
        elif len(found) < GROUPS_AT_ONCE // 4 and self._slice == 0:
            self._slices = max(self._slices // 2, 1)
        # A new or edited job has no group until the schedd next looks for a match.
        grouped = [ad for ad in found if isinstance(ad.get("AutoClusterId"), int)]
        if len(grouped) < len(found) or self._slices > 1:
            self.look_soon()
        ids = [re.findall(r"\d+\.\d+", ad["JobIds"]) for ad in grouped]
        jobs = self._jobs([some[-1] for some in ids])
        return [
            Group(
                ad["AutoClusterId"],
                some,
                ad["JobCount"],
                ad.get(SPARED),
                ad.get(PROBE),
                ad.get(KIND),
                jobs[some[-1]],
            )
            for ad, some in zip(grouped, ids, strict=True)
            if some[-1] in jobs
        ]

    def _jobs(self, ids: Sequence[str]) -> dict[str, Mapping[str, str]]:
        pairs = [(int(cluster), int(proc)) for cluster, proc in (i.split(".") for i in ids)]
        ads = self._schedd.query_texts(history.these(pairs), [], len(ids)) if ids else []
        return {f"{ad['clusterid']}.{ad['procid']}": ad for ad in ads}

    def _sparing_for(self, group: Group) -> int | None:
        """How much a job must be let off, to have any machine at all."""
        job, exists = group.job, self._exists
        binding = [each for each in self._restrictions if expressions.binds(each, group.kind)]
        restricted = self._naming.within(each.place for each in binding)
        has_detour = DETOUR.lower() in job
        if not (has_detour or binding or self._globs):
            return None if self._restrictions else group.spared
        detour = machine_constraint(job, DETOUR.lower()) if has_detour else "false"
        if exists(job, f"!({restricted}) && !({detour})"):
            return None
        if has_detour and exists(job, f"!({restricted})"):
            return SPARED_DETOUR
        blamed = [each.place for each in binding if each.state is not State.PAUSED]
        has_pause = len(blamed) < len(binding)
        if has_pause and exists(job, f"!({self._naming.within(blamed)})"):
            return SPARED_PAUSES
        if blamed and exists(job, restricted):
            return SPARED_ALL
        if self._globs and self._capacity.exists(job, self._listed):
            return SPARED_LIST
        # No machine in sight would run it. A detour is too small a thing to risk a wait for.
        return group.spared or (SPARED_DETOUR if has_detour else None)

    def _exists(self, job: Mapping[str, str], where: str) -> bool:
        return self._capacity.exists(job, f"({where}) && !({self._listed})")

    def _count_exceptions(self) -> Counter[int]:
        """Count the spared jobs, and return how many idle jobs hold each ticket."""
        is_let_in = f"identicalMember({SPARED}, {expressions.list_of(LET_IN)})"
        jobs = f"{self._ours} && ({is_let_in} || {PROBE} isnt undefined)"
        found = self._schedd.groups(jobs, [DAG, "JobStatus", SPARED, PROBE], 10 * GROUPS_AT_ONCE)
        self.spared = sum(ad["JobCount"] for ad in found if ad.get(SPARED) in LET_IN)
        tickets: Counter[int] = Counter()
        for ad in found:
            tickets[ad.get(PROBE, 0)] += ad["JobCount"] * (ad["JobStatus"] == IDLE)
        return tickets

    def _is_ill_placed(self, ticket: int, is_long: bool) -> bool:
        """A probe goes first in a long queue only: in a short one, its wait would delay the DAG.
        When its time is up another job takes over, so that none waits for long."""
        return is_long != (self._clock.time() < self._first_until.get(ticket, 0))

    def _hand_out(
        self, probation: Restriction, held: int, free: list[tuple[Group, list[str]]], is_long: bool
    ) -> None:
        """To the newest jobs, which are the least likely to start elsewhere first."""
        there, wanted = self._naming.at(probation.place), probation.probes - held
        free = [(g, ids) for g, ids in free if probation.binds(g.kind)]
        able = (ids for group, ids in free if ids and self._exists(group.job, there))
        if chosen := _take(able, wanted) or _take((ids for _, ids in free if not held), wanted):
            until = int(self._clock.time()) + FIRST_SECONDS if is_long else 0
            for job_id, job in self._jobs(chosen).items():
                priority = job.get(PRIORITY.lower(), "undefined")
                self._schedd.edit([job_id], expressions.probe(probation, priority, until))
            self._first_until[expressions.ticket(probation)] = until
        if free or held:
            self.look_soon()


def _take(lists: Iterator[list[str]], wanted: int) -> list[str]:
    """From their ends. No list is asked for in vain, since finding one can cost a query."""
    taken: list[str] = []
    while len(taken) < wanted and (ids := next(lists, None)) is not None:
        while ids and len(taken) < wanted:
            taken.append(ids.pop())
    return taken
