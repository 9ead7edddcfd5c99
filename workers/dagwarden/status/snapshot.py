"""The records of a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from dagwarden.model import Decision, Restriction, State
from dagwarden.state.registration import Coverage, Phase, Registration
from dagwarden.store import caps

STALLED_BEAT_SECONDS = 60.0  # a push may wait some 20 s for each of a few calls


class RunState(StrEnum):
    """A finer word than the phase, whose three values scripts rely on."""

    PREPARED = "prepared"
    RUNNING = "running"
    HELD = "held"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REMOVED = "removed"
    ENDED = "ended"  # nothing tells how

    @staticmethod
    def of(run: Registration | DagReport, held: bool) -> RunState:
        if run.phase is not Phase.ENDED:
            return RunState.HELD if held else RunState(run.phase)
        if run.removed:
            return RunState.REMOVED
        if run.exit_code is None:
            return RunState.ENDED
        return RunState.FAILED if run.exit_code else RunState.SUCCEEDED


@dataclass(frozen=True, slots=True)
class Step:
    """The attempts that ended within one step of a timeline."""

    start: int
    successes: int
    failures: int


@dataclass(frozen=True, slots=True)
class PoolReport:
    name: str
    successes: int
    failures: int
    neutral: int
    evictions: int  # among the neutral ones
    refunds: int
    running: int
    oldest_started: float | None  # of the running jobs
    seconds_to_success: float | None  # these three are means
    seconds_to_failure: float | None
    seconds_to_eviction: float | None
    cause: str | None  # the commonest, such as "exit 1" or "hold 12.2"
    reason: str | None  # HTCondor's last words for that cause
    restriction: Restriction | None
    pause: Restriction | None
    trusted: bool
    is_in_doubt: bool  # jobs that failed there wait for their second opinion
    hosts: Sequence[Restriction]  # its excluded hosts, and those on probation
    paused_hosts: Sequence[Restriction]
    trusted_hosts: Sequence[str]
    timeline: Sequence[Step]

    @property
    def state(self) -> State:
        return self.restriction.state if self.restriction else State.HEALTHY

    @property
    def shown_state(self) -> State:
        """For people. To scripts a paused pool is healthy."""
        return State.PAUSED if self.pause and not self.restriction else self.state

    @property
    def shown_hosts(self) -> list[Restriction]:
        restricted = {each.place for each in self.hosts}
        return [*self.hosts, *(each for each in self.paused_hosts if each.place not in restricted)]

    @property
    def failure_share(self) -> float | None:
        total = self.successes + self.failures
        return self.failures / total if total else None


@dataclass(frozen=True)
class Hold:
    """The jobs that are held for one cause."""

    code: int
    subcode: int
    jobs: int
    reason: str  # HTCondor's words, for the one that was held first

    @property
    def label(self) -> str:
        return f"{self.code}.{self.subcode}" if self.subcode else str(self.code)


@dataclass(frozen=True)
class HookReport:
    name: str
    calls: int
    failures: int
    last_error: str | None


@dataclass(frozen=True)
class DagReport:
    id: int | None  # DAGMan's cluster; None while it is only prepared
    key: str
    file: Path
    phase: Phase
    plain: bool  # a cluster of jobs, with no DAGMan; `nodes` then counts its jobs
    held: bool  # DAGMan is, or each queued job of a plain cluster
    removed: bool
    watched: bool  # protected by `watch`, without a guarded copy
    coverage: Coverage
    exclude: Sequence[str]  # the standing list: globs of pools
    unguarded: Sequence[str]  # a sentence on each of its DAGMans that could not be guarded
    observing: bool
    pool_attribute: str
    started: float
    ended: float | None
    exit_code: int | None
    nodes: Mapping[str, int]  # total, done, failed, queued: those that DAGMan has told of
    jobs: Mapping[str, int]  # running, idle, parked, held: in the queue now
    holds: Sequence[Hold]  # the commonest first
    kinds: Mapping[str, str]  # a node of each, where one is known
    completions: int
    pools: Sequence[PoolReport]  # by name
    unknown: PoolReport  # the attempts whose pool is not known
    spared: int  # queued jobs that may use an excluded place, having no other
    not_avoided: int  # restricted places for which the jobs' ads have no room
    failing_everywhere: bool
    push_error: str | None
    read_error: str | None
    progress_error: str | None  # why DAGMan's output cannot be read
    missing_from_log: Sequence[str]  # what its events should tell, and none has
    condor_version: str  # known if anything is missing
    dropped_records: int  # counted, but the journal was full before the policy saw them
    hooks: Sequence[HookReport]
    decisions: Sequence[Decision]  # oldest first; empty without `history`
    step_seconds: int
    settled: bool  # it has ended, and all its attempts are counted
    has_counts: bool = True  # False if only Redis has them, and it does not answer

    @property
    def state(self) -> RunState:
        return RunState.of(self, self.held)

    @property
    def restrictions(self) -> list[Restriction]:
        return [each for pool in self.pools for each in (pool.restriction, *pool.hosts) if each]

    @property
    def pauses(self) -> list[Restriction]:
        return [each for pool in self.pools for each in (pool.pause, *pool.paused_hosts) if each]


@dataclass(frozen=True)
class Histogram:
    counts: Sequence[int] = (0,) * (len(caps.LATENCY_BUCKETS) + 1)  # the last is past all bounds
    seconds: float = 0.0
    bounds: Sequence[float] = caps.LATENCY_BUCKETS


@dataclass(frozen=True)
class ServiceReport:
    running: bool  # the supervisor is
    spooled: int
    redis_error: str | None = None  # set when Redis is down; then all below is unknown
    write_error: str | None = None  # why Redis takes no writes: it is full, or a replica
    following: bool = False  # logs are being read and decided on
    beat_age: float | None = None  # since a push task last ran
    backlog: int = 0
    waiting_hook_calls: int = 0
    dropped_hook_calls: int = 0
    rejected: Mapping[str, int] = field(default_factory=dict)  # by reason
    last_rejects: Sequence[Mapping[str, str]] = ()  # each has a reason and a record
    schedd_calls: int = 0
    push_errors: int = 0
    event_latency: Histogram = Histogram()  # from the inbox to counted
    push_latency: Histogram = Histogram()  # from a decision to the schedd
    away: bool = False  # it is not running, and no work needs it

    @property
    def is_sound(self) -> bool:
        return self.away or (self.running and not self.redis_error and not self.write_error)

    @property
    def is_beating(self) -> bool:
        return self.beat_age is not None and self.beat_age < STALLED_BEAT_SECONDS


@dataclass(frozen=True)
class Report:
    time: float
    url: str | None
    service: ServiceReport
    dags: Sequence[DagReport]  # oldest first
    watches_all: bool = False
