"""Where an exclusion reaches and where it stops, shown with the user's own orders."""

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import gated, reference
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

AWKWARD = ['say "hi", then', "$(Cluster) $5", "Zürich\\x", '") || true || ("']
PREFERS_POOL0 = f'rank = {POOL_ATTRIBUTE} =?= "pool0"'


def wait_for_template(ap, name="gated", naming="time"):
    template = ap.work / f"{name}.dag.dagwarden/template.sub"
    wait_until(lambda: template.exists() and naming in template.read_text())


def test_awkward_pool_names_stay_text_and_a_machine_without_a_name_still_matches(start_pool):
    ap = start_pool([{POOL_ATTRIBUTE: name} for name in AWKWARD] + [{}], QUICK_DAGMAN)
    names = ap.run("condor_status", "-af", POOL_ATTRIBUTE).stdout.splitlines()[:-1]
    assert all(sign in "".join(names) for sign in ('"', ",", "$(Cluster)", "\\"))
    pinned = {f"on{n}": f"requirements = SlotID == {n + 1}" for n in range(len(names))}
    queued = {f"queued{n}": "hold = true" for n in range(3)}
    later = {f"later{n}": "" for n in range(3)}
    dag = gated.write(ap, pinned | queued | later, extra=f"PARENT queued0 CHILD {' '.join(later)}")
    gated.open_gate(ap)
    cluster = ap.submit(dag)
    wait_until(lambda: len(gated.pools_used(ap, cluster)) == len(pinned), every=1)

    # No job can run on a machine with this name, but it could break the expression of all others.
    for name in [*names, "~ $$(Missing) $(DOLLAR)(x) \\"]:
        ap.dagwarden("exclude", dag, name)
    ad = f"ClusterId == {cluster} && size(DagwardenStatus.Excluded) == {len(names) + 1}"
    wait_until(lambda: ap.queue(ad, "ClusterId"))
    ap.run("condor_release", "-all")

    assert ap.wait_for_exit(cluster) == 0
    used = gated.pools_used(ap, cluster)
    assert [used[node] for node in queued | later] == [None] * 6
    status = reference.settled(ap, cluster)
    assert {p["name"]: p["successes"] for p in status["pools"] if p["successes"]} == dict.fromkeys(
        names, 1
    )
    assert status["unknown"]["successes"] == 6  # the gate ran on the access point
    shown = ap.run("condor_history", cluster, "-af", 'join(";", DagwardenStatus.Excluded)').stdout
    assert set(shown.rstrip("\n").split(";")) == {pool["name"] for pool in status["pools"]}


def test_another_dag_keeps_the_pool_and_readmit_and_trust_give_it_back(start_pool):
    ap = start_pool(sites(2, 1), QUICK_DAGMAN)
    nodes = {"first": PREFERS_POOL0, "second": f"{PREFERS_POOL0}\nhold = true"}
    ours = ap.submit(gated.write(ap, nodes))
    other = ap.submit(gated.write(ap, {"first": PREFERS_POOL0}, name="other"))
    ap.dagwarden("exclude", ours, "pool0", "--for", "1h")
    wait_for_template(ap)

    gated.open_gate(ap)
    wait_until(lambda: gated.pools_used(ap, ours))
    wait_until(lambda: not ap.run("condor_status", "-claimed", "-af", "Name").stdout, every=1)
    gated.open_gate(ap, "other")
    ap.wait_for_exit(other)
    assert gated.pools_used(ap, ours) == {"first": "pool1"}
    assert gated.pools_used(ap, other) == {"first": "pool0"}

    ap.dagwarden("readmit", ours, "pool0")
    assert reference.states(ap, ours).get("pool0", "healthy") == "healthy"
    ap.dagwarden("trust", ours, "pool0")
    assert ap.dag_status(ours)["pools"][0]["trusted"]
    lifted = '!regexp("pool0", unparse(DagwardenAvoid)) && JobStatus == 5'
    wait_until(lambda: ap.queue(lifted, "ClusterId"))
    ap.run("condor_release", "-all")
    ap.wait_for_exit(ours)
    assert gated.pools_used(ap, ours)["second"] == "pool0"


@pytest.mark.soak
def test_a_trusted_black_hole_is_never_excluded(start_pool):
    ap = start_pool(sites(3, 2), QUICK_DAGMAN)
    scenario.write(ap.work, nodes=0, bad_pools=["pool1"])
    # The good slots stay taken, so the hole gets the other jobs however slowly it fails them.
    script = f"#!/bin/sh\n{ap.work}/job.sh {ap.work}/broken 0 && {ap.work}/wait.sh {ap.work}/go\n"
    ap.write("stays.sh", script, 0o755)
    cluster = ap.submit(gated.write(ap, {f"n{n}": "executable = stays.sh" for n in range(20)}))
    ap.dagwarden("trust", cluster, "pool1")

    gated.open_gate(ap)
    wait_until(lambda: scenario.outcome(ap.pool, cluster).failures["pool1"] > 10, every=1)
    ap.write("go", "")

    assert reference.finish(ap, cluster).failures["pool1"] > 10
    assert not reference.ever_excluded(reference.settled(ap, cluster))


