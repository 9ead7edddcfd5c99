"""Passes the policy's advice on to one DAG's parked jobs, and renews it while they wait.

Without it a job runs again all the same, a little later and with less to go by.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from math import inf

from dagwarden.clock import Every
from dagwarden.condor import history
from dagwarden.condor.capacity import Capacity
from dagwarden.condor.history import JOBS_AT_ONCE
from dagwarden.job import advice, expressions
from dagwarden.job.advice import ANYWHERE, WAYS, Failure, Way
from dagwarden.job.second_opinion import ADVICE_UNTIL, AGAIN, PARKED, START
from dagwarden.job.states import HELD, IDLE
from dagwarden.model import Advice, ParkedJob
from dagwarden.pipeline.push.session import ScheddSession
from dagwarden.state.registration import Registration
from dagwarden.store import open_jobs
from dagwarden.store.connection import Client
from dagwarden.store.desired import DesiredState

# A job reaches the queue a moment after its event reaches the log, so we look a few times.
SOON_SECONDS, LAST_LOOK_SECONDS = 0.5, 30.0
ROUND_SECONDS, ROUND_JOBS, ROUND_EDITS = 1.0, 250, 10  # then the others wait for the next round
PAUSE_SECONDS = 3  # after a failure, in which no question to the collector may hold up a pause
WAITING = f"({PARKED} || JobStatus == {HELD} && {AGAIN}) && {START} isnt undefined"

Edit = tuple[tuple[str, str], ...]


class ParkedJobs:
    def __init__(self, registration: Registration, session: ScheddSession, client: Client) -> None:
        self._key, self._settings = registration.key, registration.settings
        self._naming, self._client = registration.naming, client
        self._schedd, self._clock = session.schedd, session.clock
        self._capacity = Capacity(
            session.collector, session.bindings, self._naming.pool, self._clock
        )
        self._ours = expressions.of_dag(self._key)
        self._desired = DesiredState()
        self._due = Every(self._clock, inf)
        self._sent: dict[Failure, tuple[Edit, int]] = {}  # and until when it holds
        self._samples: dict[Advice, Mapping[str, str]] = {}  # one job's ad for each kind
        self.count = 0  # at the last look, for `status`

    def want(self, desired: DesiredState) -> None:
        def news(state: DesiredState) -> object:
            return state.avoided, [(each.jobs, each.doubted) for each in state.advice]

        if desired.advice and news(desired) != news(self._desired):
            self.look_soon()
        self._desired = desired
        if not desired.advice:
            self.count, self._sent = 0, {}

    def look_soon(self) -> None:
        self._due.seconds = SOON_SECONDS

    def is_due(self) -> bool:
        return bool(self._desired.advice) and self._due.seconds < inf and self._due()

    def advise(self) -> None:
        columns = advice.columns(self._naming)
        rows = self._schedd.values(f"{self._ours} && {WAITING}", columns, JOBS_AT_ONCE)
        failures = [Failure(*row) for row in rows]
        self.count, self._samples = len(failures), {}
        waiting = set(failures)
        self._sent = {each: sent for each, sent in self._sent.items() if each in waiting}
        # The strictest way can only make a job wait, so it goes out before we ask the collector.
        new = [each for each in failures if each not in self._sent]
        is_done = self._send(new, lambda *_: WAYS[0])
        settled = [each for each in self._sent if each.ended + PAUSE_SECONDS < self._clock.time()]
        is_done &= self._send(settled, self._best_way) and len(settled) == len(self._sent)
        seconds = 2 * self._due.seconds if is_done else SOON_SECONDS
        if failures:
            self._due.seconds = min(seconds, self._settings.park_seconds / 4)
        else:
            self._due.seconds = seconds if seconds <= LAST_LOOK_SECONDS else inf

    def _send(self, failures: Sequence[Failure], way_of: Callable[[Advice, Failure], Way]) -> bool:
        """False if some job has yet to have its turn."""
        now, deadline = int(self._clock.time()), self._clock.monotonic() + ROUND_SECONDS
        known = {job[:2]: (each, job) for each in self._desired.advice for job in each.jobs}
        unread = open_jobs.with_unread_stderr(self._client, self._key, now) if failures else set()
        alike: dict[tuple[Edit, int, bool], list[Failure]] = defaultdict(list)
        is_done = True
        for failure in failures:
            of_kind, job = known.get(failure[:2], (None, None))
            if not (of_kind and job and job.run >= failure.starts):
                continue  # the policy has yet to hear of this failure
            is_full = sum(map(len, alike.values())) >= ROUND_JOBS or len(alike) >= ROUND_EDITS
            if failure[:2] in unread or is_full or self._clock.monotonic() > deadline:
                is_done = False
                continue
            if edit := self._edit(of_kind, job, failure, way_of(of_kind, failure), now):
                alike[*edit, failure in self._sent].append(failure)
            if failure in self._sent:  # it has had its turn
                self._sent[failure] = self._sent.pop(failure)
        for (values, until, is_repeat), some in alike.items():
            once = {} if is_repeat else dict.fromkeys(expressions.FOR_ONE_RUN, "undefined")
            waits = f"member(JobStatus, {{{IDLE}, {HELD}}}) && NumShadowStarts == {some[0].shadows}"
            jobs = f"{self._ours} && {waits} && {history.these([each[:2] for each in some])}"
            self._schedd.edit(jobs, {**dict(values), ADVICE_UNTIL: str(until), **once})
            self._sent |= dict.fromkeys(some, (values, until))
        return is_done

    def _edit(
        self, of_kind: Advice, job: ParkedJob, failure: Failure, way: Way, now: int
    ) -> tuple[Edit, int] | None:
        """And until when it holds. None if the job has it already."""
        lease = self._settings.park_seconds
        until = min(now + lease, failure.ended + int(self._settings.max_wait_seconds))
        values = tuple(advice.edits(of_kind, failure, job.refunds, way, self._naming).items())
        sent, sent_until = self._sent.get(failure, ((), 0))
        is_lapsing = sent_until < until and sent_until - now < lease * 3 // 4
        return (values, until) if values != sent or is_lapsing else None

    def _best_way(self, of_kind: Advice, failure: Failure) -> Way:
        if of_kind not in self._samples:
            ads = self._schedd.query_texts(history.these([failure[:2]]), [], 1)
            self._samples[of_kind] = ads[0] if ads else {}
        job = self._samples[of_kind]
        avoided = (each.place for each in self._desired.avoided if each.binds(of_kind.kind))
        closed = (
            f"{self._naming.within(avoided)} || {self._naming.matching(self._settings.exclude)}"
        )

        def is_open(shunned: str) -> bool:
            return self._capacity.exists(job, f"!({closed} || {shunned})")

        has_undoubted = is_open(expressions.on_slots(of_kind.doubted))
        ways = advice.ways(failure, of_kind.doubted, self._naming)
        open_ways = (
            w for w, shunned in ways if w.shuns_doubted <= has_undoubted and is_open(shunned)
        )
        return next(open_ways, ANYWHERE)
