"""Plans that each idle job has somewhere to run, and that a place on probation gets its few."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from dagwarden.condor import history
from dagwarden.condor.capacity import machine_constraint
from dagwarden.condor.history import JobId
from dagwarden.condor.tools import Texts
from dagwarden.job import expressions
from dagwarden.job.expressions import (
    DETOUR,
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
from dagwarden.model import Cause, Place, Restriction, State
from dagwarden.pipeline.push.edit import Edit, Plan, Signal
from dagwarden.pipeline.push.queue import Group, Queue
from dagwarden.pipeline.push.wanted import Wanted

LET_IN = (SPARED_ALL, SPARED_LIST)  # to an excluded place, which the user is told of
# A schedd offers the negotiator only a user's first 20 idle jobs, less those in file transfer.
SHORT_QUEUE = 10
FIRST_SECONDS = 180  # that a probe stands first: some negotiation cycles, of a minute by default


def spare(queue: Queue, wanted: Wanted) -> Plan:
    for group in (each for each in queue.groups or () if each.is_idle):
        yield Signal.BREAK
        if group.autocluster is None or not (job := queue.ads.get(group.ids[-1])):
            yield Signal.SURVEY_AGAIN
        elif (needed := _sparing_for(group, job, wanted)) != group.spared:
            jobs = f"{wanted.ours} && JobStatus == {IDLE} && AutoClusterId == {group.autocluster}"
            yield Edit(jobs, {SPARED: str(needed or "undefined")})
            yield Signal.SURVEY_AGAIN


def _sparing_for(group: Group, job: Texts, wanted: Wanted) -> int | None:
    """How much a job must be let off, to have any machine at all."""
    binding, has_detour = wanted.binding(group.kind), DETOUR.lower() in job
    if not (has_detour or binding or wanted.settings.exclude):
        return None if wanted.desired.avoided else group.spared
    restricted = wanted.within(binding)
    detour = machine_constraint(job, DETOUR.lower()) if has_detour else "false"
    if wanted.can_run(job, f"!{restricted} && !({detour})"):
        return None
    if has_detour and wanted.can_run(job, f"!{restricted}"):
        return SPARED_DETOUR
    blamed = [each for each in binding if each.state is not State.PAUSED]
    if len(blamed) < len(binding) and wanted.can_run(job, f"!{wanted.within(blamed)}"):
        return SPARED_PAUSES
    if blamed and wanted.can_run(job, restricted):
        return SPARED_ALL
    if wanted.settings.exclude and wanted.has_machine(job, wanted.listed):
        return SPARED_LIST
    # No machine in sight would run it. A detour is too small a thing to risk a wait for.
    return group.spared or (SPARED_DETOUR if has_detour else None)


def hand_out_probes(queue: Queue, wanted: Wanted) -> Plan:
    idle = [each for each in queue.groups or () if each.is_idle]
    is_long = sum(group.size for group in idle) > SHORT_QUEUE
    first_until = wanted.now + FIRST_SECONDS if is_long else 0
    taken: set[JobId] = set()
    for probation in _open_probations(wanted.desired.avoided):
        yield Signal.BREAK
        ticket = expressions.ticket(probation)
        holders = [group for group in idle if group.ticket == ticket]
        # A probe goes first in a long queue only: in a short one, its wait would delay the DAG.
        # When its time is up another job takes over, so that none waits for long.
        if any(is_long != (wanted.now < group.first_until) for group in holders):
            jobs = f"{wanted.ours} && JobStatus == {IDLE} && {PROBE} =?= {ticket}"
            yield Edit(jobs, dict.fromkeys((PROBE, PROBE_FIRST), "undefined"))
            holders = []
        held = sum(group.size for group in holders)
        free = _free_for(probation, idle, queue, wanted)
        for job, ad in _choose(probation, held, free, taken, wanted):
            taken.add(job)
            values = expressions.probe(
                probation, ad.get(PRIORITY.lower(), "undefined"), first_until
            )
            yield Edit(history.these([job]), values)
        if free or held:
            yield Signal.SURVEY_AGAIN


def _open_probations(avoided: Sequence[Restriction]) -> Iterator[Restriction]:
    """A probe would only wait for a place that is paused too."""
    pauses = [each for each in avoided if each.state is State.PAUSED and not each.takes_probes]
    for probation in (each for each in avoided if each.probes):
        around = probation.place, Place(probation.place.pool)
        kinds = set(probation.kinds or [""])
        if not any(p.place in around and (not p.kinds or kinds <= set(p.kinds)) for p in pauses):
            yield probation


def _free_for(
    probation: Restriction, idle: Sequence[Group], queue: Queue, wanted: Wanted
) -> list[tuple[Group, Texts]]:
    live = set(map(expressions.ticket, wanted.desired.avoided))
    free = [
        (group, ad)
        for group in idle
        if group.ticket not in live and not group.spared and probation.binds(group.kind)
        if (ad := queue.ads.get(group.ids[-1]))
        # A job that has run already may have no run to spare. In an outage there may be no other.
        if "numshadowstarts" not in ad or probation.cause is Cause.OUTAGE
    ]
    # A node that has failed before may fail anywhere, and so makes a poor probe.
    return sorted(free, key=lambda pair: ("numshadowstarts" in pair[1], DETOUR.lower() in pair[1]))


def _choose(
    probation: Restriction,
    held: int,
    free: Sequence[tuple[Group, Texts]],
    taken: set[JobId],
    wanted: Wanted,
) -> list[tuple[JobId, Texts]]:
    """The newest jobs, which are the least likely to start elsewhere first."""

    def newest(groups: Iterator[tuple[Group, Texts]]) -> list[tuple[JobId, Texts]]:
        jobs = ((job, ad) for group, ad in groups for job in group.ids[::-1] if job not in taken)
        return list(islice(jobs, max(probation.probes - held, 0)))

    there = wanted.naming.at(probation.place)
    able = newest(pair for pair in free if wanted.can_run(pair[1], there))
    return able or newest(pair for pair in free if not held)
