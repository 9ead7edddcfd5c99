"""The service leaves between real runs, each run brings it back, and none is decided for late."""

from dagwarden.demo.pool import sites
from tests.support.access_point import cluster_in
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until


def test_a_prepared_copy_and_a_submit_each_bring_back_the_service(start_pool):
    ap = start_pool(sites(1, 2), QUICK_DAGMAN)
    ap.configure("idle_seconds = 1")
    ap.write(
        "job.sub", "executable = /bin/sleep\narguments = 4\ntransfer_executable = false\nqueue\n"
    )
    ap.write("work.dag", "JOB a job.sub\n")
    ap.dagwarden("up")
    copy = ap.dagwarden("prepare", "work.dag").stdout.strip()

    def wait_until_away():
        wait_until(lambda: ap.status()["service"]["away"], every=0.5)

    for submit in (
        lambda: ap.submit_plain(copy),
        lambda: cluster_in(ap.dagwarden("submit-jobs", "job.sub").stdout),
    ):
        wait_until_away()
        cluster = submit()
        wait_until(lambda cluster=cluster: ap.dag_status(cluster), every=0.5)
        wait_until_away()

        run = ap.dag_status(cluster)
        assert (run["state"], run["settled"]) == ("succeeded", True)
        assert [pool["successes"] for pool in run["pools"]] == [1]
    assert len(list(ap.work.glob("*.dagwarden-report-*.txt"))) == 2
