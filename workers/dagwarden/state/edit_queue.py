"""The file of attributes that hooks set. Hooks add to it, and the pusher takes from it.

Not through Redis: whoever can set a job's attributes can run code as its owner.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from dagwarden.state.stored import Stored

CALLS_REMEMBERED = 2000
MOST_WAITING = 5000


class Edit(msgspec.Struct):
    on: Literal["SetOnDag", "SetOnJobs", "SetOnTemplate"]
    values: dict[str, str]
    job: tuple[int, int] | None = None  # None: all of the DAG's
    release: bool = False

    def replaces(self, earlier: Edit) -> bool:
        is_alike = (self.on, self.job, self.release) == (earlier.on, earlier.job, earlier.release)
        return is_alike and earlier.values.keys() <= self.values.keys()


class EditQueue(msgspec.Struct):
    calls: list[str] = msgspec.field(default_factory=list)  # so that a repeated one adds nothing
    template: dict[str, str] = msgspec.field(default_factory=dict)
    waiting: list[Edit] = msgspec.field(default_factory=list)

    def add(self, call_id: str, edits: Sequence[Edit]) -> None:
        if call_id in self.calls:
            return
        if len(self.waiting) > MOST_WAITING:
            raise OverflowError("Too many edits wait for the schedd. Make fewer.")
        self.calls = [*self.calls, call_id][-CALLS_REMEMBERED:]
        for edit in edits:
            if edit.on == "SetOnTemplate":
                self.template |= edit.values
            else:  # a hook that sets one attribute at every completion costs one edit a round
                self.waiting = [*(each for each in self.waiting if not edit.replaces(each)), edit]


def file_in(folder: Path) -> Stored[EditQueue]:
    return Stored(folder / "edits.json", EditQueue)
