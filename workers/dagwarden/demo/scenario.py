"""The reference scenario: 20 slots in 10 pools, two of which fail each job at once."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dagwarden.demo.pool import POOL_ATTRIBUTE, LocalPool, sites
from dagwarden.files import replace_file

SLOTS = sites(pools=10, slots_each=2)
BAD_POOLS = ("pool3", "pool7")
DAG = "work.dag"
WHERE = f"MachineAttr{POOL_ATTRIBUTE}0"

JOB = """\
#!/bin/sh
# $1 lists, as lines of a machine's ad, the pools that are broken.
if grep -qFxf "$1" "$_CONDOR_MACHINE_AD"; then
    echo "job.sh: /scratch: Read-only file system" >&2
    exit 1
fi
exec sleep "$2"
"""


def write(
    folder: Path,
    *,
    nodes: int = 100,
    retries: int | None = 3,
    seconds: float = 10,
    bad_pools: Iterable[str] = BAD_POOLS,
    submit_lines: str = "",
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(folder / "job.sh", JOB, mode=0o755)
    break_pools(folder, bad_pools)
    (folder / "job.sub").write_text(
        "executable = job.sh\n"
        f"arguments = \"'{folder / 'broken'}' {seconds}\"\n"
        f"job_machine_attrs = {POOL_ATTRIBUTE}\n"
        f"{submit_lines}\nqueue\n"
    )
    lines = [f"JOB node{n} job.sub" for n in range(nodes)]
    lines += [] if retries is None else [f"RETRY ALL_NODES {retries}"]
    (folder / DAG).write_text("\n".join(lines) + "\n")


def break_pools(folder: Path, pools: Iterable[str]) -> None:
    quoted = (pool.replace('"', '\\"') for pool in pools)
    lines = "".join(f'{POOL_ATTRIBUTE} = "{name}"\n' for name in quoted)
    replace_file(folder / "broken", lines, mode=0o644)


@dataclass(frozen=True)
class Outcome:
    """By HTCondor's history of each job's last run, and its epochs for the runs before."""

    done: int  # nodes
    successes: Counter[str | None]  # by pool
    failures: Counter[str | None]

    @property
    def wasted(self) -> int:
        return self.failures.total()


def outcome(pool: LocalPool, cluster: int) -> Outcome:
    ours = f"DAGManJobId == {cluster}"
    # A run that is evicted repeats the exit before it, so the oldest record of an exit counts.
    # A schedd that is killed as a job leaves its queue writes that job to the history twice.
    runs = _history(pool, f"{ours} && NumJobCompletions > 0", "-epochs")
    runs += _history(pool, f"{ours} && JobStatus == 4")
    exits = {(run["GlobalJobId"], run.get("NumJobCompletions")): run for run in runs}.values()
    # A good run whose end the schedd missed has an epoch too, but is lost and runs again.
    good = [run for run in exits if run.get("ExitCode") == 0 and run["JobStatus"] == 4]
    return Outcome(
        done=len({run["DAGNodeName"] for run in good}),
        successes=Counter(run.get(WHERE) for run in good),
        failures=Counter(run.get(WHERE) for run in exits if run.get("ExitCode") != 0),
    )


def _history(pool: LocalPool, constraint: str, *options: str) -> list[dict[str, Any]]:
    """Newest first."""
    wanted = f"GlobalJobId,DAGNodeName,JobStatus,ExitCode,NumJobCompletions,{WHERE}"
    command = ("condor_history", *options, "-json", "-attributes", wanted)
    return list(json.loads(pool.run(*command, "-constraint", constraint).stdout.strip() or "[]"))
