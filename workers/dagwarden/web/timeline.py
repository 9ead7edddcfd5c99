"""The geometry of a pool's timeline: successes above a line, failures below, decisions behind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

from dagwarden.model import Decision, Place, State
from dagwarden.status import words
from dagwarden.status.snapshot import Step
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
        self,
        steps: Mapping[str, Sequence[Step]],  # by pool
        decisions: Iterable[Decision],
        step_seconds: int,
        start: float,
        now: float,
    ) -> None:
        every = [step for of_pool in steps.values() for step in of_pool]
        self._steps, self._step, self._now = steps, step_seconds, now
        self._start = min([start, *(step.start for step in every)])
        ends = [now, *(step.start + self._step for step in every)]
        self._end = max(*ends, self._start + FEWEST_STEPS * self._step)
        self._tallest = max([1, *(max(step.successes, step.failures) for step in every)])
        self._decisions: dict[str, dict[Place, list[Decision]]] = defaultdict(dict)
        for each in decisions:
            self._decisions[each.place.pool].setdefault(each.place, []).append(each)

    def ticks(self) -> list[str]:
        length = self._end - self._start
        times = [self._start + length * n / (TICKS - 1) for n in range(TICKS)]
        return [clock(at) if length < 86400 else moment(at)[5:16] for at in times]

    def successes(self, pool: str) -> str:
        return self._bars(((step.start, step.successes) for step in self._steps[pool]), -1)

    def failures(self, pool: str) -> str:
        return self._bars(((step.start, step.failures) for step in self._steps[pool]), 1)

    def bands(self, pool: str) -> list[Band]:
        histories = self._decisions.get(pool, {}).values()
        bands = [band for history in histories for band in self._bands(history)]
        return sorted(bands, key=lambda band: (band.is_host, -band.x))[:MOST_BANDS]

    def _bands(self, history: Sequence[Decision]) -> Iterator[Band]:
        times = pairwise([*(each.time for each in history), self._now])
        for decision, (start, end) in zip(history, times, strict=True):
            if decision.state is not State.HEALTHY:
                x = self._x(start)
                width = max(self._x(min(end, decision.until or end)) - x, NARROWEST_BAND)
                title = f"{clock(start)} {decision.place} {words.new_state(decision)}"
                is_host = decision.place.host is not None
                yield Band(x, round(width, 1), decision.state, is_host, title)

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
