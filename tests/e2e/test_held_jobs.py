"""A hole whose jobs are held, with no periodic_release to free them."""

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import sites
from tests.support import reference
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

NODES = 30
LEAVES_NO_OUTPUT = """\
#!/bin/sh
if grep -qFxf "$1" "$_CONDOR_MACHINE_AD"; then exit 1; fi
sleep "$2"; touch out
"""
LOSES_OUTPUT = "should_transfer_files = yes\ntransfer_output_files = out"
HELD_IN_A_RUN = "JobStatus == 5 && NumShadowStarts > 0"


def start(start_pool, version, how):
    """One more node is held by the user."""
    ap = start_pool(sites(4, 2), QUICK_DAGMAN)
    # Before 24, a failed transfer also wedges the slot for over a minute.
    holds = LOSES_OUTPUT if version >= (24,) else "on_exit_hold = ExitCode != 0"
    shape = {"nodes": NODES, "retries": None, "seconds": 2, "bad_pools": ["pool1"]}
    scenario.write(ap.work, submit_lines=holds, **shape)
    ap.write("job.sh", LEAVES_NO_OUTPUT, 0o755)
    ap.write("mine.sub", "executable = /bin/true\nhold = true\nqueue\n")
    ap.write(scenario.DAG, "JOB mine mine.sub\n" + (ap.work / scenario.DAG).read_text())
    cluster = (ap.submit if how == "submit" else ap.submit_plain)(scenario.DAG)
    (mine,) = wait_until(lambda: ap.queue('DAGNodeName == "mine"', "ClusterId"))
    ap.run("condor_hold", mine["ClusterId"], check=False)
    return ap, cluster


@pytest.mark.parametrize("how", ["submit", pytest.param("watch", marks=pytest.mark.soak)])
def test_the_holes_jobs_are_released_and_the_users_hold_stays(
    start_pool, version, how, record_property
):
    ap, cluster = start(start_pool, version, how)
    if how == "watch":
        wait_until(lambda: ap.queue(HELD_IN_A_RUN, "ClusterId"), every=0.5)
        ap.dagwarden("watch", cluster)

    wait_until(lambda: scenario.outcome(ap.pool, cluster).done == NODES, every=1)

    (left,) = ap.queue("JobUniverse == 5")
    assert (left["DAGNodeName"], left["JobStatus"]) == ("mine", 5)
    ap.run("condor_release", left["ClusterId"])
    assert ap.wait_for_exit(cluster) == 0
    dag = reference.settled(ap, cluster)
    held = (ap.work / f"{scenario.DAG}.nodes.log").read_text().count("Job was released") - 1
    record_property("released", held)
    assert reference.counts(dag, "refunds") == reference.counts(dag, "failures") == {"pool1": held}


@pytest.mark.soak
def test_plain_the_holes_jobs_stay_held(start_pool, version, record_property):
    ap, cluster = start(start_pool, version, "plain")

    def stuck():
        held = len(ap.queue(HELD_IN_A_RUN))
        return scenario.outcome(ap.pool, cluster).done + held == NODES and held

    record_property("held", wait_until(stuck, every=1))
    assert ap.queue(f"ClusterId == {cluster}", "ClusterId")


@pytest.mark.soak
def test_periodic_remove_costs_no_node_that_the_hole_has_held(start_pool):
    ap = start_pool(sites(4, 2), QUICK_DAGMAN)
    removes = "on_exit_hold = ExitCode != 0\nperiodic_remove = JobStatus == 5"
    shape = {"nodes": NODES, "retries": None, "seconds": 6, "bad_pools": ["pool1"]}

    run = reference.finish(ap, reference.submit(ap, submit_lines=removes, **shape))

    assert run.done == NODES
