"""What each kind of job has shown of each slot: where to send a second opinion, and what it proves.

A slot, since a hole may be one GPU of a host. Nothing here blames a place or keeps new jobs away.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from dagwarden.model import Attempt, WorkingPool
from dagwarden.policy.evidence import duration, horizon, put
from dagwarden.policy.tuning import MANY, SETTLING

MAX_KINDS, MAX_SLOTS, MAX_RECORDS = 256, 2048, 16384  # slots for one kind, and for all
MOST_LISTED = 64  # in one job's ad


class SlotRecord(Struct, array_like=True):
    pool: str | None
    succeeded: float = 0.0  # when its latest success began
    failure: int = 0  # the result of its latest run, unless that has been put down to the job
    convictions: int = 0  # jobs that failed here and succeeded elsewhere, since its last success
    owed: int = 0  # successes, before it is known to work again
    seconds: float = 0.0  # that its latest failure took

    @property
    def is_bad(self) -> bool:
        return self.convictions >= (2 if self.succeeded else 1)

    @property
    def is_sound(self) -> bool:
        return bool(self.succeeded) and not self.owed


def slot_of(attempt: Attempt) -> str:
    return attempt.slot or attempt.host


class Slots(Struct):
    kinds: dict[str, dict[str, SlotRecord]] = {}

    def of_kind(self, kind: str) -> dict[str, SlotRecord]:
        """The slot that was used last comes last."""
        return self.kinds.get(kind) or {}

    def find(self, attempt: Attempt) -> SlotRecord:
        return self.of_kind(attempt.kind).get(slot_of(attempt)) or SlotRecord(attempt.pool)

    def succeed(self, attempt: Attempt) -> None:
        record = self._use(attempt)
        record.succeeded = max(record.succeeded, attempt.started)
        record.failure, record.convictions, record.owed = 0, 0, max(record.owed - 1, 0)

    def fail(self, attempt: Attempt) -> None:
        record = self._use(attempt)
        record.failure, record.seconds = attempt.result or 1, duration(attempt)

    def convict(self, failure: Attempt) -> bool:
        """Whether that has made it bad."""
        record = self.find(failure)
        was_bad = record.is_bad
        record.convictions, record.owed = record.convictions + bool(record.failure), MANY
        return record.is_bad and not was_bad

    def clear(self, failure: Attempt) -> None:
        if not (record := self.find(failure)).convictions:
            record.failure = 0

    def clear_all(self, kind: str, result: int) -> None:
        for record in self.of_kind(kind).values():
            if record.failure == result:
                record.failure = 0

    def doubted(self, kind: str) -> tuple[str, ...]:
        records, excused = self.of_kind(kind), (0, self.furthest_result(kind))
        failing = [slot for slot, record in records.items() if record.failure not in excused]
        return tuple(sorted(failing[-MOST_LISTED:]))

    def furthest_result(self, kind: str) -> int:
        """Before any success: a result whose runs have well outlived those with any other, or 0.

        The jobs may requeue themselves so, and must still be kept off the slots that fail sooner.
        """
        records = self.of_kind(kind).values()
        if any(each.succeeded for each in records):
            return 0
        failing = sorted((each.seconds, each.failure) for each in records if each.failure)
        longest, result = failing[-1] if failing else (0.0, 0)
        others = [seconds for seconds, other in failing if other != result]
        return result if others and longest > horizon(others[-1]) + SETTLING else 0

    def working(self, kind: str, good_runs: Iterable[Attempt]) -> list[WorkingPool]:
        """`good_runs` have yet to end."""
        records, proven = self.of_kind(kind), dict[str | None, float]()
        slots: dict[str | None, dict[str, None]] = defaultdict(dict)
        good = [(slot, r.pool, r.succeeded) for slot, r in records.items() if r.is_sound]
        owing = {slot for slot, record in records.items() if record.owed}
        good += [(s, a.pool, a.started) for a in good_runs if (s := slot_of(a)) not in owing]
        for slot, pool, started in good:
            slots[pool][slot], proven[pool] = None, max(proven.get(pool, 0.0), started)
        mixed = {r.pool for r in records.values() if r.owed or (r.failure and not r.succeeded)}
        # Where holes are scattered over working pools, any untried machine may be one.
        clean = () if len(mixed & slots.keys()) > 1 else slots.keys() - mixed
        whole = {p for p in clean if p is not None and len(slots[p]) >= MANY}
        each = max(MOST_LISTED // max(len(slots) - len(whole), 1), 1)
        return [
            WorkingPool(p, () if p in whole else tuple(sorted(list(slots[p])[-each:])), proven[p])
            for p in sorted(slots, key=lambda pool: pool or "")[:MOST_LISTED]
        ]

    def _use(self, attempt: Attempt) -> SlotRecord:
        records, record = self.of_kind(attempt.kind), self.find(attempt)
        put(self.kinds, attempt.kind, records, MAX_KINDS)
        is_new = slot_of(attempt) not in records
        put(records, slot_of(attempt), record, MAX_SLOTS)
        if is_new and sum(map(len, self.kinds.values())) > MAX_RECORDS:
            largest = max(self.kinds.values(), key=len)
            del largest[next(iter(largest))]
        return record
