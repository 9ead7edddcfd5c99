"""Running the reference scenario's DAG on a real pool of its own."""

from __future__ import annotations

import re
import sys
import time
from dataclasses import dataclass
from typing import Any

from bench import stage
from dagwarden.demo import scenario


@dataclass(frozen=True)
class Run:
    lost: int
    wasted: int  # failed runs, by HTCondor's history
    seconds: float  # from the submit command to DAGMan's exit


def run(mode: str, *options: str, nodes: int = 100, **shape: Any) -> Run:
    """`mode` is "plain", "submit" or "watch". `options` go to the submit command."""
    with stage.rig(scenario.SLOTS) as rig:
        pool, work = rig.pool, rig.folder / "work"
        assert pool
        scenario.write(work, nodes=nodes, **shape)
        dagwarden = sys.executable, "-m", "dagwarden"
        submit = (*dagwarden, "submit") if mode == "submit" else ("condor_submit_dag",)
        began = time.perf_counter()
        said = pool.run(*submit, *options, scenario.DAG, cwd=work).stdout
        cluster = int(re.findall(r"submitted to cluster (\d+)", said)[0])
        if mode == "watch":
            pool.run(*dagwarden, "watch", str(cluster))
        own_log = work / f"{scenario.DAG}.dagman.log"
        stage.seconds_until(lambda: "Job terminated" in own_log.read_text(), every=0.1)
        seconds = time.perf_counter() - began
        outcome = scenario.outcome(pool, cluster)
    return Run(nodes - outcome.done, outcome.wasted, seconds)
