"""What 1,000 excluded hosts cost a schedd that has 20,000 idle jobs of ours."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from bench import stage
from bench.rows import Row
from dagwarden.demo.pool import LocalPool, sites
from dagwarden.job.submit_lines import for_each_job
from dagwarden.model import Action, Override, Place
from dagwarden.store import records
from dagwarden.store.inbox import Inbox
from tests.support.rig import Rig

JOBS, HOSTS, POOLS = 20_000, 1000, 50
CLUSTERS_AT_ONCE = 500  # the bindings crash after some thousands of submits
SUBMIT = """\
import sys, htcondor2
clusters, schedd = int(sys.argv[2]), htcondor2.Schedd()
job = htcondor2.Submit(open(sys.argv[1]).read())
for _ in range(clusters):
    schedd.submit(job, count=int(sys.argv[3]))
"""
TIMED = """\
#!/bin/sh
began=$(date +%s.%N)
{tool} "$@"
status=$?
echo "$began $(date +%s.%N)" >> {times}
exit $status
"""


def measure() -> Iterator[Row]:
    for clusters in (1, JOBS):
        with _timed_edits() as times:
            yield from _measure(clusters, times)


@contextmanager
def _timed_edits() -> Iterator[Path]:
    """The file gets a line for each condor_qedit, with its start and its end."""
    with tempfile.TemporaryDirectory() as folder:
        times, tool = Path(folder, "times"), Path(folder, "condor_qedit")
        tool.write_text(TIMED.format(tool=shutil.which(tool.name), times=times))
        tool.chmod(0o755)
        with patch.dict(os.environ, PATH=f"{folder}:{os.environ['PATH']}"):
            yield times


def _measure(clusters: int, times: Path) -> list[Row]:
    with stage.rig(sites(2, 1), "QUEUE_CLEAN_INTERVAL = 86400", quick_schedd=False) as rig:
        assert rig.pool
        key = rig.follow(failing=0).key
        _submit(rig, key, clusters)
        schedd, queue_log = rig.pool.daemon("condor_schedd").pid, rig.pool.folder / "spool"
        before, written = _peak(schedd), (queue_log / "job_queue.log").stat().st_size
        usual = _longest_wait(rig.pool, lambda: time.sleep(10))
        times.write_text("0 0\n")
        began = time.perf_counter()
        longest = _longest_wait(rig.pool, lambda: _exclude_hosts(rig, key))
        seconds, peak = time.perf_counter() - began, _peak(schedd)
        written = (queue_log / "job_queue.log").stat().st_size - written
    edit = max(float(end) - float(start) for start, end in map(str.split, times.open()))
    case = f"{HOSTS:,} excluded hosts, {JOBS:,} idle jobs in {clusters:,} cluster(s)"
    done = f"{seconds:.0f} s and {written / stage.MIB:.0f} MiB of log for all"
    return [
        Row(
            f"{case}: the schedd's peak memory",
            f"{peak / before:.2f}x",
            f"none excluded: {before / stage.MIB:.0f} MiB",
            "at most 1.25x",
            peak <= 1.25 * before,
        ),
        Row(
            f"{case}: our longest condor_qedit",
            f"{edit:.2f} s; {done}",
            f"the schedd's longest silence: {longest:.2f} s, and {usual:.2f} s before",
            "at most 1 s",
            edit <= 1,
        ),
    ]


def _submit(rig: Rig, key: str, clusters: int) -> None:
    assert rig.pool
    registration = rig.registry.get(key)
    assert registration
    lines = ["executable = /bin/true", "DagwardenFinalCodes = 0"]
    lines += ["requirements = TARGET.Never && MY.DagwardenAvoid =!= true"]
    lines += for_each_job(key, registration.terms, observe=False)
    (path := rig.folder / "job.sub").write_text("\n".join(lines) + "\n")
    at_once = min(clusters, CLUSTERS_AT_ONCE)
    for _ in range(clusters // at_once):
        done = rig.pool.run(sys.executable, "-c", SUBMIT, path, str(at_once), str(JOBS // clusters))
        assert not done.returncode, done.stderr


def _exclude_hosts(rig: Rig, key: str) -> None:
    """Returns once every job avoids the last of them."""
    now = time.time()
    for number in range(HOSTS):
        place = Place(f"site{number % POOLS}", f"node{number:04}.site{number % POOLS}.example.edu")
        override = Override(Action.EXCLUDE, place, now + number / 1000, now + 3600 + number)
        Inbox(rig.redis).send(records.encode(records.from_override(key, f"o{number}", override)))
    pushed = rig.registry.folder_of(key) / "pushed.json"
    stage.seconds_until(lambda: pushed.exists() and str(place.host) in pushed.read_text(), 0.2)

    def has_all() -> bool:
        assert rig.pool
        behind = f"DagwardenAvoid < {json.loads(pushed.read_text())['epoch']}"
        return not rig.pool.run("condor_q", "-limit", "1", "-const", behind, "-af", "ProcId").stdout

    stage.seconds_until(has_all, every=5)


def _longest_wait(pool: LocalPool, work: Callable[[], None]) -> float:
    """For the schedd's answer to the cheapest of calls, while the work goes on."""
    waits, thread = [0.0], threading.Thread(target=work)
    thread.start()
    while thread.is_alive():
        began = time.perf_counter()
        pool.run("condor_ping", "-type", "SCHEDD", "READ")
        waits.append(time.perf_counter() - began)
        time.sleep(0.05)
    return max(waits)


def _peak(pid: int) -> int:
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib) * 1024
