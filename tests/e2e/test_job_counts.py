"""The jobs that `status` counts from the log are those in a real schedd's queue."""

from dagwarden.demo.pool import sites
from tests.support import gated
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until


def test_held_and_running_jobs_are_counted_through_a_restart(start_pool):
    ap = start_pool(sites(2, 1), QUICK_DAGMAN)
    nodes = {
        "hangs": f"{gated.waits_for(ap, 'never')}\n{gated.on('pool0')}",
        "waits": gated.on("nowhere"),
        "early": f"hold = true\n{gated.on('nowhere')}",
    }
    cluster = ap.submit(gated.write(ap, nodes))
    gated.open_gate(ap)

    def wait_for(running, idle, holds):
        def shown():
            dag = ap.dag_status(cluster)
            held = {hold["code"]: hold["jobs"] for hold in dag["holds"]}
            pools = {pool["name"]: pool["running"] for pool in dag["pools"]}
            return pools.get("pool0"), dag["jobs"]["idle"], held

        wait_until(lambda: shown() == (running, idle, holds), every=0.5)

    wait_for(1, 1, {15: 1})
    ap.run("condor_hold", "-constraint", 'DAGNodeName == "hangs"')
    wait_for(0, 1, {1: 1, 15: 1})
    text = ap.dagwarden("status").stdout
    assert "Jobs: 1 idle, 2 held" in text
    assert "queued" not in text

    ap.dagwarden("down")
    ap.run("condor_release", "-constraint", 'DAGNodeName == "early"')
    ap.dagwarden("up")
    wait_for(0, 2, {1: 1})
    ap.run("condor_rm", "-constraint", 'DAGNodeName == "hangs"')
    wait_for(0, 2, {})
