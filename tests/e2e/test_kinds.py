"""A pool that is bad for one kind of job only."""

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import gated, reference
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

FIRST = {"plot": 12, "fit": 40}  # were the queue to run dry, the pool would only be on probation
LATE = 8  # of each kind


def write(ap):
    """First `plot`, then `fit`, which pool1 fails, and after a gate some more of both."""
    ap.write("wait.sh", gated.WAIT, 0o755)
    ap.write("gate.sub", f"universe = local\n{gated.waits_for(ap, 'open')}\nqueue\n")
    lines = ["JOB gate gate.sub"]
    for kind, holes in (("plot", []), ("fit", ["pool1"])):
        likes = f'rank = {POOL_ATTRIBUTE} == "pool1"\nexecutable = {kind}.sh'
        scenario.write(ap.work / kind, nodes=0, seconds=2, bad_pools=holes, submit_lines=likes)
        ap.write(f"{kind}/{kind}.sh", scenario.JOB, 0o755)
        lines += [f"JOB {kind}{n} job.sub DIR {kind}" for n in range(FIRST[kind])]
        lines += [f"JOB late_{kind}{n} job.sub DIR {kind}" for n in range(LATE)]
        lines += [f"PARENT gate CHILD late_{kind}{n}" for n in range(LATE)]
    return ap.write("x.dag", "\n".join(lines) + "\n").name


def test_a_pool_that_fails_one_kind_is_excluded_for_that_kind_alone(start_pool, record_property):
    ap = start_pool(sites(4, 2), QUICK_DAGMAN)
    ap.configure("exclusion_seconds = 600")
    cluster = ap.submit(write(ap))
    wait_until(lambda: scenario.outcome(ap.pool, cluster).done == sum(FIRST.values()), every=1)
    wasted = scenario.outcome(ap.pool, cluster).wasted
    assert reference.ever_excluded(ap.dag_status(cluster)) == {"pool1"}

    ap.write("open", "")

    assert ap.wait_for_exit(cluster) == 0
    record_property("wasted", wasted)
    assert scenario.outcome(ap.pool, cluster).wasted == wasted
    late = [node for node, pool in gated.pools_used(ap, cluster).items() if pool == "pool1"]
    assert {node.rstrip("0123456789") for node in late} == {"plot", "late_plot"}
    assert not ap.history("DagwardenSpared =?= 2", "ClusterId")


@pytest.mark.soak
def test_plain_that_kind_loses_its_nodes_there(start_pool, record_property):
    ap = start_pool(sites(4, 2), QUICK_DAGMAN)
    ap.write("open", "")

    run = reference.finish(ap, ap.submit_plain(write(ap)))

    record_property("lost", run.wasted)
    assert run.wasted > 4
