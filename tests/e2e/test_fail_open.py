"""Parts of the guard go missing under a running DAG, which ends as it would have."""

import shutil
import subprocess
import sys

import pytest

from dagwarden.demo.pool import sites
from tests.e2e.differential.workspace import Workspace, exit_codes
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

# `a` has had its spare try by the time that `b` waits. `bad` fails, so there is a rescue file.
DAG = """\
JOB a job.sub
SCRIPT POST a act post:a 1,0
JOB b job.sub
VARS b end="gate"
JOB c {
executable = act
arguments = job:c 0
}
SCRIPT POST c act post:c 0
SUBDAG EXTERNAL s inner.dag
JOB bad job.sub
SCRIPT POST bad act post:bad 3
RETRY bad 1
PARENT a CHILD b
PARENT b CHILD c s bad
"""
TRIES = {"a": 2, "b": 1, "c": 1, "inner": 1, "bad": 3}


@pytest.fixture
def ap(start_pool):
    return start_pool(sites(2, 4), QUICK_DAGMAN)


def start(ap, name, python=sys.executable):
    workspace = Workspace(ap, name, {"x.dag": DAG, "inner.dag": "JOB inner job.sub\n"})
    workspace.python = python
    workspace.cluster = workspace.submit("x.dag")
    workspace.guard_folder = workspace.folder / "x.dag.dagwarden"
    return workspace


def check(ap, workspaces):
    for workspace in workspaces:
        workspace.open_gate("job:b")
    ended = exit_codes(ap)
    for workspace in workspaces:
        tries = {node: workspace.calls(f"job:{node}") for node in TRIES}
        assert (ended[workspace.cluster], tries) == (1, TRIES), workspace.folder.name
        rescue = set(workspace.statements("x.dag.rescue001")) - {"RETRY bad 1"}
        assert rescue == {"#   bad,<ENDLIST>", *(f"DONE {node}" for node in "abcs")}


def test_a_guard_folder_that_is_deleted_or_read_only(ap):
    deleted, restarted, read_only = workspaces = [
        start(ap, name) for name in ("deleted", "restarted", "read-only")
    ]
    wait_until(lambda: all(workspace.calls("job:b") for workspace in workspaces))

    for workspace in (deleted, restarted):
        workspace.run("rm", "-rf", workspace.guard_folder, check=False)
    wait_until((restarted.guard_folder / "condor_dagman").exists)
    restarted.hold_and_release(restarted.cluster)
    read_only.hold_and_release(
        read_only.cluster, lambda: read_only.run("chmod", "-R", "a-w", read_only.guard_folder)
    )

    check(ap, workspaces)
    assert "without the wrapper" in (read_only.folder / "x.dag.lib.err").read_text()


def test_a_python_that_is_removed(ap, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "venv", "--copies", "--without-pip", tmp_path], check=True
    )
    python = tmp_path / "bin/python"
    running, restarted = workspaces = [start(ap, n, python) for n in ("running", "restarted")]
    wait_until(lambda: all(workspace.calls("job:b") for workspace in workspaces))
    assert str(python) in (running.guard_folder / "guard.json").read_text()

    shutil.rmtree(tmp_path / "bin")
    restarted.hold_and_release(restarted.cluster)

    check(ap, workspaces)
