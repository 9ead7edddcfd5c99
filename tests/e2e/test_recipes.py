"""The manual's recipes, word for word, with the tools that they are for and a plain run beside."""

import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from tests.support import hole
from tests.support.access_point import DAGWARDEN, cluster_in
from tests.support.waiting import wait_until

MANUAL = Path(__file__).parents[2] / "docs/how-to/other-tools.md"
pytestmark = pytest.mark.soak  # it installs the tools

HTCONDOR = f"#!{sys.executable}\nfrom htcondor_cli.cli import main\nmain()\n"
PYCONDOR = f"""\
import pycondor
dag = pycondor.Dagman("my", submit="submit")
for n in range({hole.NODES}):
    pycondor.Job(f"n{{n}}", "job.sh", submit="submit", dag=dag)
"""
EZDAG = f"""\
import os, ezdag
dag = ezdag.DAG("ez")
layer = ezdag.Layer(os.path.abspath("job.sh"), name="n", retries=0)
for n in range({hole.NODES}):
    layer += ezdag.Node(arguments=ezdag.Argument("n", n))
dag.attach(layer)
"""
# pegasus-plan is in no registry, so these follow the files that it writes.
PLANNED = "".join(f"SCRIPT POST n{n} /usr/bin/test $RETURN = 0\n" for n in range(hole.NODES))
BRAINDUMP = """\
{{wf_uuid: "{id}", root_wf_uuid: "{id}", dag: my.dag, submit_dir: "{folder}", type: dag,
  jsd: jobstate.log, notify: my.notify, properties: pegasus.properties,
  timestamp: "20260101T000000+0000"}}
"""


def recipe(heading):
    return re.search(rf"(?s)## {heading}\n.*?```\w+\n(.*?)```", MANUAL.read_text())[1]


def install(package, folder):
    subprocess.run([sys.executable, "-m", "pip", "install", "-qt", folder, package], check=True)
    return {"PYTHONPATH": str(folder)}


def path_with(ap):
    return {"PATH": f"{ap.work}/bin:{DAGWARDEN.parent}:{os.environ['PATH']}"}


def newest_dag(ap):
    found = [
        *ap.queue("JobUniverse == 7", "ClusterId"),
        *ap.history("JobUniverse == 7", "ClusterId"),
    ]
    return max(ad["ClusterId"] for ad in found)


def assert_only_the_plain_run_loses_nodes(ap, plain, guarded):
    for cluster in (plain, guarded):
        ap.wait_for_exit(cluster)
    done = [
        len(ap.history(f"DAGManJobId == {cluster} && ExitCode == 0", "ClusterId"))
        for cluster in (plain, guarded)
    ]
    assert done[0] < done[1] == hole.NODES
    hole.assert_refunded(ap, guarded)


@pytest.mark.parametrize(
    ("tool", "workflow", "usual"),
    [("pycondor", PYCONDOR, "dag.build_submit()"), ("ezdag", EZDAG, "dag.submit()")],
    ids=["pycondor", "ezdag"],
)
def test_a_python_library(tool, workflow, usual, start_pool, tmp_path):
    env, ap = install(tool, tmp_path), hole.start(start_pool)
    script = f"import dagwarden, htcondor2\n{workflow}{recipe(tool)}"

    ap.run(sys.executable, "-c", workflow + usual, cwd=hole.write(ap, "plain"), env=env)
    plain = newest_dag(ap)
    done = ap.run(sys.executable, "-c", script, cwd=hole.write(ap, "guarded"), env=env)

    assert_only_the_plain_run_loses_nodes(ap, plain, int(done.stdout.split()[-1]))


def test_the_htcondor_command(start_pool):
    ap = hole.start(start_pool)
    ap.write("bin/htcondor", HTCONDOR, 0o755)
    submit, status = recipe("htcondor dag submit").splitlines()
    ap.write("wait.sh", f"#!/bin/sh\nuntil [ -e {ap.work}/go ]; do sleep 0.2; done\n", 0o755)
    folder, env = hole.write(ap, "guarded", "SCRIPT PRE n0 ../wait.sh\n"), path_with(ap)

    ap.run("htcondor", "dag", "submit", "my.dag", cwd=hole.write(ap, "plain"), env=env)
    plain = newest_dag(ap)
    guarded = cluster_in(ap.run("sh", "-c", submit, cwd=folder, env=env).stdout)
    wait_until(lambda: ap.queue(f"ClusterId == {guarded} && DAG_NodesTotal > 0", "ClusterId"))
    said = ap.run("sh", "-c", status.replace("CLUSTER", str(guarded)), env=env)
    ap.write("go", "")

    assert f"DAG {guarded} [my.dag]" in said.stdout + said.stderr
    assert_only_the_plain_run_loses_nodes(ap, plain, guarded)


def test_pegasus(start_pool, tmp_path):
    ap = hole.start(start_pool)
    install("pegasus-wms", tmp_path)
    env = path_with(ap) | {"PEGASUS_HOME": str(ap.work)}
    python = f"env PYTHONPATH={tmp_path} {sys.executable}"
    for name in ("pegasus-dagman", "pegasus-monitord"):
        program = f'#!/bin/sh\nexec {python} {tmp_path}/Pegasus/cli/{name}.py "$@"\n'
        ap.write(f"bin/{name}", program, 0o755)
    for name in ("plain", "guarded"):
        folder = hole.write(ap, name, PLANNED)
        ap.write(f"{name}/braindump.yml", BRAINDUMP.format(id=uuid.uuid4(), folder=folder))
        ap.write(f"{name}/pegasus.properties", "pegasus.monitord.events = false\n")
        ap.write(f"{name}/my.notify", "")
        own = f"executable = {ap.work}/bin/pegasus-dagman"
        ap.run("condor_submit_dag", "-no_submit", "-a", own, "my.dag", cwd=folder, env=env)

    plain = ap.run("condor_submit", "my.dag.condor.sub", cwd=ap.work / "plain", env=env)
    guarded = ap.run("sh", "-ec", recipe("Pegasus"), cwd=folder, env=env)

    assert_only_the_plain_run_loses_nodes(ap, cluster_in(plain.stdout), cluster_in(guarded.stdout))
    states = (folder / "jobstate.log").read_text()
    assert states.count("POST_SCRIPT_SUCCESS") == hole.NODES
    assert "DAGMAN_FINISHED 0" in states
