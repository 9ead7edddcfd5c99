"""The pusher and placement, tick by tick on a real schedd, with a manual clock."""

import shlex
import shutil

import pytest

from dagwarden.condor.expressions import PROBE_FIRST
from dagwarden.demo.pool import AS_ORDINARY_USER, sites
from dagwarden.model import Place, Restriction, State
from dagwarden.pipeline.push import placement
from dagwarden.pipeline.push.pusher import Pusher
from dagwarden.store import keys, readings, records
from dagwarden.store.desired import DesiredState
from tests.support import rig
from tests.support.access_point import cluster_in
from tests.support.clock import ManualClock
from tests.support.waiting import wait_until


class Ticks:
    """A held job stands for DAGMan. No slot takes a job, so its jobs stay idle."""

    def __init__(self, ap, exhibit):
        self.ap, self.exhibit, self.clock = ap, exhibit, ManualClock()
        self.cluster = self.submit("universe = scheduler\nhold = true")
        for tool in ("condor_q", "condor_qedit", "condor_status", "condor_history"):
            as_user = shlex.join([*AS_ORDINARY_USER, shutil.which(tool)])
            ap.write(f"bin/{tool}", f'#!/bin/sh\nexec {as_user} "$@"\n', 0o755)
        path = f"{ap.work}/bin:{ap.pool.env['PATH']}"
        environment = {"PATH": path, "CONDOR_CONFIG": ap.pool.env["CONDOR_CONFIG"]}
        self.key, _ = rig.register(exhibit.registry, ap.work, environment, self.cluster)
        self.pusher = Pusher(exhibit.plan, self.clock)

    def submit(self, lines, count=1):
        job = self.ap.write("job.sub", f"executable = /bin/true\n{lines}\nqueue {count}\n")
        return cluster_in(self.ap.run("condor_submit", job).stdout)

    def queue_jobs(self, count):
        self.submit(f'+DagwardenDag = "{self.key}"', count)

    def want(self, *restrictions):
        desired = records.encode(DesiredState(restrictions, decided=self.clock.time()))
        self.exhibit.client.set(keys.of_dag(self.key, keys.DESIRED), desired)

    def exclusion(self, pool):
        return Restriction(Place(pool), State.EXCLUDED, self.clock.time(), None, "", manual=True)

    def tick(self, seconds=0.0):
        self.clock.advance(seconds)
        self.pusher.tick()

    def jobs(self, constraint):
        found = self.ap.queue(f"JobUniverse == 5 && {constraint}", "ProcId")
        return {job["ProcId"] for job in found}

    def jobs_avoiding(self, pool):
        return self.jobs(f'regexp("{pool}", unparse(DagwardenAvoid))')

    def metric(self, name):
        return readings.read_service(self.exhibit.client, self.exhibit.home.id).metrics.get(name, 0)


@pytest.fixture
def ticks(start_pool, exhibit):
    return Ticks(start_pool(sites(2, 1), "START = false"), exhibit)


def test_an_exclusion_goes_out_at_once_and_then_costs_no_more_calls(ticks):
    ticks.queue_jobs(3)
    ticks.tick()
    ticks.want(ticks.exclusion("pool0"))

    ticks.tick()

    assert ticks.jobs_avoiding("pool0") == {0, 1, 2}
    ticks.tick(1)
    calls = ticks.metric("schedd_calls")
    for _ in range(100):
        ticks.tick()
    ticks.tick(1)
    assert ticks.metric("schedd_calls") == calls > 0


def test_a_schedd_that_fails_is_left_alone_for_ever_longer(ticks):
    ticks.queue_jobs(1)
    ticks.tick()
    config = ticks.ap.pool.folder / "condor_config"
    healthy = config.read_text()
    config.write_text(f"{healthy}SEC_CLIENT_AUTHENTICATION_METHODS = PASSWORD\n")
    ticks.want(ticks.exclusion("pool0"))
    errors = []

    for seconds in (0, 0.5, 0.6, 1.5, 0.6):
        ticks.tick(seconds)
        errors.append(ticks.metric("push_errors"))

    assert errors == [1, 1, 2, 2, 3]
    config.write_text(healthy)
    ticks.tick(4.1)
    assert ticks.jobs_avoiding("pool0") == {0}


def test_a_dags_end_is_noticed_at_the_next_discovery(ticks):
    ticks.tick()
    ticks.ap.run("condor_rm", ticks.cluster)
    wait_until(lambda: not ticks.ap.queue("true", "ClusterId"))

    ticks.tick(1)
    assert ticks.exhibit.registry.get(ticks.key).ended is None
    ticks.tick(150)
    assert ticks.exhibit.registry.get(ticks.key).ended == ticks.clock.time()


def test_a_probe_stands_first_in_a_long_queue_for_a_limited_time(ticks):
    ticks.queue_jobs(2 * placement.SHORT_QUEUE)
    ticks.want(Restriction(Place("pool0"), State.PROBATION, ticks.clock.time(), None, "", 1))

    def first_until():
        ticks.tick(4)
        probes = ticks.ap.queue("DagwardenProbe isnt undefined", PROBE_FIRST)
        assert len(probes) <= 1
        return probes and probes[0].get(PROBE_FIRST)

    first = wait_until(first_until, every=0.3)
    ticks.clock.advance(placement.FIRST_SECONDS)

    wait_until(lambda: first_until() not in (first, [], None), seconds=30, every=0.3)