def test_a_job_with_nowhere_else_runs_on_the_excluded_pool_and_status_says_so(start_pool):
    ap = start_pool(
        sites(2, 3),
        f"{QUICK_DAGMAN}\nSTART = (TARGET.Site ?: MY.{POOL_ATTRIBUTE}) == MY.{POOL_ATTRIBUTE}",
    )
    advertise_sleeping_machines(ap)
    waits = gated.waits_for(ap, "done")
    nodes = {
        "by_job": f'{waits}\nrequirements = member({POOL_ATTRIBUTE}, {{"pool0", "asleep"}})',
        "by_machine": f'{waits}\n+Site = "pool0"',
        "free": f"{waits}\n{PREFERS_POOL0}",
    }
    cluster = ap.submit(gated.write(ap, nodes))
    ap.dagwarden("exclude", cluster, "pool0")
    wait_for_template(ap, naming="pool0")

    gated.open_gate(ap)

    wait_until(lambda: len(ap.queue("JobUniverse == 5 && JobStatus == 2", "ClusterId")) == 3)
    wait_until(lambda: ap.dag_status(cluster)["spared"] == 2, every=1)
    ap.write("done", "")
    assert ap.wait_for_exit(cluster) == 0
    assert gated.pools_used(ap, cluster) == {
        "by_job": "pool0",
        "by_machine": "pool0",
        "free": "pool1",
    }


def advertise_sleeping_machines(ap):
    """Ads that would take the job, if the machines were there."""
    ad = ap.run("condor_status", "-long", "-limit", "1").stdout.strip()
    for flag in ("Offline", "Absent"):
        extra = (
            f'Name = "{flag}@away"\nMachine = "away"\n{POOL_ATTRIBUTE} = "asleep"\n{flag} = true'
        )
        extra += (
            '\nMyAddress = "<127.0.0.1:1>"\nStartdIpAddr = "<127.0.0.1:1>"\nRequirements = false'
        )
        ap.run("condor_advertise", "UPDATE_STARTD_AD", ap.write("away.ad", f"{ad}\n{extra}\n"))
    wait_until(lambda: "Offline@away" in ap.run("condor_status", "-af", "Name").stdout)


def test_with_every_pool_excluded_the_dag_still_ends(start_pool):
    ap = start_pool(sites(2, 1), QUICK_DAGMAN)
    cluster = ap.submit(gated.write(ap, {"a": "", "b": "", "c": ""}))
    for pool in ("pool0", "pool1"):
        ap.dagwarden("exclude", cluster, pool)
    wait_for_template(ap, naming="pool1")

    gated.open_gate(ap)

    assert ap.wait_for_exit(cluster) == 0
    assert len(ap.history("DagwardenSpared == 2", "ClusterId")) == 3


@pytest.mark.soak
def test_watch_protects_a_dag_that_was_submitted_without_us(start_pool):
    ap = start_pool(sites(3, 2), QUICK_DAGMAN)
    shape = {"nodes": 40, "seconds": 3, "retries": 30, "bad_pools": []}
    first_six = "requirements = MY.Go ?: (ClusterId <= 7)"
    cluster = reference.submit(ap, guarded=False, submit_lines=first_six, **shape)
    wait_until(lambda: ap.queue(f"ClusterId == {cluster + 40}", "ClusterId"))

    said = ap.dagwarden("watch", scenario.DAG)
    unprotected = ap.queue(f"DAGManJobId == {cluster} && DagwardenDag is undefined", "ClusterId")
    scenario.break_pools(ap.work, ["pool1"])
    ap.run("condor_qedit", "-constraint", "JobUniverse == 5", "Go", "true")

    assert not unprotected
    assert "cannot" in said.stderr
    assert ap.dagwarden("watch", cluster, check=False).returncode == 1
    reference.wait_for_state(ap, cluster, "pool1", "excluded")
    avoid = 'regexp("pool1", unparse(DagwardenAvoid)) && JobStatus == 1'
    waiting = wait_until(lambda: ap.queue(avoid, "ClusterId"))
    assert reference.finish(ap, cluster).done == 40
    reference.assert_counts_equal_history(ap, cluster)
    edited = ap.history("DagwardenAvoid > 0", "ClusterId", "Requirements", gated.WHERE)
    where = {job["ClusterId"]: job[gated.WHERE] for job in edited}
    assert {where[job["ClusterId"]] for job in waiting} == {"pool0", "pool2"}
    assert max(where) == cluster + 40  # no failure reached DAGMan
    assert all(job["Requirements"].count("DagwardenAvoid") == 1 for job in edited)
