"""The edits that take the queue to the desired state. No clock, no memory, and no call."""

from __future__ import annotations

from collections import defaultdict

from dagwarden.condor import history
from dagwarden.condor.history import JOBS_AT_ONCE, JobId
from dagwarden.job.expressions import FOR_ONE_RUN, KIND, MOVED, literal
from dagwarden.job.second_opinion import IN_DOUBT
from dagwarden.job.states import IDLE
from dagwarden.pipeline.push import advising, placing
from dagwarden.pipeline.push.edit import Edit, Plan, Signal
from dagwarden.pipeline.push.queue import RUNNING, Queue
from dagwarden.pipeline.push.wanted import Wanted

KINDS_AT_ONCE = 10


def plan(queue: Queue, wanted: Wanted) -> Plan:
    """Lazy, and what needs no word from the collector comes first."""
    yield from _tell_of_doubts(queue, wanted)
    yield from _give_kinds(queue, wanted)
    yield from advising.advise(queue, wanted)
    yield from _vacate(queue, wanted)
    yield from placing.spare(queue, wanted)
    yield from placing.hand_out_probes(queue, wanted)


def _tell_of_doubts(queue: Queue, wanted: Wanted) -> Plan:
    """A job that has run for long, or whose node has had its extra run, runs again only if so."""
    for first in range(0, len(queue.undoubted), JOBS_AT_ONCE):
        jobs = history.these(queue.undoubted[first : first + JOBS_AT_ONCE])
        yield Edit(f"JobStatus != {IDLE} && {jobs}", {IN_DOUBT: str(wanted.now)}, forward=True)


def _give_kinds(queue: Queue, wanted: Wanted) -> Plan:
    """A kind is a digest that no ClassAd can work out. A job without one is bound by all."""
    alike: dict[str, list[JobId]] = defaultdict(list)
    for job, kind in queue.kinds.items():
        alike[kind].append(job)
    for kind in sorted(alike, key=lambda each: -len(alike[each]))[:KINDS_AT_ONCE]:
        yield Edit(f"{wanted.ours} && {history.these(alike[kind])}", {KIND: literal(kind)})
    if alike:
        yield Signal.LOOK_AGAIN


def _vacate(queue: Queue, wanted: Wanted) -> Plan:
    """Only jobs that can run elsewhere. One that has started since is never touched."""
    for restriction in wanted.desired.vacating:
        since, moving = int(restriction.since), []
        for job in queue.movable:
            is_there = restriction.place in job.places and job.started <= since
            # A job that is slow wherever it runs would be moved for ever.
            is_exempt = job.was_moved and not restriction.manual
            if is_exempt or not (is_there and restriction.binds(job.kind)):
                continue
            if job.id not in queue.ads:
                yield Signal.LOOK_AGAIN
            elif wanted.can_run(queue.ads[job.id], f"!{wanted.within(wanted.binding(job.kind))}"):
                moving.append(job.id)
            yield Signal.BREAK
        if moving:
            jobs = f"{RUNNING} && JobCurrentStartDate <= {since} && {history.these(moving)}"
            # Or a job that was spared would go straight back.
            values = dict.fromkeys(FOR_ONE_RUN, "undefined") | {MOVED: str(wanted.now)}
            yield Edit(jobs, values, vacate=(restriction.place, len(moving)))
