"""Two users run one DAG file in turn."""

import os

import pytest

from dagwarden.errors import DagError

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give a folder away.")
DAG = {"x.dag": "JOB a a.sub\n", "a.sub": "executable = /bin/true\nqueue\n"}
ANOTHER = 54321


def test_each_has_a_guard_folder_and_keeps_it(guard, tmp_path):
    theirs = guard(DAG).folder
    os.chown(theirs, ANOTHER, -1)
    manifest = (theirs / "guard.json").read_text()

    mine = guard(DAG, key="b" * 32).folder

    assert mine == tmp_path / "x.dag.dagwarden-0"
    assert (theirs / "guard.json").read_text() == manifest
    theirs.rename(tmp_path / "gone")
    assert guard(DAG).folder == mine


def test_a_folder_that_another_has_made_in_our_name_is_refused(guard, tmp_path):
    for name in ("x.dag.dagwarden", "x.dag.dagwarden-0"):
        (tmp_path / name).mkdir()
        os.chown(tmp_path / name, ANOTHER, -1)
    with pytest.raises(DagError, match="dagwarden-0: Another user owns this guard folder"):
        guard(DAG)


def test_a_run_of_the_others_copy_is_noticed(guard):
    theirs = guard(DAG)
    os.chown(theirs.folder, ANOTHER, -1)
    theirs.dag.with_name("x.dag.lock").touch()
    with pytest.raises(DagError, match="This DAG has a lock file"):
        guard(DAG)
