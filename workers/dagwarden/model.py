"""The records that every layer shares. Times are seconds since the epoch."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

SERVICE_KIND = "service"  # of the jobs of SERVICE and PROVISIONER nodes, which outlast all others
HOLD_RESULTS = 1000  # and up: a hold's code is added, to tell it from an exit code
ACCESS_POINT = "the access point"  # the host of local jobs and of sub-DAGs' DAGMan jobs
SLOT, GPUS = "Name", "AssignedGPUs"  # the traits that name a part of one host


class Ending(StrEnum):
    """How an attempt ended. `Attempt.code` is the exit code or minus the signal, unless noted."""

    NONE = ""
    EXIT = "exit"  # the job left the queue
    REQUEUE = "requeue"  # it exited and stayed in the queue: parked, or by its own policy
    HOLD = "hold"  # code and subcode are the hold's
    EVICT = "evict"  # code and subcode are the vacate reason's, where the log has them
    SHADOW = "shadow"  # a shadow exception
    DISCONNECT = "disconnect"  # the shadow could not reconnect
    REMOVE = "remove"  # condor_rm, periodic_remove, or DAGMan removing a failed node's other procs
    POST = "post"  # the user's POST script overruled the job's exit; code is the script's


class Outcome(StrEnum):
    RUNNING = "running"
    SUCCESS = "success"
    FAILURE = "failure"
    NEUTRAL = "neutral"  # says nothing of the place: preemption, the user's condor_rm


class Trait(NamedTuple):
    """What machines at many sites have in common, such as a CPU level."""

    attribute: str
    value: str  # as `string()` gives it in a ClassAd


class Attempt(NamedTuple):
    """One run of one job on one host. A tuple, because millions are made."""

    cluster: int
    proc: int
    run: int  # from 1
    node: str  # unique within the DAG, sub-DAGs included
    kind: str  # equal for nodes that run the same program under the same requirements
    pool: str | None  # None: the machine has none, or it is not known
    host: str
    started: float
    ended: float = 0.0
    outcome: Outcome = Outcome.RUNNING
    ending: Ending = Ending.NONE
    code: int = 0
    subcode: int = 0
    reason: str = ""
    slot: str = ""  # of a dynamic slot, its parent
    traits: tuple[Trait, ...] = ()

    @property
    def id(self) -> tuple[int, int, int]:
        return self.cluster, self.proc, self.run

    @property
    def result(self) -> int:
        """How it ended, as one number: failures with the same one are alike."""
        return self.code + HOLD_RESULTS * (self.ending is Ending.HOLD)


class Amendment(NamedTuple):
    """A later word on an attempt that has been counted: its POST script's, or a hook's."""

    before: Attempt
    after: Attempt


class Removal(NamedTuple):
    """A job left the queue without exiting, which fails its node's try."""

    cluster: int
    proc: int
    node: str
    time: float
    by_policy: bool  # periodic_remove or the site's equivalent, rather than a person's condor_rm


class Place(NamedTuple):
    """The machines that share a value: a pool, a host within its pool, or a trait."""

    pool: str  # empty for a trait, and for a host that is in no pool
    host: str | None = None  # names repeat from site to site
    trait: Trait | None = None

    @property
    def is_trait(self) -> bool:
        """With a host, a trait names only a part of it: one slot or GPU."""
        return self.trait is not None and self.host is None

    @property
    def in_full(self) -> str:
        """Its name, and for a part of a host that host's too."""
        return f"{self._replace(trait=None)} ({self})" if self.host and self.trait else str(self)

    def as_json(self) -> dict[str, Any]:
        """Of a pool, a host or a part of one, as scripts get it."""
        return {"pool": self.pool, "host": self.host, "part": self.trait and self.trait._asdict()}

    def __str__(self) -> str:
        if self.trait:
            return " ".join(self.trait)
        return " in ".join(filter(None, (self.host, self.pool))) or "every place"


EVERYWHERE = Place("")  # on probation in an outage


class State(StrEnum):
    HEALTHY = "healthy"
    EXCLUDED = "excluded"
    PROBATION = "probation"
    PAUSED = "paused"  # no blame, so never in a `Decision`; to the outside the place is healthy


class Cause(StrEnum):
    """Why a place is in its state. Code goes by this; a `reason` is only for people."""

    UNKNOWN = ""  # in records that were stored without one
    # What the workflow has seen there
    FAILURES = "failures"
    EVICTIONS = "evictions"
    HANG = "hang"
    SILENCE = "silence"  # its successes are too quick to have done the work
    POOL_FAULT_CODE = "pool_fault_code"
    THRESHOLD = "threshold"
    FAILED_PROBE = "failed_probe"
    # No fault of the place that this workflow has seen
    OUTAGE = "outage"  # a kind that has worked fails everywhere
    HEARSAY = "hearsay"  # another workflow has excluded it
    OVERRIDE = "override"
    EXPIRY = "expiry"  # its exclusion has run out
    # Why a restriction was lifted
    GOOD_PROBE = "good_probe"
    UNUSED = "unused"  # its machine has left
    UNFOUNDED = "unfounded"  # the jobs do no better elsewhere
    LAST_POOL = "last_pool"
    REPLACED = "replaced"  # by the decision on a wider place


