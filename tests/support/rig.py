"""The real service, following logs that `traffic` writes. The benchmarks use it too."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import time
import uuid
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import psutil

from dagwarden.config import Settings
from dagwarden.daemon import children
from dagwarden.dag import layout
from dagwarden.dag.guard import node_logs
from dagwarden.demo.pool import AS_ORDINARY_USER, POOL_ATTRIBUTE, LocalPool
from dagwarden.files import replace_file
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan, supervisor_pid
from dagwarden.status.snapshot import Snapshot, StatusReader
from dagwarden.status.workflow import WorkflowStatus
from dagwarden.store.connection import Client, connect
from tests.support.traffic import Traffic

NO_POOL = {"CONDOR_CONFIG": "ONLY_ENV"}  # HTCondor then has no address to try


def register(
    registry: Registry, folder: Path, environment: Mapping[str, str], cluster: int, **settings: Any
) -> tuple[str, Path]:
    """A running DAG with a guard folder. Returns its key and its log."""
    key = uuid.uuid4().hex
    guard = folder / f"{key}.dag{layout.SUFFIX}"
    log = node_logs(guard)[0][1]
    log.parent.mkdir(parents=True)
    (guard / layout.MANIFEST).write_text(json.dumps({"key": key}))
    registration = Registration(
        key=key,
        kind=WorkflowKind.GUARDED_DAG,
        dag=folder / f"{key}.dag",
        guard=guard,
        settings=Settings(pool_attribute=POOL_ATTRIBUTE, **settings),
        environment=environment,
        created=time.time(),
        cluster=cluster,
    )
    registry.save(registration)
    return key, log


class Rig:
    """Without a pool, the service finds no schedd. With one, a held job stands for each DAGMan."""

    def __init__(
        self,
        folder: Path,
        settings: str = "",
        pool: LocalPool | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.folder, self.pool = folder, pool
        self.home = Home(folder / "home", Home.locate().host)
        self.home.create()
        replace_file(self.home.settings, settings, mode=0o600)
        self.env = {**(pool.env if pool else os.environ | NO_POOL), **(env or {})}
        self.env["DAGWARDEN_HOME"] = str(self.home.root)
        self.registry = Registry(self.home)
        self.command = [*(AS_ORDINARY_USER if pool else ()), sys.executable, "-m", "dagwarden"]

    def __enter__(self) -> Self:
        self.dagwarden("up")
        return self

    def __exit__(self, *_: object) -> None:
        self.dagwarden("down")

    def dagwarden(self, *arguments: str) -> str:
        command = [*self.command, *arguments]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    @property
    def redis(self) -> Client:
        return connect(ServicePlan.load(self.home).redis_url)

    def follow(self, pools: int = 10, failing: float = 0.05, **settings: Any) -> Traffic:
        cluster = self.submit("universe = scheduler\nhold = true") if self.pool else 1
        environment = {name: self.env[name] for name in ("PATH", "CONDOR_CONFIG")}
        key, log = register(self.registry, self.folder, environment, cluster, **settings)
        return Traffic(key, log, pools, failing, seed=len(self.registry.all()))

    def submit(self, lines: str, count: int = 1) -> int:
        assert self.pool
        (self.folder / "job.sub").write_text(f"executable = /bin/true\n{lines}\nqueue {count}\n")
        done = self.pool.run("condor_submit", "job.sub", cwd=self.folder)
        return int(re.findall(r"submitted to cluster (\d+)", done.stdout)[0])

    def report(self) -> Snapshot:
        return StatusReader(ServicePlan.load(self.home)).snapshot(history=True)

    def dag(self, traffic: Traffic) -> WorkflowStatus | None:
        return next((dag for dag in self.report().dags if dag.run.key == traffic.key), None)

    def counts(self, traffic: Traffic) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        for pool in dag.pools if (dag := self.dag(traffic)) else ():
            counts[pool.name, "success"], counts[pool.name, "failure"] = (
                pool.successes,
                pool.failures,
            )
        return +counts

    def parts(self) -> dict[str, int]:
        """The process id of each living part of the service."""
        pids = children.recorded(self.home) | {"supervisor": supervisor_pid(self.home) or 0}
        return {name: pid for name, pid in pids.items() if pid and children.is_alive(pid)}

    def processes(self) -> list[psutil.Process]:
        supervisor = psutil.Process(self.parts()["supervisor"])
        return [supervisor, *supervisor.children(recursive=True)]
