"""A DAG that the released version guards and serves carries on under the current service.

The test places every job and ends it, so the evidence stands still between its steps.
"""

import json
import re
from contextlib import contextmanager

import psutil

from dagwarden.demo.pool import POOL_ATTRIBUTE
from tests.support import reference
from tests.support.access_point import cluster_in
from tests.support.reference import QUICK_DAGMAN
from tests.support.release import Release
from tests.support.waiting import wait_until

SLOTS = {"good": 8, "mended": 1, "old_hole": 3, "new_hole": 3}
OLD_VICTIMS, NEW_VICTIMS = ["old1", "old2", "old3"], ["new1", "new2", "new3"]
NODES = ["steady", "unlucky", "probe", *OLD_VICTIMS, *NEW_VICTIMS]
POOL_FAULT = 99
# It runs until the file $1 holds its exit code. Failures count together only if they take about as
# long, so those of a hole take longer than the starts of its jobs lie apart.
JOB = """\
#!/bin/sh
until [ -s "$1" ]; do sleep 0.1; done
read -r code <"$1"
if [ "$code" = 1 ]; then sleep 3; fi
exit "$code"
"""


class Run:
    """A DAG with no RETRY line, whose jobs stay idle until they are sent to a pool."""

    def __init__(self, ap, release, nodes=NODES, lines=""):
        self.ap = ap
        ap.configure(f"pool_fault_exit_codes = [{POOL_FAULT}]\nexclusion_seconds = 1\n")
        ap.write("job.sh", JOB, 0o755)
        ap.write(
            "job.sub",
            f"executable = job.sh\narguments = {ap.work}/$(ClusterId).exit\n"
            f"job_machine_attrs = {POOL_ATTRIBUTE}\nqueue\n",
        )
        ap.write("x.dag", "".join(f"JOB {node} job.sub\n" for node in nodes) + lines)
        self.cluster = cluster_in(release.dagwarden(ap, "submit", "x.dag").stdout)

    def jobs(self, nodes, also):
        these = f'stringListMember(DAGNodeName, "{",".join(nodes)}") && {also}'
        wait_until(lambda: len(self.ap.queue(these, "ClusterId")) == len(nodes), every=0.3)
        return [job["ClusterId"] for job in self.ap.queue(these, "ClusterId")]

    def start(self, **nodes_by_pool):
        for pool, nodes in nodes_by_pool.items():
            self.ap.run("condor_qedit", *self.jobs(nodes, "JobStatus == 1"), "SentTo", f'"{pool}"')
        self.ap.run("condor_reschedule")

    def end(self, nodes, code):
        for job in self.jobs(nodes, "JobStatus == 2"):
            self.ap.write(f"{job}.exit", f"{code}\n")

    def wait_for_more_asks(self, nodes):
        """Until each node's POST has begun anew, asked the service, and been told to wait on."""
        before = {node: self._deferrals(node) for node in nodes}
        wait_until(lambda: all(self._deferrals(node) >= before[node] + 2 for node in nodes), 60)

    def _deferrals(self, node):
        log = (self.ap.work / "x.dag.dagman.out").read_text()
        return len(re.findall(rf"(?i)deferring POST script of node {node}\b", log))

    @contextmanager
    def no_script_running(self):
        """A shim that finds the service down ends its wait, so DAGMan is stopped meanwhile."""
        family = self.ap.pool.daemon("condor_schedd").children(recursive=True)
        dagman = next(each for each in family if each.name() == "condor_dagman")
        dagman.suspend()
        try:
            wait_until(lambda: dagman.status() == psutil.STATUS_STOPPED)
            wait_until(lambda: all(c.status() == psutil.STATUS_ZOMBIE for c in dagman.children()))
            yield
        finally:
            dagman.resume()


def dag_in(dagwarden):
    (dag,) = json.loads(dagwarden("status", "--json").stdout)["dags"]
    return dag


def states(dag):
    return {p["name"]: "suspect" if p["in_doubt"] else p["state"] for p in dag["pools"]}


def wait_for_states(dagwarden, **wanted):
    wait_until(lambda: wanted.items() <= states(dag_in(dagwarden)).items(), 60, every=0.5)


