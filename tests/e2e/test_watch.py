"""`watch CLUSTER` and `watch --all` on a real pool, with the plain run beside each."""

import os
import pwd
import shutil
import signal
import sys
from types import SimpleNamespace

import pytest

from dagwarden.daemon import children
from dagwarden.demo.pool import sites
from dagwarden.files import locked
from dagwarden.protect import watch_all
from dagwarden.state.home import Home
from tests.e2e.test_schedd import schedd_of
from tests.support import reference
from tests.support.access_point import DAGWARDEN
from tests.support.one_node import BEGINS_ON_THE_HOLE, CERTAIN, Dag
from tests.support.plain_jobs import Cluster
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

VICTIM = f"{BEGINS_ON_THE_HOLE} && MY.Go =?= true"

SUBMIT_MANY = """\
import os, sys, htcondor2
spare = [None] * 10**6  # each submit drops references to None, until Python 3.11 aborts
schedd, job = htcondor2.Schedd(), {"executable": "/bin/true", "log": "$(Cluster).$(Process).log"}
for _ in range(int(sys.argv[1])):
    schedd.submit(htcondor2.Submit(job), int(sys.argv[2]))
os._exit(0)
"""


def victim(ap, name, lines=""):
    return Cluster(ap, name, "0", f"{VICTIM}\n{lines}", holes=["pool0"])


def start(ap, jobs):
    wait_until(lambda: len(ap.queue("JobUniverse == 5", "ClusterId", "ProcId")) == jobs, every=1)
    ap.run("condor_qedit", "-constraint", "JobUniverse == 5", "Go", "true")
    ap.run("condor_release", "-all")


def wait_until_attached(ap, jobs):
    wait_until(lambda: ap.queue(f"{jobs} && DagwardenDag isnt undefined", "ProcId"), every=1)


def test_watch_refunds_the_jobs_of_a_cluster_whatever_log_it_has(start_pool):
    ap = start_pool(sites(2, 2), "CLAIM_WORKLIFE = 0")
    ap.configure(CERTAIN)
    running = Cluster(
        ap, "running", "gate", 'requirements = GLIDEIN_Site == "pool1"'
    ).submit_plain()
    logs = {
        "plain": f"log = {ap.work}/shared.log",
        "shared": f"log = {ap.work}/shared.log",
        "none": "hold = true",
        "late": "log = $(Process).log\nmax_materialize = 1",
    }
    plain, *watched = (victim(ap, name, lines).submit_plain() for name, lines in logs.items())
    wait_until(lambda: running.runs() and ap.queue(watched[-1].jobs, "ProcId"))

    said = [ap.dagwarden("watch", each.id).stderr for each in (*watched, running)]
    wait_until(
        lambda: {each["state"] for each in ap.status()["dags"]} == {"held", "running"}, every=1
    )
    again = ap.dagwarden("watch", running.id, check=False)
    start(ap, 5)
    running.let_go()

    assert ["share no text log" in each for each in said] == [False, True, True, True]
    assert again.returncode == 1 and "protected already" in again.stderr
    assert plain.exit_codes() == [9]
    for each in watched:
        assert each.exit_codes() == [0]
        assert each.runs() == [["0", "hole"], ["0", "pool1"]]
        status = each.settled()
        assert (status["state"], status["plain"], status["watched"]) == ("succeeded", True, True)
        assert (
            reference.counts(status, "failures")
            == reference.counts(status, "refunds")
            == {"pool0": 1}
        )
    assert running.exit_codes() == [0]
    assert running.settled()["state"] == "ended"  # no log told how


def test_watch_all_attaches_once_to_the_users_present_and_later_work(start_pool, monkeypatch):
    ap = start_pool(sites(2, 2), f"{QUICK_DAGMAN}\nCLAIM_WORKLIFE = 0")
    ap.configure(CERTAIN)

    def seen_by(user):
        with monkeypatch.context() as patch:
            patch.setattr(pwd, "getpwuid", lambda _: SimpleNamespace(pw_name=user))
            return [ad["ClusterId"] for ad in watch_all.unprotected(schedd_of(ap), ())]

    present = victim(ap, "present").submit_plain()
    guarded = Dag(ap, "guarded", "0", "hold = true").submit()

    assert seen_by(ap.queue(present.jobs, "Owner")[0]["Owner"]) == [guarded.cluster, present.id]
    assert seen_by("another") == []

    said = ap.dagwarden("watch", "--all")
    ap.dagwarden("down")
    ap.dagwarden("up")
    later = victim(ap, "later").submit_plain()
    dag = Dag(ap, "dag", "0", VICTIM, holes=["pool0"]).submit_plain()
    for jobs in (later.jobs, f"DAGManJobId == {dag.cluster}"):
        wait_until_attached(ap, jobs)
    assert ap.status()["watching_all"]
    ap.dagwarden("watch", "--off")
    plain = victim(ap, "plain").submit_plain()
    start(ap, 5)

    assert said.stdout == f"Watching cluster {present.id}: {present.folder}/job.sh\n"
    assert "cannot protect the first jobs" in said.stderr
    assert present.exit_codes() == later.exit_codes() == [0]
    assert dag.ending()[0] == 0 and len(dag.wasted()) == 1
    assert plain.exit_codes() == [9]
    status = ap.status()
    assert not status["watching_all"]
    followed = sorted(each["id"] for each in status["dags"])
    assert followed == [present.id, guarded.cluster, later.id, dag.cluster]


