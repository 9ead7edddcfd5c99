"""The POST shim's cost, run by the command that a guarded DAG has DAGMan's shell start."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median

from bench.rows import Row
from dagwarden.dag.guard import node_logs, prepare
from dagwarden.dag.invocation import Invocation
from dagwarden.state.home import Home
from dagwarden.store.endpoint import write_endpoint
from tests.support.guard_options import usual_options

RUNS, FROZEN_RUNS = 300, 9
MOST_CPU, MOST_MIB, MOST_WAIT = 1.3, 10, 0.5
LOG_BYTES = 500 * 10**6
Command = Callable[[], list[str]]


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="dagwarden-bench-") as name:
        home = Home(Path(name) / "home", "ap")
        home.create()
        post, log = _guard_one_node(Path(name), home)
        with _redis(home) as server:
            rows = [_cost_row("POST shim, spool and fsync included", post, server)]
            with log.open("wb") as file:
                file.truncate(LOG_BYTES)
            rows.append(_cost_row("POST shim, with a 500 MB log", post, server))
            rows.append(_wait_row(post, server))
        return rows


def _guard_one_node(folder: Path, home: Home) -> tuple[Command, Path]:
    (folder / "job.sub").write_text("executable = /bin/true\nqueue\n")
    (folder / "x.dag").write_text(f"JOB a {folder}/job.sub\n")
    guard = prepare(Invocation.parse(["x.dag"], folder), usual_options(home))
    copy, clusters = guard.dag.read_text(), count(1)
    shim = re.findall(r"POST a .*? \$RETURN (.*) \$RETURN", copy)[0].split()
    return lambda: [*shim, "0", "a", "0", f"{next(clusters)}.0"], node_logs(guard.folder)[0][1]


@contextmanager
def _redis(home: Home) -> Iterator[subprocess.Popen[bytes]]:
    program = shutil.which("redis-server") or "valkey-server"
    place = home.state / "redis.sock"
    command = [program, "--port", "0", "--unixsocket", str(place), "--appendonly", "yes"]
    with subprocess.Popen(command, cwd=home.redis_data, stdout=subprocess.DEVNULL) as server:
        try:
            while not place.exists() and server.poll() is None:
                time.sleep(0.02)
            write_endpoint(home.endpoint, f"unix://{place}")
            yield server
        finally:
            server.kill()


def _cost_row(name: str, post: Command, server: subprocess.Popen[bytes]) -> Row:
    shim, bare = _cpu_beside_bare_python(post)
    with _frozen(server):
        mib = _peak_mib(post())
    return Row(
        name,
        f"{shim / bare:.2f}x the CPU, {mib:.1f} MiB",
        f"python -IS -c pass: {bare * 1000:.1f} ms",
        f"at most {MOST_CPU}x and {MOST_MIB} MiB",
        shim / bare <= MOST_CPU and mib <= MOST_MIB,
    )


def _wait_row(post: Command, server: subprocess.Popen[bytes]) -> Row:
    healthy = median(_run(post())[1] for _ in range(FROZEN_RUNS))
    with _frozen(server):
        added = max(_run(post())[1] for _ in range(FROZEN_RUNS)) - healthy
    return Row(
        "POST shim's added wait with Redis frozen",
        f"{added:.2f} s",
        f"{healthy:.3f} s with Redis running",
        f"at most {MOST_WAIT} s",
        added <= MOST_WAIT,
    )


def _cpu_beside_bare_python(command: Command) -> tuple[float, float]:
    """In turns, so that a busy moment slows both alike."""
    bare = [command()[0], "-IS", "-c", "pass"]
    pairs = [(_run(command())[0], _run(bare)[0]) for _ in range(RUNS)]
    return median(pair[0] for pair in pairs), median(pair[1] for pair in pairs)


def _run(command: list[str]) -> tuple[float, float]:
    """Seconds of CPU, and of the clock."""
    began = time.perf_counter()
    silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    child = os.posix_spawn(command[0], command, os.environ, file_actions=silence)
    _, status, usage = os.wait4(child, 0)
    if status:
        raise RuntimeError(f"{command} ended with status {status}")
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - began


def _peak_mib(command: list[str]) -> float:
    """Read while the shim waits for Redis. ru_maxrss would include this process's memory."""
    peaks: list[str] = []
    with subprocess.Popen(command) as shim:
        while shim.poll() is None:
            peaks += re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{shim.pid}/status").read_text())
            time.sleep(0.02)
    return int(peaks[-1]) / 1024


@contextmanager
def _frozen(server: subprocess.Popen[bytes]) -> Iterator[None]:
    server.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.send_signal(signal.SIGCONT)
