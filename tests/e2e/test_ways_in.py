"""A DAG submitted from Python, and one that a JOB runs, each with its plain run beside it."""

import json
import sys

from tests.support import hole

# As HTCondor's tutorial does, it changes to the DAG's folder only after from_dag.
SCRIPT = """\
import os, sys, htcondor2, dagwarden
from_dag = dagwarden.from_dag if sys.argv[1] == "guarded" else htcondor2.Submit.from_dag
submit = from_dag(os.path.abspath(f"{sys.argv[1]}/my.dag"), {"batch-name": "a 'b'", "MaxJobs": 9})
os.chdir(sys.argv[1])
print(htcondor2.Schedd().submit(submit).cluster())
"""
FAILING = "JOB bad job.sub\nSCRIPT PRE bad /bin/false\n"
# Its PRE script writes both files, and neither is there at the submit.
OUTER = "JOB inner inner.sub\nSCRIPT PRE inner plan.sh\nJOB lost lost.sub\n"
# No DAG is there to guard, and that must be said.
LOST = "universe = scheduler\nexecutable = /bin/true\narguments = -l . -Dag lost.dag\nqueue\n"
PLAN = """\
#!/bin/sh
cp my.dag inner.dag && condor_submit_dag -no_submit inner.dag && cp inner.dag.condor.sub inner.sub
"""
# Or current bindings cannot submit to a schedd of 23.9.
ANY_SCHEDD = {"_CONDOR_SEC_FS_ENFORCE_CHANNEL_BINDING": "false"}


def from_python(ap, way):
    folder = hole.write(ap, way, "INCLUDE more.dag\n")
    (folder / "more.dag").write_text(FAILING)
    return int(ap.run(sys.executable, "-c", SCRIPT, way, env=ANY_SCHEDD).stdout)


def as_a_job(ap, name, submit):
    ap.write(f"{name}/outer.dag", OUTER)
    ap.write(f"{name}/lost.sub", LOST)
    ap.write(f"{name}/plan.sh", PLAN, 0o755)
    return submit("outer.dag", cwd=hole.write(ap, name))


def files_in(folder):
    return {path.name for path in folder.iterdir() if "dagwarden" not in path.name}


def nodes_done(folder):
    return (folder / "my.dag.rescue001").read_text().count("\nDONE ")


def test_a_hole_takes_nodes_only_from_the_plain_runs(start_pool):
    ap = hole.start(start_pool)
    plain, guarded = from_python(ap, "plain"), from_python(ap, "guarded")
    assert ap.status()["service"]["running"]
    plain_job = as_a_job(ap, "plain-job", ap.submit_plain)
    guarded_job = as_a_job(ap, "guarded-job", ap.submit)

    ends = [ap.wait_for_exit(cluster) for cluster in (plain, guarded, plain_job, guarded_job)]

    assert ends == [1, 1, 1, 0]
    assert nodes_done(ap.work / "plain") < nodes_done(ap.work / "guarded") == hole.NODES
    assert files_in(ap.work / "guarded") == files_in(ap.work / "plain")
    assert json.loads((ap.work / "guarded/my.dag.metrics").read_text())["exitcode"] == 1
    (ad,) = ap.history(f"ClusterId == {guarded}", "JobBatchName", "Arguments")
    assert ad["JobBatchName"] == "a 'b'"
    assert "-MaxJobs 9" in ad["Arguments"]
    hole.assert_refunded(ap, guarded)
    hole.assert_refunded(ap, guarded_job)
    (notice,) = ap.dag_status(guarded_job)["unguarded"]
    assert "lost.dag runs unguarded" in notice
