"""For `watch --all`: finds the user's work that nothing protects, and has `watch` attach to it.

That runs in a process of its own, because to read a large DAG would hold up every exclusion.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Collection, Sequence

from dagwarden.clock import Clock, Every
from dagwarden.condor import dagman, tools
from dagwarden.condor.schedd import Schedd
from dagwarden.job import expressions
from dagwarden.pipeline.discover.attach import ON_A_POOL
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration
from dagwarden.state.watch_order import WatchOrder

LOOK_SECONDS = 5.0
AGAIN_SECONDS = 60.0  # after a failure
MOST_WATCHED = 100  # at once; the others wait their turn
MOST_FOUND = 10_000
IS_DAGMAN = f"JobUniverse == {dagman.SCHEDULER}"
READ = ["Owner", "JobStatus", "JobUniverse", "InteractiveJob", "DAGManJobId", expressions.DAG]


def unprotected(schedd: Schedd, watched: Collection[int]) -> list[int]:
    """Clusters, by one query: the DAGs first, and then the oldest. A node's job is its DAG's."""
    conditions = [
        dagman.of_this_user(),
        dagman.IS_LIVE,
        f"({IS_DAGMAN} || {ON_A_POOL} && DAGManJobId is undefined && InteractiveJob =!= true)",
        f"{expressions.DAG} is undefined",
        f"!member(ClusterId, {expressions.list_of(watched)})",
    ]
    groups = schedd.groups(" && ".join(conditions), ["ClusterId", *READ], MOST_FOUND)
    found = {(ad["JobUniverse"] != dagman.SCHEDULER, ad["ClusterId"]) for ad in groups}
    return [cluster for _, cluster in sorted(found)]


def room(known: Sequence[Registration]) -> int:
    return max(MOST_WATCHED - sum(each.guard is None for each in known), 0)


class Newcomers:
    def __init__(self, home: Home, clock: Clock) -> None:
        self._home = home
        self._due, self._again_due = Every(clock, LOOK_SECONDS), Every(clock, AGAIN_SECONDS)
        self._watch: subprocess.Popen[bytes] | None = None
        self._given: list[int] = []  # to that process
        self._passed_over: set[int] = set()  # such as a guarded DAG's sub-DAGs
        self._failed: set[int] = set()

    def is_due(self, slowdown: float) -> bool:
        if self._watch and (status := self._watch.poll()) is not None:
            (self._failed if status else self._passed_over).update(self._given)
            self._watch = None
        return self._watch is None and self._due(slowdown)

    def look(self, order: WatchOrder, schedd: Schedd, known: Sequence[Registration]) -> None:
        """`known` is what the service follows on this schedd."""
        found = unprotected(schedd, [each.cluster or 0 for each in known])
        self._passed_over &= set(found)
        if self._again_due():
            self._failed.clear()
        left_out = self._passed_over | self._failed
        self._given = [each for each in found if each not in left_out][: room(known)]
        if self._given:
            clusters = [f"--found={cluster}" for cluster in self._given]
            self._watch = subprocess.Popen(
                [sys.executable, "-P", "-m", "dagwarden", "watch", *clusters],
                env=tools.applied(order.environment) | {"DAGWARDEN_HOME": str(self._home.root)},
                stdin=subprocess.DEVNULL,
            )
