"""How long a failure that is the job's own stays parked, on a schedd with default intervals."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from statistics import median

from bench import stage
from bench.rows import Row
from dagwarden.demo.pool import sites

TRIES = 5


def measure() -> list[Row]:
    with stage.rig(sites(2, 1), quick_schedd=False) as rig:
        assert rig.pool
        (rig.folder / "job.sub").write_text("executable = /bin/false\nqueue\n")
        (rig.folder / "x.dag").write_text(f"JOB a job.sub\nRETRY a {TRIES - 1}\n")
        rig.pool.run(sys.executable, "-m", "dagwarden", "submit", "x.dag", cwd=rig.folder)
        has_logged, waits = partial(_has_logged, rig.folder / "x.dag.nodes.log"), []
        for tries in range(1, TRIES + 1):
            stage.seconds_until(partial(has_logged, "Job was evicted", tries), every=0.05)
            waits.append(stage.seconds_until(partial(has_logged, "\n005 (", tries), every=0.05))
    return [
        Row(
            f"from a job's own failure to its end, longest of {TRIES}",
            f"{max(waits):.1f} s",
            f"the median: {median(waits):.1f} s",
            "at most 10 s",
            max(waits) <= 10,
        )
    ]


def _has_logged(log: Path, words: str, times: int) -> bool:
    return log.exists() and log.read_text().count(words) >= times