@dataclass(frozen=True, slots=True)
class Restriction:
    """A place that the DAG's jobs avoid. On probation, all but `probes` more of them do."""

    place: Place
    state: State
    since: float
    until: (
        float | None
    )  # None for an override with no end, in a pause, and on probation (but outages)
    reason: str
    probes: int = 0
    manual: bool = False
    kinds: tuple[str, ...] = ()  # of the jobs that avoid it; none: all do
    vacate: bool = False  # the jobs that were running there at `since` are moved
    cause: Cause = Cause.UNKNOWN

    @property
    def takes_probes(self) -> bool:
        return self.state is State.PROBATION or self.cause is Cause.OUTAGE

    def binds(self, kind: str | None) -> bool:
        return not self.kinds or kind in self.kinds


@dataclass(frozen=True, slots=True)
class Decision:
    """A change of state, with the numbers behind it."""

    time: float
    place: Place
    state: State
    until: float | None
    reason: str  # one plain sentence
    numbers: Mapping[str, int | float] = field(default_factory=dict)
    examples: tuple[Attempt, ...] = ()
    cause: Cause = Cause.UNKNOWN


class Action(StrEnum):
    EXCLUDE = "exclude"
    READMIT = "readmit"  # also ends trust
    TRUST = "trust"


@dataclass(frozen=True, slots=True)
class Override:
    """A user's or a hook's word on a place, which outranks the evidence."""

    action: Action
    place: Place
    time: float
    until: float | None = None
    by: str = "the user"
    vacate: bool = False


def try_id(cluster: int, proc: int, run: int) -> str:
    return f"{cluster}.{proc}.{run}"


class OwnResult(NamedTuple):
    """A result that jobs of this kind have wherever they run, so it needs no second opinion."""

    kind: str
    result: int


class ParkedJob(NamedTuple):
    cluster: int
    proc: int
    run: int  # that failed
    refunds: int  # its failures so far on places that have turned out bad


class WorkingPool(NamedTuple):
    pool: str | None  # None: the machines that have no pool
    slots: tuple[str, ...]  # none: all of them
    proven: float  # when its latest good run began


@dataclass(frozen=True, slots=True)
class Advice:
    """What the parked jobs of one kind should know."""

    kind: str
    jobs: tuple[ParkedJob, ...]
    doubted: tuple[str, ...]  # the slots whose latest run has failed, and maybe by their fault
    working: tuple[WorkingPool, ...]
    has_news_coming: bool  # other jobs have yet to start, and will show what still works

    def working_since(self, failed_start: float) -> tuple[WorkingPool, ...]:
        """What broke one pool may have broken others at the same time."""
        since = failed_start if self.has_news_coming else 0.0
        return tuple(each for each in self.working if each.proven >= since)


class Silence(NamedTuple):
    """A place where jobs have succeeded far too quickly to have done their work."""

    place: Place
    reason: str
    successes: int
    nodes: tuple[str, ...]  # the first of them


@dataclass(frozen=True, slots=True)
class Decisions:
    """What the policy wants now. `decisions`, `refunds` and `detours` hold only what is new."""

    restrictions: tuple[Restriction, ...] = ()
    decisions: tuple[Decision, ...] = ()
    refunds: tuple[Attempt, ...] = ()  # failed runs that have not counted against their jobs
    detours: Mapping[str, str] = field(default_factory=dict)  # node: the pool its retry avoids
    trusted: tuple[Place, ...] = ()
    pauses: tuple[Restriction, ...] = ()  # each reason says what the pause waits for
    silences: tuple[Silence, ...] = ()  # all that the run has had
    # The rest is costly to work out, so it can be a second old.
    failing_everywhere: bool = False
    advice: tuple[Advice, ...] = ()
    own_results: tuple[OwnResult, ...] = ()
    in_doubt: tuple[str, ...] = ()  # the pools on which parked jobs have failed
    clean_pools: tuple[str, ...] = ()  # those on which jobs succeed, on every slot that has had one


class AnswerPending(Exception):
    """The question has been put to the collector. Ask again in a moment."""


class Machines(Protocol):
    """The live machines. None means that nobody knows. No call blocks: see `AnswerPending`."""

    def hosts(self, pool: str) -> Set[str] | None:
        """The pool's live hosts: all of them up to eight, and any eight of a larger pool."""

    def has_pool_besides(self, pools: Set[str]) -> bool | None:
        """Whether any live machine lies outside these pools."""

    def has_slot_besides(self, slots: Set[str], within: Place = EVERYWHERE) -> bool | None:
        """Whether any other slot is live there. A dynamic slot goes by its parent."""
