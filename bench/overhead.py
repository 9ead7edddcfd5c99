"""A healthy DAG on the reference pool, guarded against plain."""

from __future__ import annotations

from bench.real_runs import run
from bench.rows import Row

NODES, JOB_SECONDS = 1000, 4


def measure() -> list[Row]:
    plain, guarded = (
        run(mode, nodes=NODES, seconds=JOB_SECONDS, bad_pools=()).seconds
        for mode in ("plain", "submit")
    )
    return [
        Row(
            f"a healthy DAG of {NODES:,} nodes of {JOB_SECONDS} s",
            f"{guarded:.0f} s: {guarded / plain - 1:+.1%}",
            f"plain: {plain:.0f} s",
            "at most 5% longer",
            guarded <= 1.05 * plain,
        )
    ]
