"""The pusher and placement, tick by tick on a real schedd, with a manual clock."""

import re
import shlex
import shutil
import time
from dataclasses import replace

import msgspec
import pytest

from dagwarden.condor.log.open_jobs import Job
from dagwarden.demo.pool import AS_ORDINARY_USER, POOL_ATTRIBUTE, sites
from dagwarden.job.expressions import CLAUSE, PROBE_FIRST
from dagwarden.model import OwnResult, Place, Restriction, State
from dagwarden.pipeline.beat import Beat
from dagwarden.pipeline.push import placing, sweep
from dagwarden.store import keys, readings, records
from dagwarden.store.desired import DesiredState
from tests.support import gated, rig
from tests.support.access_point import cluster_in
from tests.support.clock import ManualClock
from tests.support.waiting import wait_until


class Ticks:
    """A held job stands for DAGMan. No slot takes a job, so its jobs stay idle."""

    def __init__(self, ap, exhibit, **settings):
        self.ap, self.exhibit, self.clock = ap, exhibit, ManualClock()
        self.cluster = self.submit("universe = scheduler\nhold = true")
        for name in ("q", "qedit", "status", "history", "submit", "release", "vacate_job"):
            tool = f"condor_{name}"
            as_user = shlex.join([*AS_ORDINARY_USER, shutil.which(tool)])
            ap.write(f"bin/{tool}", f'#!/bin/sh\nexec {as_user} "$@"\n', 0o755)
        path = f"{ap.work}/bin:{ap.pool.env['PATH']}"
        environment = {"PATH": path, "CONDOR_CONFIG": ap.pool.env["CONDOR_CONFIG"]}
        self.key, _ = rig.register(exhibit.registry, ap.work, environment, self.cluster, **settings)
        self.pusher = Beat(exhibit.plan, self.clock)

    def submit(self, lines, count=1):
        job = self.ap.write("job.sub", f"executable = /bin/true\n{lines}\nqueue {count}\n")
        return cluster_in(self.ap.run("condor_submit", job).stdout)

    def queue_jobs(self, count, lines=""):
        ours = f'+DagwardenDag = "{self.key}"\nrequirements = {CLAUSE}'
        return self.submit(f"{ours}\n{lines}", count)

    def want(self, *restrictions, **more):
        desired = records.encode(DesiredState(restrictions, decided=self.clock.time(), **more))
        self.exhibit.client.set(keys.of_dag(self.key, keys.DESIRED), desired)

    def log_jobs(self, cluster, count, kind, **more):
        """What the log reader stores of them."""
        state = msgspec.json.encode(Job("node", kind, **more))
        states = {f"{cluster}.{proc}": state for proc in range(count)}
        self.exhibit.client.hset(keys.of_dag(self.key, "jobs"), mapping=states)
        self.exhibit.client.hset(keys.of_dag(self.key, "arrivals"), "0", count)

    def pause(self, pool):
        return Restriction(Place(pool), State.PAUSED, self.clock.time(), None, "")

    def tick_until(self, condition):
        return wait_until(lambda: self.tick(1) or condition(), every=0.3)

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


def test_a_dags_end_is_noticed_at_the_next_discovery_with_its_true_time(ticks):
    ticks.tick()
    ticks.ap.run("condor_rm", ticks.cluster)
    wait_until(lambda: not ticks.ap.queue("true", "ClusterId"))

    ticks.tick(1)
    assert ticks.exhibit.registry.get(ticks.key).ended is None
    ticks.tick(150)
    ended = ticks.exhibit.registry.get(ticks.key)
    (truth,) = ticks.ap.history("true", "EnteredCurrentStatus")
    assert ended.removed and ended.ended == max(truth["EnteredCurrentStatus"], ended.created)


def test_a_probe_stands_first_in_a_long_queue_for_a_limited_time(ticks):
    ticks.queue_jobs(2 * placing.SHORT_QUEUE)
    ticks.want(Restriction(Place("pool0"), State.PROBATION, ticks.clock.time(), None, "", 1))

    def first_until():
        ticks.tick(4)
        probes = ticks.ap.queue("DagwardenProbe isnt undefined", PROBE_FIRST)
        assert len(probes) <= 1
        return probes and probes[0].get(PROBE_FIRST)

    first = wait_until(first_until, every=0.3)
    ticks.clock.advance(placing.FIRST_SECONDS)

    wait_until(lambda: first_until() not in (first, [], None), seconds=30, every=0.3)


def test_a_kinds_own_result_is_told_to_its_jobs_while_it_lasts(ticks):
    for kind in ("fit", "plot"):
        ticks.log_jobs(ticks.queue_jobs(1, f'+Truth = "{kind}"'), 1, kind)

    def told():
        return [job["Truth"] for job in ticks.ap.queue('DagwardenOwnResults =?= ",3"', "Truth")]

    ticks.want(own_results=(OwnResult("fit", 3),))
    ticks.tick_until(lambda: told() == ["fit"])
    ticks.want()
    ticks.tick_until(lambda: not told())