@pytest.mark.soak
def test_watch_all_counts_a_job_that_it_missed_and_keeps_the_next_off_its_hole(start_pool):
    ap = start_pool(sites(3, 2), "CLAIM_WORKLIFE = 0")
    ap.configure(CERTAIN)
    ap.dagwarden("watch", "--all")
    loop = Cluster(
        ap, "loop", "0", 'rank = GLIDEIN_Site == "pool0"\nlog = $(Cluster).log', holes=["pool0"]
    )
    home = Home(ap.home, Home.locate().host)
    watcher = wait_until(lambda: children.recorded(home).get("watcher"))
    Cluster(ap, "other", "0", "hold = true").submit_plain()
    wait_until_attached(ap, "true")  # so the watcher has begun to look
    with locked(home.schedd_turn):  # it must not be stopped in its turn
        os.kill(watcher, signal.SIGSTOP)
    first = loop.submit_plain().id
    assert loop.exit_codes() == [9]
    os.kill(watcher, signal.SIGCONT)
    reference.wait_for_state(ap, first, "pool0", "excluded")

    later = [loop.submit_plain("hold=true").id for _ in range(30)]
    wait_until(
        lambda: len(ap.queue('regexp("pool0", unparse(DagwardenAvoid))', "ClusterId")) == 30,
        every=1,
    )
    ap.run("condor_release", "-all")

    status = reference.settled(ap, first)
    assert (status["nodes"]["done"], status["nodes"]["failed"]) == (30, 1)
    assert [where for _, where in loop.runs()].count("hole") == 1
    assert sorted(each["id"] for each in ap.status()["dags"]) == [first - 1, first]
    assert f"Cluster {first}" in ap.dagwarden("status", later[-1]).stdout


@pytest.mark.soak
def test_10000_lone_clusters_take_one_registration_and_no_more_calls_than_one_cluster(
    start_pool, record_property
):
    calls = {}
    for clusters, jobs in ((1, 10_000), (10_000, 1)):
        ap = start_pool(sites(1, 1), "DAEMON_LIST = MASTER COLLECTOR SCHEDD STARTD")
        ap.run(sys.executable, "-c", SUBMIT_MANY, clusters, jobs)
        for tool in ("condor_q", "condor_qedit"):
            counted = f'echo >> {ap.work}/calls.$PPID; exec {shutil.which(tool)} "$@"'
            ap.write(f"bin/{tool}", f"#!/bin/sh\n{counted}\n", 0o755)
        path = {"PATH": f"{ap.work}/bin:{os.environ['PATH']}"}

        pid = ap.run("sh", "-c", f"echo $$; exec {DAGWARDEN} watch --all", env=path).stdout.split()[
            0
        ]

        calls[clusters] = len((ap.work / f"calls.{pid}").read_text())
        assert len(ap.status()["dags"]) == 1 and not ap.queue("DagwardenDag is undefined", "ProcId")
    record_property("calls", calls)
    assert calls[10_000] <= calls[1]


@pytest.mark.soak
def test_watch_all_takes_the_sub_dags_of_a_plain_dag_and_not_those_of_a_guarded_one(start_pool):
    ap = start_pool(sites(2, 2), f"{QUICK_DAGMAN}\nCLAIM_WORKLIFE = 0")
    ap.configure(CERTAIN)
    inner = {name: Dag(ap, name, "0", VICTIM, holes=["pool0"]) for name in ("guarded", "watched")}
    for name in inner:
        ap.write(f"{name}/outer.dag", "SUBDAG EXTERNAL inner x.dag\n")
    guarded = ap.submit("outer.dag", cwd=inner["guarded"].folder)
    wait_until_attached(ap, "JobUniverse == 5")

    ap.dagwarden("watch", "--all")
    watched = ap.submit_plain("outer.dag", cwd=inner["watched"].folder)
    wait_until_attached(ap, f"JobUniverse == 5 && ClusterId > {watched}")
    ap.run("condor_qedit", "-constraint", "JobUniverse == 5", "Go", "true")

    assert ap.wait_for_exit(guarded) == ap.wait_for_exit(watched) == 0
    assert [len(each.wasted()) for each in inner.values()] == [1, 1]
    assert sorted(each["id"] for each in ap.status()["dags"]) == [guarded, watched, watched + 1]
