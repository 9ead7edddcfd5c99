"""A pool on which jobs start and never end."""

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import gated, reference
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

HANGS = """\
#!/bin/sh
if grep -qFxf "$1" "$_CONDOR_MACHINE_AD"; then exec sleep 3600; fi
exec sleep "$2"
"""
FIRST, LATER = 14, 8  # nodes
ON_THE_HUNG_POOL = f'DAGManJobId > 0 && JobStatus == 2 && {gated.WHERE} == "pool0"'


def start(start_pool, settings=None):
    """Other jobs take half of pool0, and the later nodes wait, until the file `free` is there."""
    ap = start_pool(sites(1, 4) + sites(4, 2)[2:], QUICK_DAGMAN)
    ap.write("wait.sh", gated.WAIT, 0o755)
    waits = gated.waits_for(ap, "free")
    ap.run("condor_submit", ap.write("others.sub", f"{waits}\n{gated.on('pool0')}\nqueue 2\n"))
    wait_until(lambda: len(ap.queue("JobStatus == 2")) == 2, every=0.5)
    shape = {"nodes": FIRST + LATER, "retries": None, "seconds": 2, "bad_pools": ["pool0"]}
    scenario.write(ap.work, submit_lines=f'rank = {POOL_ATTRIBUTE} == "pool0"', **shape)
    ap.write("job.sh", HANGS, 0o755)
    ap.write("gate.sub", f"universe = local\n{waits}\nqueue\n")
    later = " ".join(f"node{n}" for n in range(FIRST, FIRST + LATER))
    gate = f"JOB gate gate.sub\nPARENT gate CHILD {later}\n"
    ap.write(scenario.DAG, (ap.work / scenario.DAG).read_text() + gate)
    ap.configure(settings or "")
    return ap, (ap.submit_plain if settings is None else ap.submit)(scenario.DAG)


def hung_once_the_rest_is_done(ap, cluster):
    def hung():
        jobs = ap.queue(ON_THE_HUNG_POOL)
        return scenario.outcome(ap.pool, cluster).done + len(jobs) == FIRST + LATER + 1 and jobs

    ap.write("free", "")
    return wait_until(hung, every=1)


@pytest.mark.soak
def test_a_hung_pool_gets_no_more_jobs_and_keeps_its_own_until_they_are_vacated(start_pool):
    ap, cluster = start(start_pool, "")
    template = ap.work / f"{scenario.DAG}.dagwarden/template.sub"
    wait_until(lambda: template.exists() and "pool0" in template.read_text())

    hung = hung_once_the_rest_is_done(ap, cluster)

    assert [job["NumShadowStarts"] for job in hung] == [1, 1]
    assert not ap.dag_status(cluster)["decisions"]
    ap.dagwarden("exclude", cluster, "pool0", "--vacate")
    assert ap.wait_for_exit(cluster) == 0
    moved = ap.history("NumShadowStarts > 1")
    assert {job["ClusterId"] for job in moved} == {job["ClusterId"] for job in hung}


@pytest.mark.soak
def test_vacate_stuck_moves_hung_jobs_unasked(start_pool):
    ap, cluster = start(start_pool, "vacate_stuck = true")

    wait_until(lambda: scenario.outcome(ap.pool, cluster).done == FIRST, every=1)
    ap.write("free", "")

    assert ap.wait_for_exit(cluster) == 0
    assert [job["NumShadowStarts"] for job in ap.history("NumShadowStarts > 1")] == [2, 2]
    assert "pool0" not in reference.counts(reference.settled(ap, cluster), "successes")
    assert "Moving 2 running jobs" in ap.dagwarden("events").stdout


@pytest.mark.soak
def test_plain_a_hung_pool_takes_a_job_for_each_slot(start_pool, record_property):
    ap, cluster = start(start_pool)
    wait_until(lambda: scenario.outcome(ap.pool, cluster).done == FIRST - 2, every=1)

    record_property("hung", hung := len(hung_once_the_rest_is_done(ap, cluster)))

    assert hung == 4
