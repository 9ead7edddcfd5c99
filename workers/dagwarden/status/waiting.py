"""The jobs of a workflow that are not running, grouped by what they wait for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple

from dagwarden.store import queue
from dagwarden.store.queue import JobGroup


class Reason(StrEnum):
    """Ours come first, and then those that the user must see to."""

    OUTAGE = "outage"
    PAUSE = "pause"  # nothing runs, and we keep the jobs off some places
    PARKED = "parked"
    HELD = "held"
    NO_MATCH = "no_match"
    TRANSFER = "transferring"
    TURN = "turn"
    THROTTLE = "throttled"


class Wait(NamedTuple):
    reason: Reason
    group: JobGroup
    code: str = ""  # of a hold: CODE.SUBCODE


def waits(
    fields: Mapping[str, str], info: Mapping[str, str], idle_for: Reason, parked_for: Reason
) -> list[Wait]:
    """`idle_for` is the reason of the idle jobs that have none of their own."""

    def in_state(state: str) -> list[JobGroup]:
        return list(queue.groups(fields, state).values())

    unmatched, idle = queue.noted(info, queue.UNMATCHED), merged(in_state("idle"))
    matched = _without(idle, unmatched)
    by_reason = {Reason.TRANSFER: in_state("transferring"), idle_for: [matched]}
    by_reason.setdefault(parked_for, []).extend(in_state("parked"))
    found = [Wait(reason, merged(groups)) for reason, groups in by_reason.items()]
    found += (Wait(Reason.HELD, each, code) for code, each in queue.groups(fields, "held").items())
    found += (Wait(Reason.NO_MATCH, each) for each in unmatched if idle.jobs)
    found += (Wait(Reason.THROTTLE, each) for each in queue.noted(info, queue.THROTTLED))
    found.sort(key=lambda each: (list(Reason).index(each.reason), -each.group.jobs, each.code))
    return [each for each in found if each.group.jobs > 0]


def merged(groups: Iterable[JobGroup]) -> JobGroup:
    some = sorted((each for each in groups if each.jobs > 0), key=lambda each: each.since)
    return some[0]._replace(jobs=sum(each.jobs for each in some)) if some else JobGroup()


def _without(idle: JobGroup, unmatched: list[JobGroup]) -> JobGroup:
    """The age of the rest is unknown, if the oldest job is among the unmatched."""
    named = {example for each in unmatched for example in each.examples}
    examples = tuple(each for each in idle.examples if each not in named)
    since = idle.since if examples[:1] == idle.examples[:1] else 0.0
    return JobGroup(idle.jobs - sum(each.jobs for each in unmatched), since, "", examples)
