"""Which pool a slot is in, for the attempts whose execute event does not say.

It asks the history file and then the collector, since neither costs the schedd anything.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf

from cachetools import FIFOCache

from dagwarden.clock import Clock, Cooldown
from dagwarden.condor import history, tools
from dagwarden.condor.collector import Collector
from dagwarden.condor.log.attempts import Where
from dagwarden.condor.log.events import Event, Kind, parent_of, slot_in
from dagwarden.errors import CondorError
from dagwarden.job.expressions import Naming

MOST_SLOTS = 50_000
SILENCE_SECONDS = 60.0
_ENDS_A_JOB = (Kind.TERMINATED, Kind.ABORTED)
_HALTS = (Kind.EVICTED, Kind.SHADOW_EXCEPTION, Kind.HELD)
log = logging.getLogger(__name__)


def host_of(slot: str, address: str = "") -> str:
    """The best name for a host that the log gives no attribute for."""
    alias = re.search(r"[?&]alias=([^&>]+)", address) or re.match(r"<(\[.*?\]|[^:?>]+)", address)
    return slot.rpartition("@")[2] or (alias[1] if alias else address)


def _is_nameless_failure(event: Event) -> bool:
    """HTCondor leaves out a slot name of 50 letters or more, as glideins have."""
    is_at_start = event.kind in _HALTS and "input files failure at the execution" in event.reason
    return is_at_start and not slot_in(event.reason)


@dataclass(frozen=True)
class Question:
    slots: frozenset[str]
    ended: Mapping[history.JobId, float]  # jobs that ran on one of them, and when they left
    nameless: Sequence[Event] = ()  # failures before a start, which name no slot


class Locator:
    def __init__(
        self, environment: tools.Environment, naming: Naming, clock: Clock, *, watched: bool = False
    ) -> None:
        self._environment, self._watched = environment, watched
        self._naming = naming
        self._pool, self._host = naming.pool.lower(), naming.host.lower()
        self._collector = Collector(environment)
        self._slots: FIFOCache[str, Where] = FIFOCache(MOST_SLOTS)
        self._not_in_collector: FIFOCache[str, None] = FIFOCache(MOST_SLOTS)
        self._silence = Cooldown(clock, SILENCE_SECONDS, SILENCE_SECONDS)

    def __call__(self, slot: str, execute: Event | None) -> Where:
        if execute and self._tells(execute):
            host = execute.attributes.get(self._host) or host_of(slot)
            where = execute.attributes.get(self._pool, ""), host
            self._slots[parent_of(slot)] = where
            return where
        return self._slots.get(parent_of(slot)) or (None, host_of(slot))

    def question(
        self, events: Iterable[Event], unplaced: Callable[[Event], str]
    ) -> Question | None:
        """What must be looked up before these events are fed. Mostly nothing."""
        slots, ended, started_on, told = set(), {}, {}, set()
        nameless = []
        for event in events:
            job_id = event.cluster, event.proc
            if _is_nameless_failure(event):
                nameless.append(event)
            if event.kind == Kind.EXECUTE:
                started_on[job_id] = event.slot
                if self._tells(event):
                    told.add(parent_of(event.slot))
                    continue
            slot = started_on.get(job_id) or unplaced(event) or slot_in(event.reason)
            if not slot or (slot := parent_of(slot)) in told or slot in self._slots:
                continue
            if event.kind in _ENDS_A_JOB:
                ended[job_id] = event.time
            if event.kind in _ENDS_A_JOB or slot not in self._not_in_collector:
                slots.add(slot)
        return Question(frozenset(slots), ended, nameless) if slots or nameless else None

    def look_up(self, question: Question) -> dict[str, Where]:
        """One history query, then one to the collector for the rest. Safe in another thread."""
        found = self._from_history(question.ended) if question.ended else {}
        found |= self._name_slots(question.nameless) if question.nameless else {}
        rest = [s for s in question.slots if s not in found and s not in self._not_in_collector]
        return found | (self._from_collector(rest) if rest else {})

    def learn(self, question: Question, answers: Mapping[str, Where]) -> None:
        self._slots.update(answers)
        self._not_in_collector.update(dict.fromkeys(question.slots - answers.keys()))

    def _tells(self, execute: Event) -> bool:
        """With the host attribute and no pool, the event tells that the machine has none.

        Not so under `watch`: a job that is edited as it starts logs its host alone.
        """
        has_none = self._host in execute.attributes and not self._watched
        return (self._pool in execute.attributes or has_none) and bool(execute.slot)

    def _from_history(self, ended: Mapping[history.JobId, float]) -> dict[str, Where]:
        pool, host = self._naming.pool, f"MachineAttr{self._naming.host}0"
        names = [f"MachineAttr{pool}0", f"MATCH_{pool}", f"MATCH_EXP_JOB_{pool}"]
        try:
            wanted = ["LastRemoteHost", host, *names]
            ads = history.find(self._environment, ended, min(ended.values()), wanted)
        except CondorError as error:
            log.warning("Cannot look up pools in the history: %s", error)
            return {}
        found: dict[str, Where] = {}
        for ad in ads.values():
            name = next(filter(None, (tools.text_of(ad, each) for each in names)), None)
            if name and (slot := tools.text_of(ad, "LastRemoteHost")):
                found[parent_of(slot)] = name, tools.text_of(ad, host) or host_of(slot)
        return found

    def _name_slots(self, events: Sequence[Event]) -> dict[str, Where]:
        """From their jobs' ads. Only a failed start on a slot with a long name costs this call."""
        jobs, naming = {(each.cluster, each.proc) for each in events}, self._naming
        try:
            ads = history.in_queue(self._environment, jobs)
            since = min(each.time for each in events)
            ads |= history.find(self._environment, jobs - ads.keys(), since)
        except CondorError as error:
            log.warning("Cannot look up where some jobs failed to start: %s", error)
            return {}
        found: dict[str, Where] = {}
        for event in events:
            ad = ads.get((event.cluster, event.proc), {})
            # Once it has started again, only the place of the run before is still to be had.
            is_latest = ad.get("JobCurrentStartDate", inf) <= event.time
            if (is_latest or "RemoteHost" in ad) and (slot := ad.get("LastRemoteHost")):
                names = (f"MachineAttr{n}{int(not is_latest)}" for n in (naming.pool, naming.host))
                pool, host = (tools.text_of(ad, name) for name in names)
                event.slot, found[parent_of(slot)] = slot, (pool, host or host_of(slot))
        return found

    def _from_collector(self, slots: list[str]) -> dict[str, Where]:
        naming = self._naming
        try:
            ads = self._collector.named(slots, naming) if self._silence.is_over else []
        except CondorError as error:
            log.warning("Cannot look up pools in the collector: %s", error)
            self._silence.fail()
            return {}
        return {
            ad["Name"]: (
                tools.text_of(ad, naming.pool) or "",
                tools.text_of(ad, naming.host) or host_of(ad["Name"]),
            )
            for ad in ads
        }
