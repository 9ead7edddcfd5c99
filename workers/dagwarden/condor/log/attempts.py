"""Turns a DAG's log events into attempts. The hard cases:

- A failed transfer is an eviction and then a hold, with other jobs' events between: one attempt.
- A failed input transfer has no execute event at all, and its reason may name no slot.
- A stalled one has no event of any kind. The attempt starts when the schedd tells of it, and starts
  again at its execute event, so that its run time is comparable with any other's.
- An in-job retry, or a job that parks, is an eviction that carries an exit code.
- A local job, or a sub-DAG's DAGMan, starts on the host that it was submitted from, with no slot.
"""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence

from dagwarden.condor.history import JobId
from dagwarden.condor.log.events import Event, Kind, Notes, parent_of, slot_in
from dagwarden.condor.log.exits import Exits
from dagwarden.condor.log.legibility import Fact, Legibility
from dagwarden.condor.log.open_jobs import End, Job, OpenJobs
from dagwarden.condor.log.traits import SlotTraits
from dagwarden.condor.transfers import Transfer
from dagwarden.model import ACCESS_POINT, SERVICE_KIND, Amendment, Attempt, Ending, Outcome, Removal
from dagwarden.policy.outcome import classify
from dagwarden.policy.settings import PolicySettings

SEQUEL_SECONDS = 2.0  # how long an eviction waits for a hold or a removal that explains it
NO_EPOCH = "?"
SUBMITTED_ON_HOLD = 15  # HTCondor's hold code
RECONNECT_FAILED = 1008  # and its vacate code

Where = tuple[str | None, str]  # pool and host; the pool is empty if there is none, None if unknown
News = Attempt | Amendment | Removal


