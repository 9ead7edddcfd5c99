"""Holes that no statistics could convict in time, with no RETRY, and what a job's own fault costs.

CI runs most scenarios under one site's rules. The soak runs the other pairs, and the plain runs.
"""

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import gated, reference
from tests.support.access_point import DAGWARDEN
from tests.support.profiles import DEFAULT_INTERVALS, PROFILES, Profile
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

SIGILL = '#!/bin/sh\ngrep -qFxf "$1" "$_CONDOR_MACHINE_AD" && kill -ILL $$\nexec sleep "$2"\n'
OWN_FAULT = '#!/bin/sh\n[ "$1" = broken ] && exit 1\nexec sleep 2\n'


def under(in_ci, **more):
    cases = [
        pytest.param(profile, True, id=name, marks=() if name == in_ci else pytest.mark.soak)
        for name, profile in (PROFILES | more).items()
    ]
    plain = pytest.param(Profile(), False, id="plain", marks=pytest.mark.soak)
    return pytest.mark.parametrize(("profile", "guarded"), [*cases, plain])


def run(ap, guarded):
    cluster = (ap.submit if guarded else ap.submit_plain)(scenario.DAG)
    return reference.finish(ap, cluster, 1500)


def starts(ap, cluster):
    jobs = ap.history(f"DAGManJobId == {cluster}", "ClusterId", "DAGNodeName", "NumJobStarts")
    return [(job["DAGNodeName"], job["NumJobStarts"]) for job in jobs]


@under("strict", default_intervals=DEFAULT_INTERVALS)
def test_the_first_node_lands_on_a_hole_while_other_pools_are_idle(start_pool, profile, guarded):
    ap = start_pool(sites(10, 1), QUICK_DAGMAN + profile.config)
    lines = f'{profile.submit}\nrank = {POOL_ATTRIBUTE} == "pool3"'
    scenario.write(
        ap.work, nodes=7, retries=None, seconds=1, bad_pools=["pool3"], submit_lines=lines
    )
    children = " ".join(f"node{n}" for n in range(1, 7))
    ap.write(scenario.DAG, f"{(ap.work / scenario.DAG).read_text()}PARENT node0 CHILD {children}\n")

    outcome = run(ap, guarded)

    assert outcome.failures["pool3"] > 0
    assert outcome.done == (7 if guarded else 0)


@under(None)
def test_a_loop_of_one_job_clusters_beside_two_holes(start_pool, profile, guarded, record_property):
    ap = start_pool(scenario.SLOTS, profile.config)
    likes = f'rank = member({POOL_ATTRIBUTE}, {{"pool3", "pool7"}})'
    scenario.write(ap.work, seconds=2, submit_lines=f"{profile.submit}\n{likes}")
    submit = (DAGWARDEN, "submit-jobs") if guarded else ("condor_submit",)

    for _ in range(24):
        ap.run(*submit, "job.sub")

    wait_until(lambda: not ap.queue("true", "ClusterId"), 400, every=2)
    jobs = ap.history("true", "ClusterId", "ExitCode", "NumJobStarts")
    lost = sum(job["ExitCode"] != 0 for job in jobs)
    record_property("lost, starts", (lost, sum(job["NumJobStarts"] for job in jobs)))
    assert len(jobs) == 24
    if profile.most_starts:  # too few for two holes that each job prefers, and the site decides
        assert {job["NumJobStarts"] for job in jobs if job["ExitCode"]} <= {profile.most_starts}
    else:
        assert (lost == 0) == guarded


@under("quick")
def test_one_slot_of_a_hosts_four_has_a_dead_gpu(start_pool, profile, guarded, record_property):
    slots = [slot | {"Gpu": f"gpu{n}"} for n, slot in enumerate(sites(3, 4))]
    ap = start_pool(slots, QUICK_DAGMAN + profile.config)
    scenario.write(ap.work, nodes=60, retries=None, seconds=3, submit_lines=profile.submit)
    ap.write("broken", 'Gpu = "gpu5"\n')

    outcome = run(ap, guarded)

    record_property("lost, wasted", (60 - outcome.done, outcome.wasted))
    assert outcome.wasted > 0
    assert (outcome.done == 60) == guarded


@under("ospool")
def test_eight_sites_each_have_one_old_cpu(start_pool, profile, guarded, record_property):
    slots = [slot | {"Cpu": "new" if n % 2 else "old"} for n, slot in enumerate(sites(8, 2))]
    ap = start_pool(slots, QUICK_DAGMAN + profile.config)
    scenario.write(ap.work, nodes=48, retries=None, seconds=3, submit_lines=profile.submit)
    ap.write("job.sh", SIGILL, 0o755)
    ap.write("broken", 'Cpu = "old"\n')

    outcome = run(ap, guarded)

    record_property("lost, wasted", (48 - outcome.done, outcome.wasted))
    assert outcome.wasted >= 8
    assert (outcome.done == 48) == guarded


