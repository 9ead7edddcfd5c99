"""The manual's recipes for `dagwarden run`, with the real tools, and two bad pools of ten."""

import os
import subprocess
import sys

import pytest

from dagwarden.demo import scenario
from tests.e2e.test_recipes import recipe
from tests.support import reference
from tests.support.access_point import DAGWARDEN
from tests.support.waiting import wait_until

pytestmark = pytest.mark.soak  # it installs the tools

TASKS, WORKERS = 40, 20
# A broken pool fails whatever a tool has it run.
WRAPPER = """\
#!/bin/sh
grep -qFxf {folder}/broken "$_CONDOR_MACHINE_AD" && echo hole >> {folder}/wasted && exit 1
exec "$@"
"""
SNAKEFILE = f"""\
rule all:
    input: expand("done/{{n}}", n=range({TASKS}))
rule task:
    output: "done/{{n}}"
    resources: getenv=True
    shell: "sleep 3; echo ran >> {{output}}"
"""
TASK = """\
import os, time
def task(n, folder=os.path.abspath("done")):
    import time
    time.sleep(3)
    with open(f"{folder}/{n}", "a") as file:
        print("ran", file=file)
os.mkdir("done")
"""
PARSL = f"""{TASK}
import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import CondorProvider
blocks = dict(init_blocks={WORKERS}, min_blocks=0, max_blocks={WORKERS})
provider = CondorProvider(**blocks, worker_init=f"export PATH={{os.environ['PATH']}}")
executor = HighThroughputExecutor(provider=provider, address="127.0.0.1", max_workers_per_node=1)
with parsl.load(parsl.Config(executors=[executor], strategy="none")):
    [each.exception() for each in [parsl.python_app(task)(n) for n in range({TASKS})]]
"""
DASK = f"""{TASK}
from dask.distributed import Client, wait
from dask_jobqueue import HTCondorCluster
local = dict(dashboard=False, dashboard_address="127.0.0.1:0")
small = dict(cores=1, memory="1GB", disk="1MB", nanny=False, interface="lo")
with HTCondorCluster(n_workers={WORKERS}, scheduler_options=local, **small) as cluster:
    wait(Client(cluster).map(task, range({TASKS})))
"""
TOOLS = {
    "Snakemake": ("snakemake snakemake-executor-plugin-htcondor", "Snakefile", SNAKEFILE),
    "Parsl": ("parsl", "my_workflow.py", PARSL),
    "dask-jobqueue": ("dask-jobqueue", "my_analysis.py", DASK),
}


def installed(packages, folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", *packages.split()], check=True)
    return folder / "bin"


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_loses_no_job_and_runs_no_task_twice(start_pool, tmp_path, record_property, tool):
    packages, name, text = TOOLS[tool]
    path = f"{installed(packages, tmp_path / 'venv')}:{DAGWARDEN.parent}:{os.environ['PATH']}"
    (wrapper := tmp_path / "wrapper").write_text(WRAPPER.format(folder=tmp_path))
    wrapper.chmod(0o755)
    scenario.break_pools(tmp_path, scenario.BAD_POOLS)
    ap = start_pool(scenario.SLOTS, f"USER_JOB_WRAPPER = {wrapper}\nMEMORY = 40000")

    def run(way, command):
        """The jobs that failed, the attempts wasted, and how often each task ran to its end."""
        (wasted := tmp_path / "wasted").write_text("")
        folder = ap.write(f"{way}/{name}", text).parent
        said = ap.run("sh", "-c", command, cwd=folder, env={"PATH": path}, check=False)
        print(said.stderr[-3000:])
        ap.run("condor_rm", "-all", check=False)
        ap.run("condor_qedit", "-constraint", "true", "LeaveJobInQueue", "false", check=False)
        wait_until(lambda: not ap.queue("true", "ClusterId"), every=1)
        lost = len(
            ap.history(f'Iwd == "{folder}" && CompletionDate > 0 && ExitCode == 1', "ClusterId")
        )
        runs = [len(each.read_text().split()) for each in folder.glob("done/*")]
        record_property(way, figures := (lost, len(wasted.read_text().split()), len(runs)))
        return *figures[:2], runs

    guarded = recipe(tool)
    plain_lost, *_ = run("plain", guarded.removeprefix("dagwarden run -- "))
    lost, wasted, runs = run("run", guarded)

    assert plain_lost > 0 == lost
    assert runs == [1] * TASKS
    (workflow,) = ap.status()["dags"]
    assert set(reference.counts(reference.settled(ap, workflow["id"]), "failures")) >= {
        *scenario.BAD_POOLS
    }
    assert wasted <= 8
