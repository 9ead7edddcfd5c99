"""Nodes with no retry left, on a real pool: slow holes, late holes, and no wait for a bug."""

from collections import Counter

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import reference
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

# On a broken pool it takes $3 seconds to fail. Elsewhere it runs until the file $2 exists.
JOB = """\
#!/bin/sh
if grep -qFxf "$1" "$_CONDOR_MACHINE_AD"; then sleep "$3"; exit 1; fi
until [ -e "$2" ]; do sleep 0.2; done
test "$2" != /dev/null
"""


def write(ap, dag, seconds_to_fail=0, bad_pools=()):
    ap.write("job.sh", JOB, 0o755)
    scenario.break_pools(ap.work, bad_pools)
    ap.write(
        "job.sub",
        f"executable = job.sh\narguments = {ap.work}/broken $(until) {seconds_to_fail}\n"
        f'job_machine_attrs = {POOL_ATTRIBUTE}\nrank = {POOL_ATTRIBUTE} == "$(likes)"\nqueue\n',
    )
    return ap.write("x.dag", "\n".join(dag) + "\n").name


def nodes(keyword, prefix, count, until):
    for number in range(count):
        yield f"{keyword} {prefix}{number} job.sub"
        yield f'VARS {prefix}{number} until="{until}" likes="pool{number}"'


def test_a_slow_hole_costs_a_dag_with_no_retry_line_no_node(start_pool):
    ap = start_pool(sites(4, 4), QUICK_DAGMAN)
    dag = write(ap, nodes("JOB", "n", 16, ap.work / "go"), seconds_to_fail=16, bad_pools=["pool1"])
    cluster = ap.submit(dag)

    wait_until(lambda: "Paused: pool1" in ap.dagwarden("status").stdout, every=1)
    wait_until(lambda: any(pool["in_doubt"] for pool in ap.dag_status(cluster)["pools"]), every=1)
    wait_until(lambda: reference.states(ap, cluster)["pool1"] != "healthy", every=1)
    ap.write("go", "")

    assert reference.finish(ap, cluster).done == 16
    dag = reference.assert_counts_equal_history(ap, cluster)
    assert reference.counts(dag, "refunds") == reference.counts(dag, "failures")
    assert dag["completions"] == 16


@pytest.mark.soak
def test_a_pool_that_breaks_with_the_last_jobs_of_a_small_fleet_costs_no_node(start_pool):
    ap = start_pool(sites(3, 2), QUICK_DAGMAN)
    dag = [*nodes("JOB", "early", 6, ap.work / "first"), *nodes("JOB", "late", 9, ap.work / "go")]
    dag.append(f"PARENT {' '.join(f'early{n}' for n in range(6))} CHILD gate")
    dag += ["JOB gate job.sub NOOP", "SCRIPT PRE gate /bin/cp next broken"]
    dag.append(f"PARENT gate CHILD {' '.join(f'late{n}' for n in range(9))}")
    ap.write("next", f'{POOL_ATTRIBUTE} = "pool1"\n')
    cluster = ap.submit(write(ap, dag))
    wait_until(lambda: len(ap.queue("JobStatus == 2 && JobUniverse == 5", "ClusterId")) == 6)
    ap.write("first", "")

    wait_until(lambda: reference.states(ap, cluster).get("pool1", "healthy") != "healthy", 120, 1)
    ap.write("go", "")

    outcome = reference.finish(ap, cluster)
    assert outcome.done == 15
    assert (outcome.successes["pool1"], set(outcome.failures)) == (2, {"pool1"})


def test_a_broken_node_does_not_wait_for_the_jobs_of_service_nodes(start_pool):
    ap = start_pool(sites(3, 3), QUICK_DAGMAN)
    dag = [*nodes("SERVICE", "s", 3, ap.work / "never"), *nodes("JOB", "n", 48, "/")]
    dag += nodes("JOB", "broken", 1, "/dev/null")
    dag.append(f"PARENT {' '.join(f'n{n}' for n in range(48))} CHILD broken0")
    cluster = ap.submit(write(ap, dag))

    assert ap.wait_for_exit(cluster, seconds=200) == 1
    tries = Counter(job["DAGNodeName"] for job in ap.history("JobUniverse == 5", "DAGNodeName"))
    assert tries["broken0"] == 1
