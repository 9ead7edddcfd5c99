"""A real DAG, with its real shims, while the service around it fails."""

import os
import random
import shutil
import signal
from contextlib import suppress

import pytest

from dagwarden.daemon import children
from dagwarden.demo import scenario
from dagwarden.demo.pool import sites
from dagwarden.state.home import Home
from dagwarden.state.service_plan import supervisor_pid
from tests.support import gated, reference
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until


def parts(ap):
    home = Home(ap.home, Home.locate().host)
    return children.recorded(home) | {"supervisor": supervisor_pid(home)}


def kill(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def wait_for_more_done(ap, cluster):
    done = scenario.outcome(ap.pool, cluster).done
    wait_until(lambda: scenario.outcome(ap.pool, cluster).done > done, every=0.5)


def test_kills_a_lost_redis_and_a_read_only_spool_change_no_result_and_no_count(start_pool):
    ap = start_pool(sites(3, 2), QUICK_DAGMAN)
    cluster = reference.submit(ap, nodes=50, seconds=3, retries=30, bad_pools=["pool1"])
    reference.wait_for_state(ap, cluster, "pool1", "excluded")
    (state,) = ap.home.glob("*/spool")
    victims = ["counter", "beat", "supervisor", "redis", "monitor", "pusher"]
    random.Random(5).shuffle(victims)

    state.chmod(0o500)
    for victim in victims:
        kill(wait_until(lambda victim=victim: parts(ap).get(victim)))
        wait_for_more_done(ap, cluster)
    state.chmod(0o700)
    redis = wait_until(lambda: parts(ap).get("redis"))
    shutil.rmtree(state.parent / "redis/appendonlydir")
    kill(redis)

    assert reference.finish(ap, cluster).done == 50
    assert reference.assert_counts_equal_history(ap, cluster)["exit_code"] == 0


def test_after_a_reboot_protection_resumes_with_dagman(start_pool):
    ap = start_pool(sites(3, 2), f"{QUICK_DAGMAN}\nJOB_DEFAULT_LEASE_DURATION = 20")
    cluster = reference.submit(ap, nodes=44, seconds=2, bad_pools=[])
    wait_for_more_done(ap, cluster)

    before = parts(ap)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in before.values():
            children.end_group(pid, number)
    ap.pool.stop()
    assert not ap.status()["service"]["running"]
    scenario.break_pools(ap.work, ["pool1"])
    ap.pool.start()

    assert reference.finish(ap, cluster).done == 44
    # The jobs that the reboot cut off are attempts too, which the history does not keep.
    dag = reference.settled(ap, cluster)
    assert reference.counts(dag, "successes") == scenario.outcome(ap.pool, cluster).successes
    assert reference.ever_excluded(dag) == {"pool1"}


@pytest.mark.soak
def test_a_prepared_copy_is_protected_once_someone_submits_it(start_pool):
    ap = start_pool(sites(3, 2), QUICK_DAGMAN)
    scenario.write(ap.work, nodes=32, seconds=3, retries=None, bad_pools=["pool1"])
    copy = ap.dagwarden("prepare", scenario.DAG).stdout.splitlines()[-1]
    assert not ap.queue("true", "ClusterId")
    ap.dagwarden("up")

    cluster = ap.submit_plain(copy)

    assert reference.finish(ap, cluster).done == 32
    assert reference.ever_excluded(reference.assert_counts_equal_history(ap, cluster)) == {"pool1"}


def test_sub_dags_share_decisions_and_a_restarted_dagman_counts_nothing_twice(start_pool):
    ap = start_pool(sites(3, 2), QUICK_DAGMAN)
    for part in ("first", "second"):
        scenario.write(ap.work / part, nodes=10, seconds=3, retries=None, bad_pools=["pool1"])
    ap.write("first/wait.sh", gated.WAIT, 0o755)
    ap.write("first/gate.sub", f"universe = local\n{gated.waits_for(ap, 'go')}\nqueue\n")
    with (ap.work / "first/work.dag").open("a") as dag:
        dag.write("JOB gate gate.sub\n")
    ap.configure("exclusion_seconds = 600\npool_fault_exit_codes = [1]")
    lines = [f"SUBDAG EXTERNAL {part} work.dag DIR {part}" for part in ("first", "second")]
    ap.write("root.dag", "\n".join([*lines, "PARENT first CHILD second\n"]))
    cluster = ap.submit("root.dag")
    reference.wait_for_state(ap, cluster, "pool1", "excluded")
    key = ap.dag_status(cluster)["key"]

    again = ap.dagwarden("submit", "root.dag", check=False)
    (first,) = ap.queue('DAGNodeName == "first"', "ClusterId")
    ap.run("condor_hold", first["ClusterId"])
    wait_until(lambda: ap.queue("JobStatus == 5", "ClusterId"))
    ap.run("condor_release", first["ClusterId"])
    ap.write("go", "")

    assert again.returncode == 1
    assert ap.wait_for_exit(cluster) == 0
    subdags = ap.history(f"DAGManJobId == {cluster}", "ClusterId")
    later, earlier = (scenario.outcome(ap.pool, each["ClusterId"]) for each in subdags)
    assert (earlier.done, later.done, later.wasted) == (11, 10, 0)
    dag = reference.settled(ap, cluster)
    assert dag["key"] == key
    assert reference.counts(dag, "failures") == earlier.failures
    assert dag["completions"] == 21
