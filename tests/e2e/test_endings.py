"""How work has ended, and when, as `status` tells it."""

from dagwarden.demo.pool import sites
from tests.support import reference
from tests.support.one_node import Dag
from tests.support.plain_jobs import Cluster
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until


def test_status_tells_held_and_removed_work_and_the_true_end_of_what_it_missed(start_pool):
    ap = start_pool(sites(1, 2), QUICK_DAGMAN)
    removed, missed = (Dag(ap, name, "0", "hold = true").submit() for name in ("removed", "missed"))
    jobs = Cluster(ap, "jobs", "0", "requirements = false\nmax_materialize = 2", "queue 5").submit()
    wait_until(lambda: ap.dag_status(removed.cluster)["nodes"].get("queued"), every=1)
    wait_until(lambda: len(ap.queue("JobUniverse == 5", "ClusterId", "ProcId")) == 4, every=1)

    ap.run("condor_hold", removed.cluster, jobs.id)
    for cluster in (removed.cluster, jobs.id):
        wait_until(lambda cluster=cluster: ap.dag_status(cluster)["state"] == "held", every=1)
    ap.dagwarden("down")
    ap.run("condor_rm", removed.cluster, jobs.id)
    ap.run("condor_release", "-constraint", f"DAGManJobId == {missed.cluster}")
    assert ap.wait_for_exit(missed.cluster) == 0
    ap.dagwarden("up")

    (truth,) = ap.history(f"ClusterId == {missed.cluster}", "EnteredCurrentStatus")
    status = reference.settled(ap, missed.cluster)
    assert (status["state"], status["ended"]) == ("succeeded", truth["EnteredCurrentStatus"])
    for status in (reference.settled(ap, removed.cluster), jobs.settled()):
        assert (status["phase"], status["state"], status["nodes"]["queued"]) == (
            "ended",
            "removed",
            0,
        )
    said = ap.dagwarden("status").stdout
    assert said.count("removed after") == 2 and "queued" not in said
