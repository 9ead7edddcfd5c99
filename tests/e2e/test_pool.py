from dagwarden.demo.pool import sites


def test_one_startd_plays_many_pools_and_runs_a_dag(start_pool):
    ap = start_pool(sites(3, 2), "DAGMAN_USER_LOG_SCAN_INTERVAL = 1")
    ap.write("job.sub", "executable = /bin/true\nqueue\n")
    ap.write("one.dag", "JOB a job.sub\n")

    pools = ap.run("condor_status", "-af", "GLIDEIN_Site").stdout.split()

    assert sorted(pools) == ["pool0", "pool0", "pool1", "pool1", "pool2", "pool2"]
    assert ap.wait_for_exit(ap.submit_plain("one.dag")) == 0
