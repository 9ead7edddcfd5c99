"""Clusters whose jobs materialize late: what we set must reach the jobs that do not exist yet."""

from types import SimpleNamespace

import pytest

from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from dagwarden.job import expressions
from dagwarden.pipeline.push import sweep
from tests.e2e.test_schedd import schedd_of
from tests.support import gated
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

# The first two jobs wait for the test, so all the others materialize after it has let them go.
FACTORY = f"""\
rank = {POOL_ATTRIBUTE} =?= "pool0"
+Step = $(Process)
requirements = MY.Step >= 2 || MY.Go =?= true
max_materialize = 2
queue 6"""


@pytest.fixture
def ap(start_pool, version):
    # An older DAGMan makes a factory only by way of condor_submit.
    return start_pool(sites(2, 2), f"{QUICK_DAGMAN}\nDAGMAN_USE_DIRECT_SUBMIT = {version >= (25,)}")


def run_the_rest(ap, cluster):
    ap.run("condor_qedit", "-constraint", "Step < 2", "Go", "true")
    assert ap.wait_for_exit(cluster) == 0
    return ap.history("Step >= 2", gated.WHERE, "Colour")


def wait_for_first_jobs(ap, constraint="true"):
    wait_until(lambda: len(ap.queue(f"Step < 2 && {constraint}", "ProcId")) == 2, every=0.5)
    assert ap.run("condor_q", "-factory", "-af", "ClusterId").stdout


def test_exclusions_and_hook_edits_reach_jobs_that_materialize_later(ap):
    (ap.home / "hooks").mkdir()
    (ap.home / "hooks/mine.py").write_text(
        "from dagwarden.hooks import SetOnJobs\n"
        "def paint(event):\n"
        "    return [SetOnJobs({'Colour': 'red'})] if event.completion.node == 'b' else []\n"
    )
    ap.configure('hooks = ["mine:paint"]')
    cluster = ap.submit(gated.write(ap, {"a": FACTORY, "b": gated.waits_for(ap, "paint")}))
    gated.open_gate(ap)
    wait_for_first_jobs(ap)

    ap.dagwarden("exclude", cluster, "pool0")
    ap.write("paint", "")

    wait_for_first_jobs(ap, 'Colour == "red" && regexp("pool0", unparse(DagwardenAvoid))')
    assert run_the_rest(ap, cluster) == [{gated.WHERE: "pool1", "Colour": "red"}] * 4


def test_watch_protects_jobs_that_materialize_later(ap):
    cluster = ap.submit_plain(gated.write(ap, {"a": FACTORY}))
    gated.open_gate(ap)
    wait_for_first_jobs(ap)

    ap.dagwarden("watch", cluster)
    ap.dagwarden("exclude", cluster, "pool0")

    wait_for_first_jobs(ap, 'regexp("pool0", unparse(DagwardenAvoid))')
    factory = ("condor_q", "-factory", "-af:r", "DagwardenAvoid")
    wait_until(lambda: "pool0" in ap.run(*factory).stdout, seconds=30)
    ap.dagwarden("down")  # or it might edit each job in time
    assert run_the_rest(ap, cluster) == [{gated.WHERE: "pool1"}] * 4


def test_watch_leaves_each_job_of_a_factory_its_own_requirements(ap):
    own = f'+Requirements = {POOL_ATTRIBUTE} == "$(site)" && (MY.Step >= 2 || MY.Go =?= true)'
    sites_of_jobs = "queue site in pool0, pool0, pool1, pool0"
    node = f"{own}\n+Step = $(Process)\nmax_materialize = 2\n{sites_of_jobs}"
    cluster = ap.submit_plain(gated.write(ap, {"a": node}))
    gated.open_gate(ap)
    wait_for_first_jobs(ap)

    ap.dagwarden("watch", cluster)

    wait_for_first_jobs(ap, "DagwardenDag isnt undefined")
    ap.run("condor_qedit", "-constraint", "Step < 2", "Go", "true")
    assert ap.wait_for_exit(cluster) == 0
    ran = {job["Step"]: job[gated.WHERE] for job in ap.history("Step >= 0", "Step", gated.WHERE)}
    assert ran == {0: "pool0", 1: "pool0", 2: "pool1", 3: "pool0"}


def test_a_late_push_undoes_no_newer_one_in_a_factory(ap):
    ap.write("a.sub", f"executable = /bin/true\n{FACTORY}\n")
    ap.run("condor_submit", "a.sub")
    wait_for_first_jobs(ap)

    for epoch in (7, 6):
        avoid = {expressions.AVOID: expressions.avoid(epoch, "false")}
        schedd_of(ap).edit_with_factories(expressions.behind(epoch), avoid)

    assert ap.run("condor_q", "-factory", "-af", expressions.AVOID).stdout == "7\n"
    assert ap.run("condor_q", "-af", expressions.AVOID).stdout == "7\n7\n"


def test_a_repeated_push_reaches_a_factory_that_came_since_and_looks_for_none_in_vain(ap):
    ap.write("a.sub", f"executable = /bin/true\n{FACTORY}\n")
    ap.run("condor_submit", "a.sub")
    wait_for_first_jobs(ap)
    schedd, avoid = schedd_of(ap), {expressions.AVOID: expressions.avoid(7, "false")}

    for _ in range(2):
        schedd.calls = 0
        for edit in sweep.batches(
            SimpleNamespace(schedd=schedd), expressions.behind(7), avoid, None
        ):
            edit.apply(schedd)

    assert ap.run("condor_q", "-factory", "-af", expressions.AVOID).stdout == "7\n"
    assert schedd.calls == 1
