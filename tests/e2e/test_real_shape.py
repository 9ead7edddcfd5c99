"""A real pool's shape: partitionable slots, file transfer, and a default schedd and DAGMan."""

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import LocalPool, sites
from tests.support import reference
from tests.support.access_point import AccessPoint

NODES = 24
JOB = """\
#!/bin/sh
if grep -qFxf broken "$_CONDOR_MACHINE_AD"; then exit 1; fi
sleep 5
{ cat greeting; pwd; } > "result.$1"
"""
SUBMIT = """\
executable = job.sh
arguments = $(JOB)
should_transfer_files = yes
transfer_input_files = broken, greeting
request_memory = 128
request_disk = 10M
job_machine_attrs = GLIDEIN_Site
queue
"""


@pytest.fixture
def ap(search_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ap")
    with LocalPool(folder / "pool", sites(4, 1), search_path, cores=3, quick_schedd=False) as pool:
        access_point = AccessPoint(pool, folder)
        yield access_point
        access_point.dagwarden("down", check=False)


def test_a_black_hole_costs_no_node(ap):
    scenario.write(ap.work, nodes=NODES, retries=None, bad_pools=["pool1"])
    ap.write("job.sh", JOB, 0o755)
    ap.write("job.sub", SUBMIT)
    ap.write("greeting", "hello\n")

    cluster = ap.submit(scenario.DAG)

    assert ap.wait_for_exit(cluster) == 0
    results = [(ap.work / f"result.node{n}").read_text() for n in range(NODES)]
    assert all(text.startswith(f"hello\n{ap.pool.folder}/execute/") for text in results)
    assert not ap.history('JobUniverse == 5 && !regexp("^slot[0-9]+_", LastRemoteHost)', "ProcId")
    dag = reference.assert_counts_equal_history(ap, cluster)
    assert set(reference.counts(dag, "failures")) == {"pool1"}
    assert {each["pool"] for each in dag["decisions"]} == {"pool1"}
