"""Plans the policy's advice to parked jobs, and renews it while they wait.

Without it a job runs again all the same, a little later and with less to go by.
"""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from dagwarden.condor import history
from dagwarden.job import advice, expressions
from dagwarden.job.advice import ADVICE_ID, ANYWHERE, WAYS, Failure, Way
from dagwarden.job.second_opinion import ADVICE_UNTIL
from dagwarden.job.states import HELD, IDLE
from dagwarden.model import Advice
from dagwarden.pipeline.push.edit import Edit, Plan, Signal
from dagwarden.pipeline.push.queue import Queue
from dagwarden.pipeline.push.wanted import Wanted

JOBS_AT_ONCE, EDITS_AT_ONCE = 250, 10  # the others wait for the next look
PAUSE_SECONDS = 3  # after a failure, in which no question to the collector may hold up a pause


class Parked(NamedTuple):
    failure: Failure
    advice: Advice  # for its kind
    refunds: int


def advise(queue: Queue, wanted: Wanted) -> Plan:
    known = {job[:2]: (each, job) for each in wanted.desired.advice for job in each.jobs}
    new, settled = list[Parked](), list[Parked]()
    for failure in sorted(queue.parked, key=lambda each: each.advice_until):
        of_kind, job = known.get(failure.id, (None, None))
        if not (of_kind and job and job.run >= failure.starts):
            continue  # the policy has yet to hear of this failure
        is_settled = failure.ended + PAUSE_SECONDS < wanted.now
        if failure.id not in queue.unread and (is_settled or not failure.is_advised):
            (settled if failure.is_advised else new).append(Parked(failure, of_kind, job.refunds))
        if failure.id in queue.unread or not (is_settled and failure.is_advised):
            yield Signal.LOOK_AGAIN
    # The strictest way can only make a job wait, so it goes out before we ask the collector.
    yield from _edits(new, wanted, lambda _: WAYS[0])
    yield from _edits(settled, wanted, _best_way(queue, wanted))


def _edits(jobs: Sequence[Parked], wanted: Wanted, way_of: Callable[[Parked], Way]) -> Plan:
    """One for all the jobs that need the same, and do not have it yet."""
    lease, longest = wanted.settings.park_seconds, int(wanted.settings.max_wait_seconds)
    alike: dict[tuple[tuple[str, str], ...], list[Failure]] = defaultdict(list)
    for job in jobs:
        failure = job.failure
        values = advice.edits(job.advice, failure, job.refunds, way_of(job), wanted.naming)
        digest = zlib.crc32(ascii(values).encode())
        until, has_until = min(wanted.now + lease, failure.ended + longest), failure.advice_until
        if digest != failure.advice_id or has_until < min(until, wanted.now + lease * 3 // 4):
            values |= {ADVICE_ID: str(digest), ADVICE_UNTIL: str(until)}
            values |= dict.fromkeys(
                () if failure.is_advised else expressions.FOR_ONE_RUN, "undefined"
            )
            alike[tuple(values.items())].append(failure)
        yield Signal.BREAK
    for edit, some in islice(alike.items(), EDITS_AT_ONCE):
        waits = f"member(JobStatus, {{{IDLE}, {HELD}}}) && NumShadowStarts == {some[0].shadows}"
        ids = history.these([each.id for each in some[:JOBS_AT_ONCE]])
        yield Edit(f"{wanted.ours} && {waits} && {ids}", dict(edit))
    if len(alike) > EDITS_AT_ONCE or any(len(some) > JOBS_AT_ONCE for some in alike.values()):
        yield Signal.LOOK_AGAIN


def _best_way(queue: Queue, wanted: Wanted) -> Callable[[Parked], Way]:
    """The first that leaves a job a machine. One job speaks for its kind."""
    kinds = {job[:2]: each.kind for each in wanted.desired.advice for job in each.jobs}
    samples = {kinds[job]: ad for job, ad in queue.ads.items() if job in kinds}

    @cache
    def is_open(kind: str, shunned: str) -> bool:
        closed = wanted.within(wanted.binding(kind))
        return wanted.can_run(samples.get(kind, {}), f"!({closed} || {shunned})")

    def way_of(job: Parked) -> Way:
        kind, doubted = job.advice.kind, job.advice.doubted
        has_undoubted = is_open(kind, expressions.on_slots(doubted))
        ways = advice.ways(job.failure, doubted, wanted.naming)
        fit = (
            w for w, shunned in ways if w.shuns_doubted <= has_undoubted and is_open(kind, shunned)
        )
        return next(fit, ANYWHERE)

    return way_of