def test_a_pause_keeps_jobs_off_a_pool_while_it_lasts_and_strands_none(start_pool, exhibit):
    ticks = Ticks(ap := start_pool(sites(3, 2), "CLAIM_WORKLIFE = 0"), exhibit)
    ap.write("wait.sh", gated.WAIT, 0o755)
    waits = f"{gated.waits_for(ap, 'never')}\njob_machine_attrs = {POOL_ATTRIBUTE}\nhold = true"
    picky = ticks.queue_jobs(1, f'{waits}\nrequirements = {CLAUSE} && {POOL_ATTRIBUTE} != "pool2"')
    ticks.queue_jobs(3, waits)

    def pools(constraint="true"):
        jobs = ap.queue(f"JobUniverse == 5 && JobStatus == 2 && {constraint}")
        return sorted(job[gated.WHERE] for job in jobs)

    ticks.want(exclusion := ticks.exclusion("pool0"), pauses=(ticks.pause("pool1"),))
    ticks.tick()
    assert len(ap.queue('regexp("pool1", unparse(DagwardenAvoid))')) == 4
    ap.run("condor_release", "-constraint", "JobUniverse == 5")
    ticks.tick_until(lambda: pools() == ["pool1", "pool2", "pool2"])
    assert pools(f"ClusterId == {picky}") == ["pool1"]

    ticks.want(exclusion)

    ticks.tick_until(lambda: pools() == ["pool1", "pool1", "pool2", "pool2"])


def test_an_observed_dags_jobs_are_not_paused(start_pool, exhibit):
    ticks = Ticks(start_pool(sites(1, 1), "START = false"), exhibit, observe=True)
    ticks.queue_jobs(1)
    ticks.want(pauses=(ticks.pause("pool0"),))

    ticks.tick(1)

    assert not ticks.jobs("DagwardenAvoid isnt undefined")


def test_jobs_get_their_kinds_when_needed_and_a_probe_is_of_the_probations_kind(ticks):
    for kind in ("merge", "fit", "plot"):
        ticks.log_jobs(ticks.queue_jobs(2, f'+Truth = "{kind}"'), 2, kind)
    ticks.want(ticks.exclusion("pool1"))
    ticks.tick()
    assert not ticks.jobs("DagwardenKind isnt undefined")

    probation = Restriction(Place("pool0"), State.PROBATION, ticks.clock.time(), None, "", 1)
    ticks.want(replace(probation, kinds=("fit",)))
    ticks.tick()

    assert len(ticks.ap.queue("DagwardenKind == Truth")) == 6
    ticks.log_jobs(ticks.queue_jobs(1, '+Truth = "late"'), 1, "late")
    probes = ticks.tick_until(lambda: ticks.ap.queue("DagwardenProbe isnt undefined"))
    assert [job["Truth"] for job in probes] == ["fit"]
    assert ticks.ap.queue('DagwardenKind == "late"')


def test_vacating_moves_only_the_jobs_that_ran_there_and_can_run_elsewhere(start_pool, exhibit):
    ticks = Ticks(ap := start_pool(sites(2, 5)), exhibit)
    ap.write("wait.sh", gated.WAIT, 0o755)
    on_pool0 = f'{POOL_ATTRIBUTE} == "pool0"'
    free, logged = f"({on_pool0} || MY.Moves =?= true)", f"job_machine_attrs = {POOL_ATTRIBUTE}"

    def start(kind, requirements, lines=logged, **known):
        waits = f"{gated.waits_for(ap, 'never')}\nrequirements = {CLAUSE} && {requirements}"
        cluster = ticks.queue_jobs(1, f"{waits}\n{lines}")
        ticks.log_jobs(cluster, 1, kind, **known)
        running = f"ClusterId == {cluster} && JobCurrentStartDate > 0"
        return wait_until(lambda: ap.queue(running), every=0.3)[0]

    hung = start("fit", free)
    watched = start("fit", free, "", pool="pool0", host="h", started=1.0)
    stay = [start("fit", on_pool0), start("plot", free), last := start("fit", f"!({on_pool0})")]
    since = last["JobCurrentStartDate"]
    wait_until(lambda: time.time() > since + 2)
    stay.append(start("fit", free))
    ap.run("condor_qedit", "-constraint", "true", "Moves", "true")

    ticks.want(replace(ticks.exclusion("pool0"), since=since, kinds=("fit",), vacate=True))

    ticks.tick_until(lambda: len(ap.queue("NumShadowStarts == 2")) == 2)
    ticks.tick(60)
    moved = ap.queue("NumShadowStarts > 1 || JobStatus == 1")
    assert {job["ClusterId"] for job in moved} == {hung["ClusterId"], watched["ClusterId"]}
    assert ap.queue(f"ClusterId == {hung['ClusterId']}")[0][gated.WHERE] == "pool1"
    assert len(ap.queue("JobStatus == 2 && NumShadowStarts == 1")) == len(stay)


def test_a_long_queue_is_edited_oldest_first_and_a_large_cluster_by_its_one_ad(ticks, monkeypatch):
    monkeypatch.setattr(sweep, "BATCH_BYTES", 15_000)
    singles = [ticks.queue_jobs(1) for _ in range(25)]
    ticks.want(ticks.exclusion("pool0"))

    ticks.tick_until(lambda: len(ticks.ap.queue("DagwardenAvoid > 0", "ClusterId")) == 25)

    log = ticks.ap.pool.folder / "spool/job_queue.log"
    batches = [
        re.findall(r"103 (\d+)\.0 DagwardenAvoid", t) for t in log.read_text().split("\n106")
    ]
    batches = [sorted(map(int, batch)) for batch in batches if batch]
    assert len(batches) > 1 and [job for batch in batches for job in batch] == singles

    ticks.ap.run("condor_rm", *singles)
    large = ticks.queue_jobs(200)
    ticks.want(ticks.exclusion("pool1"))
    ticks.tick_until(lambda: len(ticks.jobs_avoiding("pool1")) == 200)
    assert not re.findall(rf"103 {large}\.\d+ DagwardenAvoid", log.read_text())
