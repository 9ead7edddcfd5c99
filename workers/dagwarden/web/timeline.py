"""The geometry of a pool's timeline: successes above a line, failures below, decisions behind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt
from typing import NamedTuple

from dagwarden.model import State
from dagwarden.status import words
from dagwarden.status.pool import Counts
from dagwarden.status.spells import Spell
from dagwarden.status.units import clock, moment

WIDTH, HEIGHT = 1000, 32
MIDDLE = HEIGHT // 2
FEWEST_STEPS = 12  # so that a young DAG's first bar does not fill the chart
BAR_SHARE = 0.82
NARROWEST_BAND = 3
MOST_BANDS = 100
TICKS = 3


class Band(NamedTuple):
    x: float
    width: float
    state: State
    is_host: bool
    title: str


class Timeline:
    """All of a DAG's pools share its two scales, so that they can be compared by eye."""

    def __init__(
        self, pools: Sequence[Counts], spells: Sequence[Spell], step: int, start: float, now: float
    ) -> None:
        every, self._step = [step for pool in pools for step in pool.timeline], step
        self._start = min([start, *(step.start for step in every)])
        ends = [now, *(step.start + self._step for step in every)]
        self._end = max(*ends, self._start + FEWEST_STEPS * self._step)
        self._tallest = max([1, *(max(step.successes, step.failures) for step in every)])
        self._spells = defaultdict(list)
        for each in spells:
            self._spells[each.decision.place.pool].append(each)

    def ticks(self) -> list[str]:
        length = self._end - self._start
        times = [self._start + length * n / (TICKS - 1) for n in range(TICKS)]
        return [clock(at) if length < 86400 else moment(at)[5:16] for at in times]

    def successes(self, pool: Counts) -> str:
        return self._bars(((step.start, step.successes) for step in pool.timeline), -1)

    def failures(self, pool: Counts) -> str:
        return self._bars(((step.start, step.failures) for step in pool.timeline), 1)

    def bands(self, pool: Counts) -> list[Band]:
        bands = [self._band(each) for each in self._spells.get(pool.name or "", ())]
        return sorted(bands, key=lambda band: (band.is_host, -band.x))[:MOST_BANDS]

    def _band(self, spell: Spell) -> Band:
        decision, x = spell.decision, self._x(spell.decision.time)
        width = round(max(self._x(spell.end) - x, NARROWEST_BAND), 1)
        title = f"{clock(decision.time)} {decision.place.in_full} {words.new_state(decision)}"
        return Band(x, width, decision.state, decision.place.host is not None, title)

    def _bars(self, counts: Iterable[tuple[int, int]], direction: int) -> str:
        """An SVG path. Heights go by square root, or a black hole would flatten all else."""
        width = WIDTH * BAR_SHARE * self._step / (self._end - self._start)
        heights = ((at, (MIDDLE - 1) * sqrt(n / self._tallest)) for at, n in counts if n > 0)
        return "".join(
            f"M{self._x(at)} {MIDDLE}h{width:.1f}v{direction * max(height, 2):.1f}h-{width:.1f}z"
            for at, height in heights
        )

    def _x(self, time: float) -> float:
        return round(WIDTH * max(time - self._start, 0) / (self._end - self._start), 1)