@under("quick")
def test_with_the_service_down_one_bad_pool_costs_no_node(start_pool, profile, guarded):
    ap = start_pool(sites(10, 1), QUICK_DAGMAN + profile.config)
    lines = f"{profile.submit}\nrequirements = MY.Go =?= true"
    scenario.write(
        ap.work, nodes=24, retries=None, seconds=2, bad_pools=["pool3"], submit_lines=lines
    )
    cluster = (ap.submit if guarded else ap.submit_plain)(scenario.DAG)
    wait_until(lambda: len(ap.queue("JobUniverse == 5", "ClusterId")) == 24, every=1)
    ap.dagwarden("down", check=False)
    ap.run("condor_qedit", "-constraint", "JobUniverse == 5", "Go", "true")

    outcome = reference.finish(ap, cluster)

    assert outcome.wasted > 0
    assert (outcome.done == 24) == guarded


@pytest.mark.soak
def test_four_bad_slots_at_four_sites_while_all_others_are_busy(start_pool):
    slots = [s | {"Disk0": "good" if n % 5 else "bad"} for n, s in enumerate(sites(4, 5))]
    ap = start_pool(slots, QUICK_DAGMAN)
    ap.write("wait.sh", gated.WAIT, 0o755)
    others = f'{gated.waits_for(ap, "free")}\nrequirements = Disk0 == "good"\nqueue 16\n'
    ap.run("condor_submit", ap.write("others.sub", others))
    wait_until(lambda: len(ap.queue("JobStatus == 2", "ProcId")) == 16, every=1)
    scenario.write(ap.work, nodes=40, retries=None, seconds=2)
    ap.write("broken", 'Disk0 = "bad"\n')
    cluster = ap.submit(scenario.DAG)

    wait_until(lambda: ap.dag_status(cluster)["jobs"]["parked"] >= 12, every=1)
    ap.write("free", "")

    assert reference.finish(ap, cluster).done == 40


def test_a_bug_in_every_job_costs_two_extra_runs_a_slot_at_most(start_pool, record_property):
    ap = start_pool(scenario.SLOTS, QUICK_DAGMAN)
    cluster = reference.submit(ap, nodes=60, retries=1, bad_pools=[f"pool{n}" for n in range(10)])

    outcome = reference.finish(ap, cluster)

    record_property("starts", outcome.wasted)
    assert 120 < outcome.wasted <= 160
    dag = reference.assert_counts_equal_history(ap, cluster)
    assert (dag["decisions"], dag["exit_code"]) == ([], 1)


def test_a_broken_node_costs_one_extra_run_over_all_its_retries(start_pool):
    ap = start_pool(sites(3, 1), QUICK_DAGMAN)
    ap.write("job.sh", OWN_FAULT, 0o755)
    ap.write("post.sh", '#!/bin/sh\nexit "$1"\n', 0o755)
    ap.write("job.sub", "executable = job.sh\narguments = $(given)\nqueue\n")
    lines = [f"JOB {node} job.sub" for node in ("bare", "checked")]
    lines += [f'VARS {node} given="broken"\nRETRY {node} 2' for node in ("bare", "checked")]
    lines += ["SCRIPT POST checked post.sh $RETURN"]
    for n in range(6):
        lines += [f"JOB good{n} job.sub", f"PARENT good{n} CHILD bare checked"]
    cluster = ap.submit(ap.write("x.dag", "\n".join(lines) + "\n"))

    assert ap.wait_for_exit(cluster) == 1

    for node in ("bare", "checked"):
        assert sum(runs for name, runs in starts(ap, cluster) if name == node) == 4, node
    assert not reference.counts(reference.settled(ap, cluster), "refunds")


@pytest.mark.soak
def test_an_exit_code_that_the_post_script_forgives_is_as_cheap(start_pool, record_property):
    ap = start_pool(scenario.SLOTS, QUICK_DAGMAN)
    scenario.write(ap.work, nodes=100, retries=None)
    ap.write("job.sh", "#!/bin/sh\nsleep 2\nexit 3\n", 0o755)
    ap.write(
        scenario.DAG, f"{(ap.work / scenario.DAG).read_text()}SCRIPT POST ALL_NODES /bin/true\n"
    )
    cluster = ap.submit(scenario.DAG)

    assert ap.wait_for_exit(cluster) == 0

    record_property("starts", total := sum(runs for _, runs in starts(ap, cluster)))
    assert total <= 140
