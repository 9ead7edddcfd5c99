"""Rescue, recovery and removal of a guarded DAG, with plain condor_submit_dag taking turns."""

import re
import shutil

import psutil
import pytest

from dagwarden.dag.guard import key_of, node_logs
from dagwarden.demo.pool import sites
from tests.e2e.differential.workspace import JOB, QUICK, Workspace, exit_codes, home_of
from tests.support.waiting import wait_until

CHAIN = """\
JOB a job.sub
JOB b job.sub
VARS b end="{}"
RETRY b 1
JOB c job.sub
PARENT a CHILD b
PARENT b CHILD c
"""
REVIVE = """\
#!/bin/sh
cd '{}' && : >> alive
for _ in $(seq 600); do
    [ -e report ] && echo >> alive && exit 1
    sleep 0.5
done
"""
OUTER = "SUBDAG EXTERNAL s x.dag\n"


@pytest.fixture
def access_point(start_pool):
    return start_pool(sites(2, 4), QUICK)


def chain(access_point, name, endings):
    return Workspace(access_point, name, {"x.dag": CHAIN.format(endings), "outer.dag": OUTER})


def tries(workspace):
    return [workspace.calls(f"job:{node}") for node in "abc"]


def rescued(version):
    """From 25.8, a rescue file holds no RETRY line that would only repeat the DAG's."""
    return ["DONE a"] if version >= (25, 8) else ["DONE a", "RETRY b 1"]


def dagman_of(workspace):
    """The real DAGMan, which is the innermost process that was given the lock file."""
    running = [
        process
        for process in psutil.process_iter(["cwd", "cmdline"])
        if process.info["cwd"] == str(workspace.folder) and "x.dag.lock" in process.info["cmdline"]
    ]
    return max(running, key=lambda process: len(process.parents()))


def test_either_command_resumes_the_other_with_the_users_budget(access_point, version):
    guarded, plain = Workspace.submit, Workspace.submit_plain

    def copy(workspace, dag):
        return workspace.submit(dag, hand_over_copy=True)

    turns = {
        "guarded-first": ("x.dag", guarded, plain, guarded),
        "plain-first": ("x.dag", plain, guarded, plain),
        "sub-dag": ("outer.dag", guarded, plain, guarded),
        "copy": ("x.dag", plain, copy, guarded),
    }
    workspaces = {name: chain(access_point, name, "1,1,1,1,0") for name in turns}
    for turn, (code, expected) in enumerate([(1, [1, 2, 0]), (1, [1, 4, 0]), (0, [1, 5, 1])], 1):
        clusters = {n: turns[n][turn](workspaces[n], turns[n][0]) for n in turns}
        ended = exit_codes(access_point)
        seen = {name: (ended[clusters[name]], tries(workspaces[name])) for name in turns}
        assert seen == dict.fromkeys(turns, (code, expected))
    for workspace in workspaces.values():
        for rescue in ("x.dag.rescue001", "x.dag.rescue002"):
            assert workspace.statements(rescue) == ["#   b,<ENDLIST>", *rescued(version)]
        assert (workspace.folder / "x.dag").read_text() == CHAIN.format("1,1,1,1,0")


def test_a_dag_survives_holds_kills_and_second_submissions(access_point, version):
    home = home_of(access_point)
    home.state.mkdir()
    home.revive.write_text(REVIVE.format(access_point.work))
    home.revive.chmod(0o755)
    held, killed, removed, halted, plain = (
        chain(access_point, name, "gate")
        for name in ("held", "killed", "removed", "halted", "plain")
    )
    clusters = {workspace: workspace.submit("x.dag") for workspace in (held, killed, halted)}
    clusters[removed] = removed.submit("outer.dag")
    clusters[plain] = plain.submit_plain("x.dag")
    wait_until(lambda: all(workspace.calls("job:b") for workspace in clusters))

    def refused(workspace):
        second = workspace.guard("-force", "x.dag", key="0" * 32, check=False)
        return second.returncode == 1 and "already in the queue" in second.stderr

    assert refused(held)
    assert refused(plain)
    assert not (plain.folder / "x.dag.dagwarden").exists()
    assert held.hold_and_release(clusters[held], meanwhile=lambda: refused(held))
    assert key_of(held.folder / "x.dag.dagwarden") == held.key

    dagman_of(killed).parent().kill()
    wait_until(lambda: "RECOVERY" in (killed.folder / "x.dag.dagman.out").read_text())

    removed.run("condor_rm", clusters[removed])
    wait_until(lambda: not access_point.queue(f"ClusterId == {clusters[removed]}", "ClusterId"))
    halted.write({"x.dag.halt": ""})
    for workspace in clusters:
        workspace.open_gate("job:b")

    ended = exit_codes(access_point)
    for workspace in (held, killed, plain):
        assert (ended[clusters[workspace]], tries(workspace)) == (0, [1, 1, 1])
    for workspace in (held, killed):
        assert sorted(record["node"] for record in workspace.records("completion")) == list("abc")
        ((_, log),) = node_logs(workspace.folder / "x.dag.dagwarden")
        assert log.samefile(workspace.folder / "x.dag.nodes.log")
    assert tries(halted) == [1, 1, 0]
    assert re.search("halt file|_HALTED", (halted.folder / "x.dag.dagman.out").read_text())
    assert removed.statements("x.dag.rescue001")[1:] == rescued(version)
    # Four root DAGMans and two restarts each began a service, which outlived them.
    (access_point.work / "report").touch()
    wait_until(lambda: (access_point.work / "alive").read_text() == "\n" * 6, 60)


