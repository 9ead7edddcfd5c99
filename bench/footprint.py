"""The whole service's memory and idle processor time, with one DAG followed on a real schedd."""

from __future__ import annotations

import subprocess
import sys
import time
from urllib.request import urlopen

import psutil

from bench import stage
from bench.rows import Row
from dagwarden.demo.pool import sites
from tests.support.rig import Rig

IDLE_SECONDS = 60
BARE = "import celery.app.base, redis, htcondor2; print(flush=True); input()"


def measure() -> list[Row]:
    with stage.rig(sites(2, 1)) as rig:
        traffic = rig.follow()
        traffic.write(5000)
        stage.seconds_until(lambda: rig.counts(traffic) == traffic.truth, every=0.5)
        for route in ("/", "/metrics"):
            urlopen(f"{rig.report().url}{route}").read()
        time.sleep(10)
        before, redis_before = _cpu_seconds(rig.processes()), _redis_seconds(rig)
        time.sleep(IDLE_SECONDS)
        share = (_cpu_seconds(rig.processes()) - before) / IDLE_SECONDS
        redis_share = (_redis_seconds(rig) - redis_before) / IDLE_SECONDS
        parts = rig.processes()
        pss = sum(process.memory_full_info().pss for process in parts) / stage.MIB
    return [
        Row(
            f"whole service, {len(parts)} processes: PSS",
            f"{pss:.0f} MiB",
            f"one Python with the libraries: {_bare_pss():.0f} MiB",
            "at most 200 MiB",
            pss <= 200,
        ),
        Row(
            "whole service, idle: share of a core",
            f"{share:.1%}",
            f"its Redis alone: {redis_share:.1%}",
            "under 2%",
            share < 0.02,
        ),
    ]


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    """With the children that they have waited for, such as condor_status."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def _redis_seconds(rig: Rig) -> float:
    return _cpu_seconds([psutil.Process(rig.parts()["redis"])])


def _bare_pss() -> float:
    command = [sys.executable, "-c", BARE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bare:
        assert bare.stdout
        bare.stdout.readline()
        pss = psutil.Process(bare.pid).memory_full_info().pss
        bare.communicate(b"\n")
    return float(pss / stage.MIB)
