"""How long a failure that is the job's own stays parked, on a schedd with default intervals."""

from __future__ import annotations

import re
import sys
from functools import partial
from pathlib import Path

from bench import stage
from bench.rows import Row
from dagwarden.demo.pool import sites
from dagwarden.model import RetryDecision, try_id
from dagwarden.store.job_refunds import JobRefunds

TRIES = 5
EVICTED, TERMINATED = "004", "005"


def measure() -> list[Row]:
    with stage.rig(sites(2, 1), quick_schedd=False) as rig:
        assert rig.pool
        (rig.folder / "job.sub").write_text("executable = /bin/false\nqueue\n")
        (rig.folder / "x.dag").write_text(f"JOB a job.sub\nRETRY a {TRIES - 1}\n")
        rig.pool.run(sys.executable, "-m", "dagwarden", "submit", "x.dag", cwd=rig.folder)
        refunds = JobRefunds(rig.redis, rig.registry.all()[0].key)
        log = rig.folder / "x.dag.nodes.log"
        waits = [_wait_for_try(log, refunds, index) for index in range(TRIES)]
    longest = max(to_end for _, to_end in waits)
    return [
        Row(
            f"from the decision to charge a job to its end, longest of {TRIES}",
            f"{longest:.1f} s",
            f"from its failure: {max(map(sum, waits)):.1f} s",
            "at most 10 s",
            longest <= 10,
        )
    ]


def _wait_for_try(log: Path, refunds: JobRefunds, index: int) -> tuple[float, float]:
    """The seconds from its failure to the decision, and from there to its end."""
    wait = partial(stage.seconds_until, every=0.05)
    wait(lambda: _clusters(log, EVICTED)[index:])
    attempt = try_id(_clusters(log, EVICTED)[index], 0, 1)
    to_decision = wait(lambda: _is_charged(refunds, attempt))
    return to_decision, wait(lambda: _clusters(log, TERMINATED)[index:])


def _clusters(log: Path, event: str) -> list[int]:
    text = log.read_text() if log.exists() else ""
    return [int(cluster) for cluster in re.findall(rf"(?m)^{event} \((\d+)\.", text)]


def _is_charged(refunds: JobRefunds, attempt: str) -> bool:
    decided = refunds.decisions([attempt]).get(attempt)
    return decided is not None and decided.decision is RetryDecision.CHARGE