def test_a_damaged_guard_fails_open_and_a_lost_queue_is_recovered(access_point):
    damaged = {}
    for part in ("lib", "lib/dagwarden/dag", "root"):
        workspace = damaged[part] = chain(access_point, part.replace("/", "-"), "0")
        workspace.guard("-no_submit", "outer.dag")
        shutil.rmtree(workspace.folder / "outer.dag.dagwarden" / part)
        (workspace.folder / "outer.dag.dagwarden" / part).touch()
        workspace.run("condor_submit", "outer.dag.condor.sub")

    guarded, plain = (chain(access_point, name, "gate,0") for name in ("guarded", "plain"))
    clusters = {guarded: guarded.submit("x.dag"), plain: plain.submit_plain("x.dag")}
    for workspace, cluster in clusters.items():
        wait_until(lambda workspace=workspace: workspace.calls("job:b"))
        # A DAGMan that is removed while it is held leaves its lock file, and no rescue file.
        workspace.hold(cluster)
        workspace.run("condor_rm", cluster)
    exit_codes(access_point)
    clusters = [workspace.submit("-update_submit", "x.dag") for workspace in clusters]

    ended = exit_codes(access_point)
    assert [ended[cluster] for cluster in clusters] == [0, 0]
    assert tries(guarded) == tries(plain) == [1, 2, 1]
    assert len(guarded.records("completion")) == 4
    assert "recovers an unguarded run" in (plain.folder / "x.dag.lib.err").read_text()
    for part, workspace in damaged.items():
        assert (tries(workspace), workspace.records("completion")) == ([1, 1, 1], []), part


def test_a_log_that_dagman_may_need_is_kept(access_point):
    recovered, mistyped, forced = (chain(access_point, n, "0") for n in ("done", "typo", "forced"))
    noted = chain(access_point, "noted", "0")
    # With notes of the user's own on every job, a log passes for that of a plain run.
    noted.write({"job.sub": JOB + "submit_event_user_notes = mine\nqueue\n"})
    workspaces = (recovered, noted, mistyped, forced)
    for workspace in workspaces:
        workspace.submit("x.dag")
    exit_codes(access_point)
    logs = {workspace: workspace.folder / "x.dag.nodes.log" for workspace in workspaces}
    before = {workspace: log.read_text() for workspace, log in logs.items()}

    # DAGMan stops at splices that do not exist, before it touches the log.
    mistyped.write({"x.dag": CHAIN.format("0") + "CONNECT left right\n"})
    clusters = [each.submit("-update_submit", "-DoRecovery", "x.dag") for each in workspaces[:2]]
    clusters += [each.submit("-force", "x.dag") for each in workspaces[2:]]

    ended = exit_codes(access_point)
    assert [ended[cluster] for cluster in clusters] == [0, 0, 1, 0]
    assert [tries(workspace) for workspace in workspaces] == [[1, 1, 1]] * 3 + [[2, 2, 2]]
    assert [before[each] in logs[each].read_text() for each in workspaces] == [True] * 3 + [False]
    # The service is shown a log that this run has recovered or begun, and never another run's.
    shown = [node_logs(each.folder / "x.dag.dagwarden")[0][1].exists() for each in workspaces]
    assert shown == [True, False, False, True]
    assert "recovers an unguarded run" in (noted.folder / "x.dag.lib.err").read_text()


def test_a_dag_that_runs_under_another_schedd_is_refused_by_its_lock(access_point, start_pool):
    running = chain(access_point, "running", "gate")
    running.submit_plain("x.dag")
    wait_until(lambda: running.calls("job:b"))
    running.access_point = start_pool(sites(1, 1))
    second = running.guard("-force", "x.dag", check=False)
    assert f"already runs, as process {dagman_of(running).pid}." in second.stderr
