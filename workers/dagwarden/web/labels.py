"""Which DAGs and pools get series of their own, so that Prometheus's load has a bound."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from dagwarden.state.registration import Phase, Registration
from dagwarden.status.pool import PoolStatus
from dagwarden.status.workflow import WorkflowStatus

MOST_DAGS = 100
MOST_POOLS_A_DAG = 250
MOST_POOLS = 2000  # over all DAGs
LINGER_SECONDS = 900  # so that a DAG's last counts are scraped
OTHER = "(other)"


def current(dags: Sequence[Registration], now: float) -> list[Registration]:
    """The running DAGs, oldest first, and then those that have just ended, latest first."""
    running = [each for each in dags if each.phase is Phase.RUNNING]
    ended = [each for each in dags if each.cluster and now - (each.ended or 0) < LINGER_SECONDS]
    return running + sorted(ended, key=lambda each: -(each.ended or 0))


def dag_labels(dags: Sequence[WorkflowStatus]) -> dict[str, WorkflowStatus]:
    """Cluster ids. One user's DAGs can share one, when they run on different schedds."""
    uses = Counter(dag.run.cluster for dag in dags)
    return {
        f"{dag.run.cluster}" + f"-{dag.run.key[:8]}" * (uses[dag.run.cluster] > 1): dag
        for dag in dags
    }


class PoolLabels:
    """A pool keeps its first label. Leaving OTHER would make that counter fall, like a reset."""

    def __init__(self) -> None:
        self._named: dict[str, set[str]] = {}
        self._full: set[str] = set()

    def update(self, dags: Sequence[WorkflowStatus]) -> None:
        self._named = {dag.run.key: self._named.get(dag.run.key, set()) for dag in dags}
        self._full &= self._named.keys()
        for dag in dags:
            if dag.run.key not in self._full:
                self._admit(dag)

    def of(self, dag: WorkflowStatus, pool: PoolStatus) -> str:
        return pool.name if pool is dag.unknown or pool.name in self._named[dag.run.key] else OTHER

    def _admit(self, dag: WorkflowStatus) -> None:
        named = self._named[dag.run.key]
        room = min(MOST_POOLS_A_DAG - len(named), MOST_POOLS - sum(map(len, self._named.values())))
        new = [pool for pool in dag.pools if pool.name not in named]
        new.sort(key=lambda pool: (-pool.failures, -pool.successes))
        named.update(pool.name for pool in new[:room])
        if len(new) > room:
            self._full.add(dag.run.key)