def history(dag):
    counts = [reference.counts(dag, name) for name in ("successes", "failures", "refunds")]
    return dag["key"], dag["completions"], counts, dag["decisions"]


def test_a_waiting_node_and_a_probation_outlast_an_upgrade(start_pool, tmp_path):
    slots = [{POOL_ATTRIBUTE: pool} for pool, count in SLOTS.items() for _ in range(count)]
    ap = start_pool(slots, f"{QUICK_DAGMAN}\nSTART = TARGET.SentTo =?= {POOL_ATTRIBUTE}")
    release = Release(tmp_path)

    def released(*arguments):
        return release.dagwarden(ap, *arguments)

    run = Run(ap, release)
    run.start(good=["steady"], old_hole=OLD_VICTIMS, mended=["unlucky"])
    run.end(["unlucky"], POOL_FAULT)
    wait_for_states(released, mended="probation")
    # Three failures against one good run make a pool suspect. It takes a second good run to decide.
    run.end(OLD_VICTIMS, 1)
    wait_for_states(released, mended="probation", old_hole="suspect")
    run.jobs(["unlucky"], "JobStatus == 1")
    assert release.serves(ap)

    with run.no_script_running():
        before = dag_in(released)
        ap.dagwarden("down")
        ap.dagwarden("up")
    assert not release.serves(ap)
    assert release.wrote(ap.work / "x.dag.dagwarden")
    assert history(dag_in(ap.dagwarden)) == history(before)

    # The released shim must also understand a wait that the current service begins.
    run.start(new_hole=NEW_VICTIMS)
    run.end(NEW_VICTIMS, 1)
    wait_for_states(ap.dagwarden, mended="probation", old_hole="suspect", new_hole="suspect")
    run.wait_for_more_asks(OLD_VICTIMS + NEW_VICTIMS)

    run.start(mended=["probe"])
    run.end(["probe"], 0)
    wait_for_states(ap.dagwarden, mended="healthy", old_hole="probation", new_hole="probation")
    retried = ["unlucky", *OLD_VICTIMS, *NEW_VICTIMS]
    run.start(good=retried)
    run.end(["steady", *retried], 0)

    assert ap.wait_for_exit(run.cluster) == 0
    dag = reference.assert_counts_equal_history(ap, run.cluster)
    failures = {"mended": 1, "old_hole": 3, "new_hole": 3}
    assert reference.counts(dag, "successes") == {"good": 8, "mended": 1}
    assert reference.counts(dag, "failures") == reference.counts(dag, "refunds") == failures
    assert dag["completions"] == len(NODES) + len(retried)
    changes = [each["state"] for each in dag["decisions"] if each["pool"] == "mended"]
    assert changes == ["excluded", "probation", "healthy"]


def test_a_released_run_whose_queue_was_lost_is_recovered_with_its_refunds(start_pool, tmp_path):
    slots = [{POOL_ATTRIBUTE: pool} for pool in SLOTS]
    ap = start_pool(slots, f"{QUICK_DAGMAN}\nSTART = TARGET.SentTo =?= {POOL_ATTRIBUTE}")
    release = Release(tmp_path)
    run = Run(ap, release, ["early", "late"], "SCRIPT PRE late job.sh gate\n")
    run.start(old_hole=["early"])
    run.end(["early"], POOL_FAULT)
    run.start(good=["early"])
    run.end(["early"], 0)
    said = ap.work / "x.dag.dagman.out"
    wait_until(lambda: "POST Script of node early completed" in said.read_text())
    # A DAGMan that is removed while it is held leaves its lock file, and no rescue file.
    ap.run("condor_hold", run.cluster)
    wait_until(lambda: "EXITING WITH STATUS" in said.read_text())
    ap.run("condor_rm", run.cluster)
    wait_until(lambda: not ap.queue("true", "ClusterId"))
    ap.dagwarden("down")

    ap.write("gate", "0\n")
    cluster = ap.submit("-update_submit", "x.dag")
    run.start(new_hole=["late"])
    run.end(["late"], POOL_FAULT)
    run.start(good=["late"])
    run.end(["late"], 0)

    assert ap.wait_for_exit(cluster) == 0
    assert release.wrote(ap.work / "x.dag.dagwarden")
    assert not ap.history(f'DAGManJobId == {cluster} && DAGNodeName == "early"', "ClusterId")
