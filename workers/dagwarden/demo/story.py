"""The demo: one DAG run twice on a disposable pool, without dagwarden and with it."""

from __future__ import annotations

import json
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dagwarden.demo import scenario
from dagwarden.demo.pool import LocalPool
from dagwarden.errors import CondorError
from dagwarden.files import replace_file

NODES = 100
JOB_SECONDS = 8
QUICK_DAGMAN = "DAGMAN_USER_LOG_SCAN_INTERVAL = 1"
KEEP_STDERR = "error = $(Cluster).err"
SETTLING_SECONDS = 60
DAGWARDEN = (sys.executable, "-P", "-m", "dagwarden")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class Moment:
    outcome: scenario.Outcome
    seconds: float
    decisions: list[tuple[str, str]]  # the pool, and what was decided of it


class Stage:
    def __init__(self, folder: Path, pool: LocalPool) -> None:
        self._folder = folder
        self._pool = pool
        self.url: str | None = None

    def play(self, guarded: bool) -> Iterator[Moment]:
        """Submit the DAG, and tell how it stands each second until it has ended."""
        work = self._folder / ("guarded" if guarded else "unguarded")
        scenario.write(work, nodes=NODES, seconds=JOB_SECONDS, submit_lines=KEEP_STDERR)
        _add_a_typo(work)
        submit = (*DAGWARDEN, "submit") if guarded else ("condor_submit_dag",)
        output = self._run(*submit, scenario.DAG, cwd=work)
        cluster, began = int(re.findall(r"submitted to cluster (\d+)", output)[0]), time.monotonic()
        is_running = True
        while is_running:
            time.sleep(1)
            is_running = bool(self._run("condor_q", str(cluster), "-af", "ClusterId").strip())
            decisions = self._decisions() if guarded else []
            yield Moment(scenario.outcome(self._pool, cluster), time.monotonic() - began, decisions)

    def report(self) -> str:
        """Of the guarded run, once its last attempts are counted."""
        for _ in range(SETTLING_SECONDS):
            if any(dag["settled"] for dag in self._status().get("dags", ())):
                break
            time.sleep(1)
        return self._run(*DAGWARDEN, "report", scenario.DAG, cwd=self._folder / "guarded")

    def _status(self) -> dict[str, Any]:
        return dict(json.loads(self._pool.run(*DAGWARDEN, "status", "--json").stdout or "{}"))

    def _decisions(self) -> list[tuple[str, str]]:
        status = self._status()
        self.url = status.get("url")
        return [
            (decision["pool"], f"{decision['state']}. {decision['reason']}")
            for dag in status.get("dags", ())
            for decision in dag["decisions"]
        ]

    def _run(self, *command: str, cwd: Path | None = None) -> str:
        done = self._pool.run(*command, cwd=cwd)
        if done.returncode:
            raise CondorError(f"The demo could not go on: {done.stderr.strip()}", "Run it again.")
        return done.stdout


def _add_a_typo(work: Path) -> None:
    """One more node, which fails wherever it runs."""
    replace_file(work / "typo.sh", "#!/bin/sh\nslepp 1\n", mode=0o755)
    (work / "typo.sub").write_text(f"executable = typo.sh\n{KEEP_STDERR}\nqueue\n")
    dag = work / scenario.DAG
    dag.write_text(f"JOB typo typo.sub\n{dag.read_text()}")


@contextmanager
def stage() -> Iterator[Stage]:
    """Leaves no process and no file, however it ends."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dagwarden-")))
            pool = LocalPool(folder / "pool", scenario.SLOTS, os.environ["PATH"], QUICK_DAGMAN)
            pool.env["DAGWARDEN_HOME"] = str(folder / "home")
            stack.callback(pool.run, *DAGWARDEN, "down")
            yield Stage(folder, stack.enter_context(pool))
        finally:
            # A second Ctrl-C must not cut the cleaning short.
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
