"""The launcher of a JOB that may be DAGMan still runs the user's program when our Python cannot."""

import shutil
import subprocess

import pytest


@pytest.fixture
def launch(guard, tmp_path):
    folder = guard({"x.dag": "JOB a a.sub"}).folder
    shutil.rmtree(folder / "lib")
    for place in ("submitted", "iwd"):
        (tmp_path / place).mkdir()
        (tmp_path / place / "my run").write_text(f'#!/bin/sh\nprintf "%s|" {place} "$@"\nexit 2\n')
        (tmp_path / place / "my run").chmod(0o755)

    def run(program, *arguments, more=""):
        ad = f'DagwardenProgram = "{program}"\nDagwardenSubmitDir = "{tmp_path}/submitted"\n{more}'
        (tmp_path / "ad").write_text(ad)
        return subprocess.run(
            [folder / "root/job/condor_dagman", *arguments],
            cwd=tmp_path / "iwd",
            env={"_CONDOR_JOB_AD": str(tmp_path / "ad"), "CONDOR_ID": "7.0", "PATH": "/absent"},
            capture_output=True,
            text=True,
        )

    return run


@pytest.mark.parametrize(
    ("more", "place"), [("", "submitted"), ("TransferExecutable = false\n", "iwd")]
)
def test_another_program_runs_from_where_htcondor_would_take_it(launch, more, place):
    done = launch("my run", "-dag", "a b", more=more)
    assert (done.returncode, done.stdout, done.stderr) == (2, f"{place}|-dag|a b|", "")


def test_dagman_runs_on_the_users_files_and_that_is_said(launch):
    done = launch("my run", "-Dag", "y.dag", "-l", ".")
    assert (done.returncode, done.stdout) == (2, "submitted|-Dag|y.dag|-l|.|")
    assert "without the wrapper" in done.stderr


def test_a_missing_program_fails_the_node_and_is_named(launch):
    done = launch("/absent/condor_dagman", "-Dag", "y.dag")
    assert done.returncode == 1
    assert "/absent/condor_dagman is missing" in done.stderr
