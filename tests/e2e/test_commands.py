"""Bad input, and homes that are not the usual kind."""

import os
import shutil
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dagwarden.daemon import children
from dagwarden.demo import scenario
from dagwarden.demo.pool import sites
from dagwarden.state.home import Home
from tests.support import reference
from tests.support.access_point import DAGWARDEN
from tests.support.redis_server import free_port
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until


def path_without(ap, folder, *hidden):
    folder.mkdir()
    for program in (p for each in ap.pool.env["PATH"].split(":") for p in Path(each).glob("*")):
        if program.name not in hidden and not (folder / program.name).is_symlink():
            (folder / program.name).symlink_to(program)
    return str(folder)


def test_bad_input_gets_a_place_and_a_remedy_and_nothing_is_submitted(start_pool, tmp_path):
    ap = start_pool(sites(1, 1))
    scenario.write(ap.work, nodes=1)
    ap.write("locked.dag", "JOB a job.sub\n", 0o200)
    no_redis = {"PATH": path_without(ap, tmp_path / "a", "redis-server", "valkey-server")}
    no_condor = {"PATH": path_without(ap, tmp_path / "b", "condor_q", "condor_submit_dag")}

    def refused(*words, settings="", status=1, env=None):
        ap.configure(settings)
        done = ap.dagwarden(*words, env=env, check=False)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
        return done.stderr

    assert "absent.dag: Cannot read" in refused("submit", "absent.dag")
    assert "locked.dag: Cannot read" in refused("prepare", "locked.dag")
    assert "-maxjobs needs a whole number" in refused(
        "submit", "work.dag", "-maxjobs", "x", status=2
    )
    assert 'toml:2: "rul" is not a setting. Did you mean rule?' in refused(
        "submit", "work.dag", settings="\nrul = 1"
    )
    assert "--max-refunds: " in refused("submit", "work.dag", "--max-refunds", "-1")
    assert "Install Redis" in refused("submit", "work.dag", env=no_redis)
    assert "not on PATH" in refused("submit", "work.dag", env=no_condor)
    closed = f"127.0.0.1:{free_port()}"
    said = refused("submit", "work.dag", settings=f'redis_url = "redis://:secret@{closed}"')
    assert closed in said and "secret" not in said
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Set another port" in refused(
            "submit", "work.dag", settings=f"port = {taken.getsockname()[1]}"
        )
    assert "knows no such DAG" in refused("exclude", "wrok.dag", "pool0")
    assert "90s" in refused("exclude", "work.dag", "pool0", "--for", "soon", status=2)
    assert "No DAGMan job" in refused("watch", "work.dag")
    assert "No job event" in refused("replay", "work.dag")
    assert "needs a shared Redis" in refused("worker")
    ap.write("work.dag.condor.sub", "")
    assert "Nothing was submitted" in refused("submit", "work.dag")
    assert not ap.queue("true", "ClusterId")
    assert ap.status()["dags"] == []

    ap.run("condor_off", "-fast", "-daemon", "schedd")
    wait_until(lambda: ap.run("condor_q", check=False).returncode)
    assert "Cannot reach a schedd" in refused("submit", "work.dag", "-force")


def test_with_no_settings_in_a_long_home_the_pool_attribute_is_picked_and_named(start_pool):
    ap = start_pool([{"GLIDEIN_ResourceName": name} for name in "ab"], QUICK_DAGMAN)
    ap.home /= "a long name with blanks, für alle Fälle " * 4
    scenario.write(ap.work, nodes=2, seconds=1)

    said = ap.dagwarden("submit", scenario.DAG).stderr

    assert "GLIDEIN_ResourceName" in said
    home = Home(ap.home, Home.locate().host)
    sockets = home.redis_socket.parent
    assert stat.S_IMODE(sockets.stat().st_mode) == 0o700
    ap.wait_for_exit(1)
    dag = reference.settled(ap, 1)
    assert dag["completions"] == reference.counts(dag, "successes").total() == 2
    assert {pool["name"] for pool in dag["pools"]} <= {"a", "b"}
    pids = children.recorded(home).values()
    ap.dagwarden("down")
    assert not any(map(children.is_alive, pids))
    assert not sockets.exists()
    ap.run("condor_off", "-fast", "-daemon", "startd")
    wait_until(lambda: not ap.run("condor_status", "-af", "Name").stdout)
    assert "told apart by Machine" in ap.dagwarden("prepare", scenario.DAG).stderr


def test_access_points_that_share_a_home_each_have_their_own_service(tmp_path):
    def on(host, command):
        script = f"hostname {host} && exec {DAGWARDEN} {command}"
        env = os.environ | {"DAGWARDEN_HOME": str(tmp_path)}
        return subprocess.run(
            ["unshare", "-Uru", "sh", "-c", script], env=env, capture_output=True, text=True
        )

    try:
        first, second = (on(host, "up").stdout for host in ("one", "two"))
        assert (
            first.startswith("http://127.0.0.1:")
            and second.startswith("http://")
            and first != second
        )
        on("one", "down")
        assert on("one", "status").stdout.startswith("The service is away")
        assert on("two", "status").stdout.startswith("The service is running")
    finally:
        on("one", "down"), on("two", "down")


def test_in_the_foreground_the_service_ends_whole_at_sigterm(tmp_path):
    env, home = os.environ | {"DAGWARDEN_HOME": str(tmp_path)}, Home(tmp_path, Home.locate().host)
    with subprocess.Popen([DAGWARDEN, "up", "--foreground"], env=env) as service:
        try:
            pids = wait_until(lambda: len(found := children.recorded(home)) == 7 and found)
            again = subprocess.run([DAGWARDEN, "up", "--foreground"], env=env, capture_output=True)
            assert b"running already" in again.stderr
        finally:
            service.terminate()
    assert service.returncode == 0
    assert not any(map(children.is_alive, pids.values()))


def test_a_submit_waits_only_for_another_of_the_same_dag(start_pool):
    ap = start_pool(sites(1, 1), "START = false")
    for name in ("slow", "quick"):
        scenario.write(ap.work / name, nodes=1)
    waits = f"touch {ap.work}/began\nuntil [ -e {ap.work}/go ]; do sleep 0.1; done"
    real = shutil.which("condor_submit_dag")
    ap.write("bin/condor_submit_dag", f'#!/bin/sh\n{waits}\nexec {real} "$@"\n', 0o755)
    slow = {"cwd": ap.work / "slow", "check": False}
    slow["env"] = {"PATH": f"{ap.work}/bin:{ap.pool.env['PATH']}"}

    with ThreadPoolExecutor() as others:
        twins = [others.submit(ap.dagwarden, "submit", scenario.DAG, **slow) for _ in range(2)]
        try:
            wait_until((ap.work / "began").exists)
            quick = others.submit(ap.submit, scenario.DAG, cwd=ap.work / "quick")
            wait_until(quick.done)
        finally:
            ap.write("go", "")

    assert quick.result() == 1
    assert sorted(twin.result().returncode for twin in twins) == [0, 1]
