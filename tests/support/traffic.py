"""A DAG's event log, written faster than any pool here could run its jobs."""

from __future__ import annotations

import json
import random
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

FIRST_CLUSTER = 1_000_000
_ADDRESS = "<127.0.0.1:9618?addrs=127.0.0.1-9618>"
_USAGE = "".join(
    f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {span} {side} Usage\n"
    for span in ("Run", "Total")
    for side in ("Remote", "Local")
)


def event(kind: int, cluster: int, text: str, when: float | None = None, proc: int = 0) -> str:
    stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(when))
    return f"{kind:03} ({cluster:03}.{proc:03}.000) {stamp} {text}\n...\n"


def submitted(cluster: int, node: str, notes: str, when: float | None = None) -> str:
    ad = f'[ DAGNodeName = "{node}"; JobBatchName = "work.dag+1" ]'
    text = f"Job submitted from host: {_ADDRESS}\n    {ad}\n    {notes}"
    return event(0, cluster, text, when)


def started(cluster: int, pool: str, host: str, when: float | None = None) -> str:
    where = f'\tSlotName: slot1@{host}\n\tGLIDEIN_Site = "{pool}"\n\tMachine = "{host}"'
    return event(1, cluster, f"Job executing on host: {_ADDRESS}\n{where}", when)


def exited(cluster: int, code: int, when: float | None = None) -> str:
    text = f"Job terminated.\n\t(1) Normal termination (return value {code})\n{_USAGE}"
    return event(5, cluster, text.rstrip("\n"), when)


def evicted(cluster: int, when: float | None = None) -> str:
    return event(4, cluster, "Job was evicted.\n\t(0) CPU times", when)


def requeued(cluster: int, code: int, when: float | None = None) -> str:
    how = f"(1) Job terminated and was requeued\n\t(1) Normal termination (return value {code})"
    return event(4, cluster, f"Job was evicted.\n\t{how}", when)


def held(cluster: int, code: int, subcode: int, reason: str, when: float | None = None) -> str:
    return event(12, cluster, f"Job was held.\n\t{reason}\n\tCode {code} Subcode {subcode}", when)


def released(cluster: int, when: float | None = None) -> str:
    return event(13, cluster, "Job was released.\n\tvia condor_release (by user alice)", when)


def removed(cluster: int, when: float | None = None) -> str:
    return event(9, cluster, "Job was aborted.\n\tvia condor_rm (by user alice)", when)


def posted(cluster: int, code: int, when: float | None = None) -> str:
    text = f"POST Script terminated.\n\t(1) Normal termination (return value {code})"
    return event(16, cluster, text, when)


def completion(key: str, cluster: int, result: int = 0, job_result: int | None = None) -> str:
    job_result = result if job_result is None else job_result
    spooled = {"v": 1, "type": "completion", "dag": key, "id": f"{cluster}.0", "time": time.time()}
    job = {"node": f"node{cluster}", "cluster": cluster, "proc": 0, "retry": 0}
    return json.dumps(spooled | job | {"job_result": job_result, "result": result})


class Traffic:
    """Tries of one DAG's nodes. `truth` counts them by pool and outcome."""

    def __init__(
        self, key: str, log: Path, pools: int = 10, failing: float = 0.05, seed: int = 0
    ) -> None:
        self.key, self.log = key, log
        self.truth: Counter[tuple[str, str]] = Counter()
        self.epoch = 0
        self._pools = [f"pool{n}" for n in range(pools)]
        self._failing = failing
        self._random = random.Random(seed)
        self._cluster = FIRST_CLUSTER

    def text(self, tries: int, pools: Sequence[str] = (), code: int | None = None) -> str:
        return "".join(self._try(pools or self._pools, code) for _ in range(tries))

    def write(self, tries: int, pools: Sequence[str] = (), code: int | None = None) -> range:
        """Returns their clusters."""
        first = self._cluster + 1
        self.append(self.text(tries, pools, code))
        return range(first, self._cluster + 1)

    def append(self, text: str) -> None:
        with self.log.open("a") as file:
            file.write(text)

    def _try(self, pools: Sequence[str], code: int | None) -> str:
        self._cluster = cluster = self._cluster + 1
        pool = self._random.choice(pools)
        code = int(self._random.random() < self._failing) if code is None else code
        self.truth[pool, "failure" if code else "success"] += 1
        return (
            submitted(cluster, f"node{cluster}", f"dagwarden {self.key} {self.epoch} work")
            + started(cluster, pool, f"host{self._random.randrange(20)}.{pool}")
            + exited(cluster, code)
            + posted(cluster, code)
        )
