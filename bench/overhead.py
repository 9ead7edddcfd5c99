"""A healthy DAG on the reference pool, guarded against plain."""

from __future__ import annotations

from collections.abc import Iterator

from bench.real_runs import run
from bench.rows import Row

NODES, JOB_SECONDS = 1000, 4


def measure() -> Iterator[Row]:
    def seconds(mode: str, *options: str) -> float:
        return run(mode, *options, nodes=NODES, seconds=JOB_SECONDS, bad_pools=()).seconds

    plain = seconds("plain")
    for option, most in (("--post-shim", 0.05), ("--no-post-shim", 0.03)):
        guarded = seconds("submit", option)
        yield Row(
            f"a healthy DAG of {NODES:,} nodes of {JOB_SECONDS} s, with `{option}`",
            f"{guarded:.0f} s: {guarded / plain - 1:+.1%}",
            f"plain: {plain:.0f} s",
            f"at most {most:.0%} longer",
            guarded <= (1 + most) * plain,
        )
