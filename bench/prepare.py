"""Time and memory of `prepare`, each size in a process of its own."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.rows import Row
from dagwarden.dag.guard import prepare
from dagwarden.dag.invocation import Invocation
from dagwarden.state.home import Home
from tests.support.guard_options import usual_options

NODES = 100_000
MOST_SECONDS, MOST_MIB, MOST_GROWTH = 5, 300, 12


def measure() -> list[Row]:
    small, large = _cost(NODES), _cost(10 * NODES)
    growth = [more / less for more, less in zip(large[:2], small, strict=False)]
    return [
        Row(
            f"prepare, {NODES:,} nodes of five lines each",
            f"{small[0]:.1f} s, {small[1]:.0f} MiB",
            f"{small[2]:.2f} s to split the file into words",
            f"at most {MOST_SECONDS} s and {MOST_MIB} MiB",
            small[0] <= MOST_SECONDS and small[1] <= MOST_MIB,
        ),
        Row(
            "prepare, ten times the nodes",
            f"{growth[0]:.1f}x the time, {growth[1]:.1f}x the memory",
            f"{NODES:,} nodes",
            f"at most {MOST_GROWTH}x",
            max(growth) <= MOST_GROWTH,
        ),
    ]


def _cost(nodes: int) -> list[float]:
    with tempfile.TemporaryDirectory(prefix="dagwarden-bench-") as folder:
        _write_dag(Path(folder), nodes)
        command = [sys.executable, "-m", "bench.prepare", folder]
        env = os.environ | {"CONDOR_CONFIG": "/dev/null"}
        root = Path(__file__).parent.parent
        return list(json.loads(subprocess.check_output(command, env=env, cwd=root)))


def _write_dag(folder: Path, nodes: int) -> None:
    (folder / "job.sub").write_text("executable = /bin/true\nqueue\n")
    with (folder / "x.dag").open("w") as dag:
        dag.write("JOB node_0 job.sub\n")
        for n in range(1, nodes):
            dag.write(
                f"JOB node_{n} job.sub\n"
                f'VARS node_{n} input="data/part_{n}.root" seed="{n}"\n'
                f"RETRY node_{n} 3\n"
                f"SCRIPT POST node_{n} check.sh $JOB $RETURN\n"
                f"PARENT node_{n // 2} CHILD node_{n}\n"
            )


def _prepare_here(folder: Path) -> list[float]:
    """Seconds, peak MiB, and the seconds of the least that any reader must do."""
    options = usual_options(Home(folder, "ap"))
    began = time.perf_counter()
    prepare(Invocation.parse(["x.dag"], folder), options)
    prepared = time.perf_counter()
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    with (folder / "x.dag").open("rb") as dag:
        for line in dag:
            line.split()
    return [prepared - began, int(peak) / 1024, time.perf_counter() - prepared]


if __name__ == "__main__":
    print(json.dumps(_prepare_here(Path(sys.argv[1]))))
