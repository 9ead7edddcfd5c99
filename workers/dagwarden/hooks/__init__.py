"""The public interface for hooks: your own code, run in a worker pool at each node's completion.

    from dagwarden.hooks import Event, Exclude

    def avoid_full_disks(event: Event) -> list[Exclude]:
        if event.completion and event.completion.result == 28:
            return [Exclude(event.job["MachineAttrGLIDEIN_Site0"], seconds=3600)]
        return []

A hook may be called twice for one event. Only the actions of the first call that returns apply.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

__all__ = [
    "Action",
    "Change",
    "Completion",
    "Event",
    "Exclude",
    "Expression",
    "Hold",
    "Hook",
    "Notice",
    "Pool",
    "Readmit",
    "Reclassify",
    "SetOnDag",
    "SetOnJobs",
    "SetOnTemplate",
    "needs",
    "on",
]


@dataclass(frozen=True, kw_only=True)
class Completion:
    """A node's try has ended."""

    node: str
    cluster: int
    proc: int
    retry: int
    job_result: int  # DAGMan's $RETURN
    result: int  # the node's, after its own POST script
    time: float


@dataclass(frozen=True, kw_only=True)
class Hold:
    """A job that was running has been put on hold."""

    node: str
    cluster: int
    proc: int
    pool: str | None
    host: str
    code: int
    subcode: int
    reason: str
    time: float


@dataclass(frozen=True, kw_only=True)
class Change:
    """A pool, or one host in it, has a new state."""

    pool: str
    host: str | None
    state: Literal["healthy", "excluded", "probation"]
    until: float | None
    reason: str
    time: float


@dataclass(frozen=True, kw_only=True)
class Notice:
    """What the `notify` setting tells the user of. Later versions may add kinds."""

    kind: Literal["excluded", "trait", "outage", "silence", "failing_everywhere", "stuck", "ended"]
    text: str
    pool: str | None
    host: str | None
    exit_code: int | None  # of the work that has ended, where it is known
    time: float


@dataclass(frozen=True, kw_only=True)
class Pool:
    state: Literal["healthy", "excluded", "probation"]
    successes: int
    failures: int


@dataclass(frozen=True, kw_only=True)
class Event:
    """Exactly one of `completion`, `hold`, `change` and `notice` is set."""

    id: str  # the same at each call for this event
    completion: Completion | None = None
    hold: Hold | None = None
    change: Change | None = None
    notice: Notice | None = None
    job: Mapping[str, Any]  # the job's ClassAd; empty where there is none
    dag: Mapping[str, Any]  # the DAGMan job's
    pools: Mapping[str, Pool]
    options: Mapping[str, Any]  # `hook_options` from the settings


@dataclass(frozen=True)
class Expression:
    """A value that is ClassAd code. A plain `str` is always text."""

    code: str


Attributes = Mapping[str, bool | int | float | str | Expression]


@dataclass(frozen=True)
class Reclassify:
    """Count the completed try differently. The node's result stays as it is."""

    outcome: Literal["success", "failure", "neutral"]


@dataclass(frozen=True)
class Exclude:
    pool: str
    host: str | None = None
    seconds: float = 3600.0


@dataclass(frozen=True)
class Readmit:
    pool: str
    host: str | None = None


@dataclass(frozen=True)
class SetOnDag:
    attributes: Attributes


@dataclass(frozen=True)
class SetOnJobs:
    """Edit the DAG's queued jobs, or only one. With `release`, those on hold then run again."""

    attributes: Attributes
    job: tuple[int, int] | None = None  # cluster, proc
    release: bool = False


@dataclass(frozen=True)
class SetOnTemplate:
    """Set attributes on every job that the DAG submits from now on."""

    attributes: Attributes


Action = Reclassify | Exclude | Readmit | SetOnDag | SetOnJobs | SetOnTemplate
Hook = Callable[[Event], Iterable[Action] | None]
_AnyHook = TypeVar("_AnyHook", bound=Hook)
_Kind = Literal["completion", "hold", "change", "notice"]


def on(*kinds: _Kind) -> Callable[[_AnyHook], _AnyHook]:
    """Choose the events that a hook hears. Without this it hears completions."""
    if not kinds or not set(kinds) <= set(get_args(_Kind)):
        raise ValueError('Give @on one or more of "completion", "hold", "change" and "notice".')

    def mark(hook: _AnyHook) -> _AnyHook:
        vars(hook)["dagwarden_events"] = kinds
        return hook

    return mark


def needs(
    option: str,
    what: str = "a value",
    accepts: Callable[[Any], object] = lambda value: value is not None,
) -> Callable[[_AnyHook], _AnyHook]:
    """Have `submit` refuse the hook unless `accepts` takes this option, which is None if unset."""

    def mark(hook: _AnyHook) -> _AnyHook:
        marks = vars(hook)
        marks["dagwarden_options"] = ((option, what, accepts), *marks.get("dagwarden_options", ()))
        return hook

    return mark
