"""What the guard costs DAGMan: processor time for each submit, and time along a chain."""

from __future__ import annotations

import sys
import time
from itertools import pairwise
from statistics import median

import psutil

from bench import stage
from bench.rows import Row
from dagwarden.demo.pool import sites
from tests.support.rig import Rig

NODES, LEVELS, ROUNDS = 1000, 10, 3
PLAIN, GUARDED = ["condor_submit_dag"], [sys.executable, "-m", "dagwarden", "submit"]
AT_FULL_SPEED = "DAGMAN_MAX_SUBMITS_PER_INTERVAL = 1000\nDAGMAN_MAX_JOBS_IDLE = 0\nSTART = false"


def measure() -> list[Row]:
    ways = (PLAIN, "job.sub"), (PLAIN, '"cat job.sub |"'), (GUARDED, "job.sub")
    turns = [[_cpu_per_submit(*way) for way in ways] for _ in range(ROUNDS)]
    plain, piped, guarded = map(median, zip(*turns, strict=True))
    chain, without, with_shim = map(_chain_seconds, (PLAIN, [*GUARDED, "--no-post-shim"], GUARDED))
    return [
        Row(
            "DAGMan's CPU for each submit, with its children",
            f"{guarded * 1000:.1f} ms: {guarded / plain:.2f}x",
            f"plain: {plain * 1000:.1f} ms",
            "at most 2x",
            guarded <= 2 * plain,
        ),
        Row(
            "the same for plain DAGMan, with `cat` as the filter",
            f"{piped * 1000:.1f} ms: {piped / plain:.2f}x",
            "",
            "",
            True,
        ),
        Row(
            f"a chain of {LEVELS} nodes, with --no-post-shim",
            f"{without:.0f} s: {without / chain:.2f}x",
            f"plain: {chain:.0f} s",
            "at most 1.05x",
            without <= 1.05 * chain,
        ),
        Row("the same with the shim", f"{with_shim:.0f} s: {with_shim / chain:.2f}x", "", "", True),
    ]


def _submit(rig: Rig, command: list[str], lines: list[str]) -> None:
    assert rig.pool
    (rig.folder / "job.sub").write_text("executable = /bin/true\nqueue\n")
    (rig.folder / "x.dag").write_text("\n".join(lines) + "\n")
    rig.pool.run(*command, "x.dag", cwd=rig.folder)


def _count(rig: Rig, suffix: str, words: str) -> int:
    log = rig.folder / f"x.dag{suffix}"
    return log.read_text().count(words) if log.exists() else 0


def _cpu_per_submit(command: list[str], submit_file: str) -> float:
    """From before the first submit, which comes 3 s after DAGMan has read the DAG."""
    with stage.rig(sites(1, 1), AT_FULL_SPEED) as rig:
        assert rig.pool
        _submit(rig, command, [f"JOB n{n} {submit_file}" for n in range(NODES)])
        stage.seconds_until(lambda: _count(rig, ".dagman.out", "Dag contains"), every=0.02)
        family = rig.pool.daemon("condor_schedd").children(recursive=True)
        dagman = next(each for each in family if each.name() == "condor_dagman")
        before = _cpu_seconds(dagman)
        stage.seconds_until(lambda: _count(rig, ".nodes.log", "Job submitted") == NODES, every=0.2)
        return (_cpu_seconds(dagman) - before) / NODES


def _cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:4]))


def _chain_seconds(command: list[str]) -> float:
    names = [f"n{n}" for n in range(LEVELS)]
    lines = [f"JOB {name} job.sub" for name in names]
    lines += [f"PARENT {parent} CHILD {child}" for parent, child in pairwise(names)]
    with stage.rig(sites(2, 1)) as rig:
        began = time.perf_counter()
        _submit(rig, command, lines)
        stage.seconds_until(lambda: _count(rig, ".dagman.log", "Job terminated"), every=0.1)
        return time.perf_counter() - began
