"""`watch --all`: finds the user's work that nothing protects, and attaches to it.

The service does that in a process of its own, since to read a large DAG would hold up exclusions.
"""

from __future__ import annotations

import logging
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from dagwarden.clock import Every
from dagwarden.condor import dagman, tools
from dagwarden.condor.schedd import Schedd
from dagwarden.condor.tools import Ad
from dagwarden.config import Settings, Site
from dagwarden.errors import DagwardenError
from dagwarden.job import expressions
from dagwarden.job.any_tool import RUN
from dagwarden.pipeline.discover.attach import ON_A_POOL
from dagwarden.protect import gathering
from dagwarden.protect.telling import say
from dagwarden.protect.watcher import NothingToDo, Watcher, work_of
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan
from dagwarden.state.watch_order import WatchOrder
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.service_state import ServiceState, event

LOOK_SECONDS = 5.0
LOOK_SHARE = 0.05  # of the schedd's time, at most
AGAIN_SECONDS = 60.0  # after a failure
MOST_WATCHED = 100  # at once; the others wait their turn
MOST_FOUND = 10_000
IS_DAGMAN = f"JobUniverse == {dagman.SCHEDULER}"
READ = ["Owner", "JobStatus", "JobUniverse", "InteractiveJob", "DAGManJobId", expressions.DAG]
UNMARKED = f"{RUN} is undefined"
FLAGS = ("pool_attribute", "rule", "exclude", "max_refunds", "observe")
log = logging.getLogger(__name__)


def unprotected(schedd: Schedd, watched: Collection[int], only: str = UNMARKED) -> list[Ad]:
    """Clusters, by one query: the DAGs first, and then the oldest. A node's job is its DAG's."""
    conditions = [
        dagman.of_this_user(),
        dagman.IS_LIVE,
        only,
        f"({IS_DAGMAN} || {ON_A_POOL} && DAGManJobId is undefined && InteractiveJob =!= true)",
        f"{expressions.DAG} is undefined",
        f"!member(ClusterId, {expressions.list_of(watched)})",
    ]
    groups = schedd.groups(" && ".join(conditions), [*gathering.OF_A_JOB, RUN, *READ], MOST_FOUND)
    return sorted(groups, key=lambda ad: (ad["JobUniverse"] != dagman.SCHEDULER, ad["ClusterId"]))


class Newcomers:
    def __init__(self, home: Home) -> None:
        self._home, self._registry = home, Registry(home)
        self._passed_over: set[int] = set()  # such as a guarded DAG's sub-DAGs
        self._unlogged = gathering.Unlogged()
        self.failed: set[int] = set()

    def watch(
        self, watcher: Watcher, found: Sequence[Ad], ended: Sequence[Ad] = ()
    ) -> Iterator[Registration]:
        """Yields the new workflows, while there is room. One that fails stops no other."""
        running = [each for each in self._registry.running() if each.watched]
        room, programs = MOST_WATCHED - len(running), {each.program for each in running}
        for name, (queued, left) in _by_workflow(watcher, found, ended).items():
            cluster, is_lone = [*queued, *left][0]["ClusterId"], isinstance(name, str)
            if cluster in self.left_out or (room <= 0 and name not in programs):
                continue
            try:
                if (
                    new := gathering.gather(watcher, queued, left)
                    if is_lone
                    else watcher.watch(str(name), lambda _: None)
                ):
                    room -= 1
                    yield new
            except NothingToDo:
                self._passed_over.add(cluster)
            except (DagwardenError, OSError) as error:
                self.failed.add(cluster)
                self._tell_of_failure(cluster, f"Cannot watch cluster {cluster}. {error}")

    @property
    def left_out(self) -> set[int]:
        return self._passed_over | self.failed

    def _tell_of_failure(self, cluster: int, problem: str) -> None:
        say(problem)
        with suppress(RedisError):  # no one may be reading our output
            client = connect(ServicePlan.load(self._home).redis_url)
            ServiceState(client, self._home.id).announce(event("push_error", cluster, problem))

    def follow(self, order: WatchOrder, only: str) -> float:
        """One look. Returns how long the schedd took over it."""
        environment = tools.applied(order.environment)
        os.environ.clear()
        os.environ.update(environment)
        schedd = Schedd(order.environment, Settings().schedd_seconds, self._home.schedd_turn)
        here = {**order.environment, "PATH": ""}  # two logins' paths lead to one schedd
        known = (r for r in self._registry.running() if {**r.environment, "PATH": ""} == here)
        found = unprotected(schedd, [r.cluster or 0 for r in known if not r.is_a_tools], only)
        clusters = {ad["ClusterId"] for ad in found}
        self._passed_over &= clusters
        ended = self._unlogged.take(order.environment) if only == UNMARKED else []
        if (ended or clusters - self.left_out) and not (site := Site.find()).obstacle:
            for each in self.watch(Watcher(self._home, site, order.flags), found, ended):
                say(f"Watching {each.cluster}: {each.dag}")
        return schedd.seconds


def _by_workflow(
    watcher: Watcher, found: Sequence[Ad], ended: Sequence[Ad]
) -> dict[int | str, tuple[list[Ad], list[Ad]]]:
    """The queued and the ended ones, by their cluster or, if they are gathered, their program."""

    def is_gathered(ad: Ad) -> bool:
        is_lone = ad.get("TotalSubmitProcs") == 1 and ad.get("JobUniverse") != dagman.SCHEDULER
        with suppress(DagwardenError):  # it is told when the cluster is watched
            # To gather takes edits, which an observer may not make.
            return is_lone and "Cmd" in ad and not watcher.settings_for(work_of(ad)).observe
        return False

    workflows: dict[int | str, tuple[list[Ad], list[Ad]]] = defaultdict(lambda: ([], []))
    for ad in found:
        workflows[ad["Cmd"] if is_gathered(ad) else ad["ClusterId"]][0].append(ad)
    for ad in filter(is_gathered, ended):
        workflows[ad["Cmd"]][1].append(ad)
    return workflows


def run(plan: ServicePlan) -> None:
    """The service's part. It also attaches to the DAGs that are submitted under `dagwarden run`."""
    newcomers: dict[str, Newcomers] = {}
    registry, again = Registry(plan.home), Every(time, AGAIN_SECONDS)
    while True:
        orders = {
            f"{IS_DAGMAN} && {RUN} =?= {expressions.literal(each.key)}": _order_of(each)
            for each in registry.running()
            if each.command
        }
        if order := WatchOrder.file(plan.home).load_if_sound():
            orders[UNMARKED] = order
        newcomers = {only: newcomers.get(only) or Newcomers(plan.home) for only in orders}
        seconds, may_retry = 0.0, again()
        for only, order in orders.items():
            if may_retry:
                newcomers[only].failed.clear()
            try:
                seconds += newcomers[only].follow(order, only)
            except DagwardenError as error:
                log.warning("Trying again later: %s", error)
        time.sleep(max(LOOK_SECONDS, seconds / LOOK_SHARE))


def _order_of(run: Registration) -> WatchOrder:
    return WatchOrder({name: getattr(run.settings, name) for name in FLAGS}, run.environment)
