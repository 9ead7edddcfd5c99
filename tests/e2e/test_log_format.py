"""What this version's daemons really log."""

import os
from pathlib import Path

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import reference, sample_log
from tests.support.reference import QUICK_DAGMAN


def test_each_node_has_its_name_kind_and_pool(start_pool, version):
    ap = start_pool(sample_log.SLOTS, f"{QUICK_DAGMAN}\n{sample_log.CONFIG}")
    ap.configure("max_refunds = 0")

    cluster = ap.submit(sample_log.write(ap, version))

    ap.wait_for_exit(cluster)
    log = ap.work / "sample.dag.nodes.log"
    if folder := os.environ.get("SAVE_LOG_IN"):
        text = log.read_text().replace(str(ap.pool.folder), "/condor")
        Path(folder, ".".join(map(str, version)) + ".log").write_text(text)
    sample_log.assert_is_read_rightly(log, version)
    dag = reference.settled(ap, cluster)
    assert not any(dag["unknown"].values())  # neither the local job nor the sub-DAG's DAGMan
    assert dag["missing_from_log"] == []
    assert "No pool is known" not in ap.dagwarden("status", cluster).stdout


def test_a_retry_avoids_the_hole_that_its_rank_favours(start_pool):
    ap = start_pool(sites(2, 1), QUICK_DAGMAN)
    rank = f'rank = {POOL_ATTRIBUTE} == "pool1"'

    cluster = reference.submit(ap, nodes=1, seconds=0, bad_pools=["pool1"], submit_lines=rank)

    assert ap.wait_for_exit(cluster) == 0
    assert scenario.outcome(ap.pool, cluster).failures == {"pool1": 1}
