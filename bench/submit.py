"""What one more `submit-jobs` costs a loop, with the service up."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from statistics import median

from bench import stage
from bench.rows import Row
from dagwarden.demo.pool import sites

ROUNDS, SUBMITS = 7, 10  # in one shell, so that the cost of starting it counts for little


def measure() -> Iterator[Row]:
    with stage.rig(sites(1, 1), "START = false") as rig:
        assert rig.pool
        (rig.folder / "job.sub").write_text("executable = /bin/true\nqueue\n")
        seconds: dict[tuple[str, ...], list[float]] = {
            ("condor_submit",): [],
            (sys.executable, "-m", "dagwarden", "submit-jobs"): [],
        }
        for _ in range(ROUNDS):
            for command, times in seconds.items():
                began = time.perf_counter()
                loop = f'for n in $(seq {SUBMITS}); do "$@" job.sub || exit; done'
                rig.pool.run("sh", "-c", loop, "sh", *command, cwd=rig.folder).check_returncode()
                times.append((time.perf_counter() - began) / SUBMITS)
    plain, ours = map(median, seconds.values())
    figure, baseline = f"{ours:.3f} s: {ours / plain:.1f}x", f"`condor_submit`: {plain:.3f} s"
    yield Row(
        "one more `submit-jobs` of a running workflow",
        figure,
        baseline,
        "at most 12x",
        ours <= 12 * plain,
    )