class Tracker:
    """`locate` says where an execute event, or a slot, is. `stored` is from `take_changes`."""

    def __init__(
        self,
        settings: PolicySettings,
        locate: Callable[[str, Event | None], Where],
        stored: Mapping[str, str] | None = None,
        *,
        traits: Sequence[str] = (),
        key: str = "",
        after_cluster: int = 0,
        only_cluster: int | None = None,
        has_nodes: bool = True,
        success_code: int = 0,
        keep_exits: bool = False,
    ) -> None:
        self._settings = settings
        self._locate = locate
        self._traits = SlotTraits(traits)
        self._key = key
        self._after_cluster = after_cluster  # earlier clusters are an earlier run's
        self._only_cluster = only_cluster  # whose log may be that of others too
        self._has_nodes = has_nodes
        self._success_code = success_code  # of jobs without our notes
        self._keep_exits = keep_exits  # past their POST, for hooks to reclassify
        self._news: list[News] = []
        self._arrivals: Counter[str] = Counter()
        self.jobs = OpenJobs(stored or {})
        self.exits = Exits(stored or {}, lambda amendment: self._news.append(amendment))
        self.counts = self.jobs.counts
        self.refetching: set[JobId] = set()  # idle again, after a long transfer that was cut short
        self.legibility = Legibility()

    @property
    def has_idle_jobs(self) -> bool:
        return bool(self.jobs.idle)

    def feed(self, event: Event, scope: str = "", services: Container[str] = ()) -> None:
        job_id = event.cluster, event.proc
        if self._only_cluster not in (None, event.cluster):
            return
        if event.kind == Kind.SUBMIT:
            self._submit(event, scope, event.node in services)
        elif event.kind == Kind.POST_SCRIPT:
            self.exits.overrule(event.cluster, event.code)
            if not self._keep_exits:
                self.exits.forget(event.cluster)
        elif event.kind in _STEPS and (job_id in self.jobs or event.cluster > self._after_cluster):
            if job_id not in self.jobs:
                node = f"{scope}{event.cluster}.{event.proc}"
                self.jobs[job_id] = Job(node, str(event.cluster), success_code=self._success_code)
            self.jobs[job_id].last_event = event.time
            _STEPS[event.kind](self, self.jobs[job_id], event)
            self.jobs.note_change(job_id)
            if event.kind not in _HALTS:
                self.refetching.discard(job_id)

    def note_transfer(self, transfer: Transfer) -> None:
        """Only once the log has been read to its end, since the schedd's word may be older."""
        job = self.jobs.get(transfer.job)
        if not job or job.member().state not in ("idle", "parked") or job.halted:
            return
        if transfer.started >= int(job.last_event):
            pool, host = self._locate(transfer.slot, None)
            job.pool, job.host = transfer.pool or pool, transfer.host or host
            job.slot, job.traits = transfer.slot, self._traits.of_slot(transfer.slot)
            job.runs, job.started, job.is_fetching = job.runs + 1, transfer.started, True
            self.jobs.note_change(transfer.job)
            self.refetching.discard(transfer.job)
            self._news.append(job.attempt(transfer.job))

    def settle(self, now: float) -> None:
        """End the attempts whose eviction has had no sequel."""
        for job_id in sorted(self.jobs.halted):
            halted = self.jobs[job_id].halted
            if halted and abs(now - halted.time) > SEQUEL_SECONDS:
                self._confirm_halt(job_id, self.jobs[job_id])
                self.jobs.note_change(job_id)

    def unplaced_slot(self, event: Event) -> str:
        """The slot that this event's job runs on, if its pool is not known."""
        job = self.jobs.get((event.cluster, event.proc))
        return job.slot if job and job.started is not None and job.pool is None else ""

    def take_news(self) -> list[News]:
        news, self._news = self._news, []
        return news

    def take_arrivals(self) -> Counter[str]:
        """The jobs submitted since the last call, by the template epoch that they saw."""
        arrivals, self._arrivals = self._arrivals, Counter()
        return arrivals

    def take_changes(self) -> dict[str, str]:
        """What to store since the last call. An empty value is one to delete."""
        return self.jobs.take_changes() | self.exits.table.take_changes()

    def _submit(self, event: Event, scope: str, is_service: bool) -> None:
        notes = Notes.of(event)
        is_ours = notes.key == self._key if notes and self._key else None
        if is_ours is False or (not is_ours and event.cluster <= self._after_cluster):
            return
        node = scope + (event.node or f"{event.cluster}.{event.proc}")
        # Without our notes, nodes whose names differ only in their numbers are taken to be alike.
        alike = re.sub(r"\d+", "", node) if event.node else str(event.cluster)
        digest = zlib.crc32((notes.kind if notes else alike).encode())
        kind = SERVICE_KIND if is_service else f"{digest:08x}"
        job = Job(node, kind, submit_host=_ip_of(event.address), has_notes=bool(notes))
        job.last_event = event.time
        if not self._has_nodes:  # DAGMan takes only 0 for a success
            job.success_code = notes.success_code if notes else self._success_code
        if notes and notes.is_held:
            job.held = End(Ending.HOLD, SUBMITTED_ON_HOLD, 0, "submitted on hold", event.time)
        self.jobs.setdefault((event.cluster, event.proc), job)
        self.legibility.note(Fact.NODE, event.node or not self._has_nodes)
        self.counts.name_kind(kind, node)
        self.jobs.note_change((event.cluster, event.proc))
        self._arrivals[notes.epoch if notes else NO_EPOCH] += 1

    def _execute(self, job: Job, event: Event) -> None:
        job_id = event.cluster, event.proc
        if job.started is not None and not (job.is_fetching and _is_same(job.slot, event.slot)):
            job.halted = job.halted or End(Ending.EVICT, 0, 0, "", event.time)
        self._confirm_halt(job_id, job)
        job.runs += not job.is_fetching
        job.traits, job.is_fetching = self._traits.of_start(event), False
        job.slot, job.started, job.held, job.has_failed = event.slot, event.time, None, False
        if job.submit_host and not event.slot and job.submit_host == _ip_of(event.address):
            job.pool, job.host = None, ACCESS_POINT
        else:
            job.pool, job.host = self._locate(event.slot, event)
            self.legibility.note(Fact.KIND, job.has_notes or not self._key)
        self._news.append(job.attempt(job_id))

    def _halt(self, job: Job, event: Event) -> None:
        job_id = event.cluster, event.proc
        if event.requeued:
            self._confirm_halt(job_id, job)
            self._end(job_id, job, End(Ending.REQUEUE, event.code, 0, "", event.time))
            return
        ending = _HALTS[event.kind]
        # A lost connection is logged twice, with an eviction beside it.
        if (
            job.halted
            and job.halted.ending != ending
            and event.time - job.halted.time <= SEQUEL_SECONDS
            and not (ending is Ending.DISCONNECT and _has_another_cause(job.halted))
        ):
            if ending is Ending.EVICT:
                return
        else:
            self._confirm_halt(job_id, job)
        job.halted = End(ending, event.code, event.subcode, event.reason, event.time, event.slot)

    def _hold(self, job: Job, event: Event) -> None:
        slot = event.slot or slot_in(event.reason) or (job.halted.slot if job.halted else "")
        job.held = End(Ending.HOLD, event.code, event.subcode, event.reason, event.time, slot)
        if job.started is not None or job.halted or slot:
            self._end((event.cluster, event.proc), job, job.held)

    def _release(self, job: Job, event: Event) -> None:
        job.held = None

    def _terminate(self, job: Job, event: Event) -> None:
        job_id = event.cluster, event.proc
        if job.started is None:
            self._confirm_halt(job_id, job)
        # A no-op job ends with no run, and repeats the exit that it had before.
        attempt = job.requeued if job.started is None else None
        attempt = attempt or self._end(job_id, job, End(Ending.EXIT, event.code, 0, "", event.time))
        del self.jobs[job_id]
        if attempt.host != ACCESS_POINT:
            self.legibility.note(Fact.POOL, job.pool is not None)
        self.exits.add(attempt)

    def _abort(self, job: Job, event: Event) -> None:
        job_id = event.cluster, event.proc
        if job.started is not None or job.halted:
            self._end(job_id, job, End(Ending.REMOVE, 0, 0, event.reason, event.time))
        del self.jobs[job_id]
        self._news.append(Removal(*job_id, job.node, event.time, event.is_by_policy))
        self.exits.add_removal(event.cluster)

    def _confirm_halt(self, job_id: JobId, job: Job) -> None:
        if job.halted:
            self._end(job_id, job, job.halted)

    def _end(self, job_id: JobId, job: Job, how: End) -> Attempt:
        ending, code, subcode, reason, ended, slot = how
        if job.started is None:
            job.runs += 1
            job.slot, job.pool, job.host = slot or slot_in(reason), None, ""
            job.started, job.traits = ended, self._traits.of_slot(job.slot)
        if job.pool is None and job.slot:
            job.pool, host = self._locate(job.slot, None)
            job.host = job.host or host
        judged = job.judged(code) if ending in (Ending.EXIT, Ending.REQUEUE) else code
        outcome = classify(ending, judged, subcode, reason, self._settings)
        # Its POST script cannot speak while it is parked, and would forgive it too.
        if ending is Ending.REQUEUE and (job.kind, code) in self.exits.forgiven:
            outcome = Outcome.NEUTRAL
        attempt = job.attempt(job_id)._replace(
            ended=ended, outcome=outcome, ending=ending, code=code, subcode=subcode, reason=reason
        )
        if job.is_fetching:
            self.refetching.add(job_id)
        job.started, job.halted, job.is_fetching = None, None, False
        job.has_failed = outcome is Outcome.FAILURE and ending in (Ending.REQUEUE, Ending.HOLD)
        job.requeued = attempt if ending is Ending.REQUEUE else None
        self._news.append(attempt)
        return attempt


def _has_another_cause(end: End) -> bool:
    return end.ending is Ending.EVICT and end.code not in (0, RECONNECT_FAILED)


def _is_same(claimed: str, executing: str) -> bool:
    """An older starter leaves out the middle of a glidein's slot1@NAME@HOST."""
    ours, theirs = (parent_of(slot).split("@") for slot in (claimed, executing))
    return (ours[0], ours[-1]) == (theirs[0], theirs[-1])


def _ip_of(address: str) -> str:
    return address.partition("?")[0].rpartition(":")[0]


_HALTS: dict[int, Ending] = {
    Kind.EVICTED: Ending.EVICT,
    Kind.SHADOW_EXCEPTION: Ending.SHADOW,
    Kind.RECONNECT_FAILED: Ending.DISCONNECT,
}
_STEPS: dict[int, Callable[[Tracker, Job, Event], None]] = {
    Kind.EXECUTE: Tracker._execute,
    Kind.HELD: Tracker._hold,
    Kind.RELEASED: Tracker._release,
    Kind.TERMINATED: Tracker._terminate,
    Kind.ABORTED: Tracker._abort,
    **dict.fromkeys(_HALTS, Tracker._halt),
}
