"""How many of a DAG's jobs are in each state, by its logs.

It is worked out from the open jobs alone, so a restart finds the same counts.
"""

from __future__ import annotations

from heapq import heapify, heappop, heappush
from typing import NamedTuple

from dagwarden.condor.history import JobId

MOST_KINDS_NAMED = 200

# A group's size, its oldest member's `since` and `reason`, and two nodes with their jobs' ids.
Summary = tuple[int, float, str, tuple[tuple[str, str], ...]]
# To HTCondor these are all running. A service or a sub-DAG's DAGMan is "aside": it does no work.
RUNNING_STATES = ("running", "transferring", "aside")


class Member(NamedTuple):
    state: str  # "idle", "parked", "held", or one of `RUNNING_STATES`
    group: str  # a running job's pool, or a hold's CODE.SUBCODE
    since: float
    node: str
    reason: str = ""


class _Group:
    def __init__(self) -> None:
        self.members: dict[JobId, Member] = {}
        self._by_age: list[tuple[Member, JobId]] = []  # a heap, which those that left may stay in

    def add(self, job_id: JobId, member: Member) -> None:
        self.members[job_id] = member
        heappush(self._by_age, (member, job_id))
        if len(self._by_age) > 2 * len(self.members):
            self._by_age = [(each, name) for name, each in self.members.items()]
            heapify(self._by_age)

    def oldest(self) -> JobId:
        while self.members.get(self._by_age[0][1]) != self._by_age[0][0]:
            heappop(self._by_age)
        return self._by_age[0][1]

    def summary(self) -> Summary:
        oldest = self.members[first := self.oldest()]
        named = dict.fromkeys((first, next(reversed(self.members))))
        examples = tuple((self.members[each].node, "{}.{}".format(*each)) for each in named)
        return len(self.members), oldest.since, oldest.reason, examples


class JobCounts:
    def __init__(self) -> None:
        self._jobs: dict[JobId, Member] = {}
        self._groups: dict[tuple[str, str], _Group] = {}
        self._changed: set[tuple[str, str]] = set()
        self._kinds: set[str] = set()
        self._new_kinds: dict[str, str] = {}

    def update(self, job_id: JobId, member: Member | None) -> None:
        """None: it has left the queue."""
        if (before := self._jobs.get(job_id)) == member:
            return
        if before:
            del self._jobs[job_id], self._groups[before[:2]].members[job_id]
            self._changed.add(before[:2])
        if member:
            self._jobs[job_id] = member
            if member[:2] not in self._groups:
                self._groups[member[:2]] = _Group()
            self._groups[member[:2]].add(job_id, member)
            self._changed.add(member[:2])

    def in_state(self, state: str) -> int:
        return sum(len(group.members) for name, group in self._groups.items() if name[0] == state)

    def oldest(self, state: str) -> JobId | None:
        """Of a state that has one group."""
        return (
            group.oldest() if (group := self._groups.get((state, ""))) and group.members else None
        )

    def summaries(self, state: str) -> dict[str, Summary]:
        found = self._groups.items()
        return {
            name[1]: each.summary() for name, each in found if name[0] == state and each.members
        }

    def name_kind(self, kind: str, node: str) -> None:
        """A kind is a digest, so users are told of one of its nodes."""
        if kind not in self._kinds and len(self._kinds) < MOST_KINDS_NAMED:
            self._kinds.add(kind)
            self._new_kinds[kind] = node

    def take_groups(self) -> dict[tuple[str, str], Summary | None]:
        """Those that have changed, by state and group. None: it is empty now."""
        changed, self._changed = self._changed, set()
        for name in changed:
            if not self._groups[name].members:
                del self._groups[name]
        return {n: self._groups[n].summary() if n in self._groups else None for n in changed}

    def take_kinds(self) -> dict[str, str]:
        kinds, self._new_kinds = self._new_kinds, {}
        return kinds
