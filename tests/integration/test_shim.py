"""The POST shim as a process, with a real Redis in each state that one can be in."""

import json
import os
import re
import resource
import shutil
import subprocess
import time

import psutil
import pytest
import redis

from dagwarden.dag.guard import prepare
from dagwarden.dag.invocation import Invocation
from dagwarden.files import replace_file
from dagwarden.state.home import Home
from dagwarden.store.endpoint import write_endpoint
from tests.support.guard_options import usual_options
from tests.support.redis_server import free_port
from tests.support.waiting import wait_until

KEY = "ab" * 16
# It fails the try with the code that it is given, and writes down its further arguments.
OWN_POST = '#!/bin/sh\ncode=$1; shift; echo "$*" >> calls; exit "$code"\n'


class Shim:
    """Runs the scripts of a guarded node as DAGMan would. Node `bare` has no POST of its own."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.home = folder, Home(folder / "the home", "ap")
        self.home.create()
        self.spool, self.endpoint = self.home.spool, self.home.endpoint
        replace_file(folder / "own", OWN_POST, mode=0o755)
        monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")

    def connect(self, server, url=None, **login):
        write_endpoint(self.endpoint, url or server.url)
        self.redis = redis.Redis(unix_socket_path=str(server.socket), **login)
        return server

    def guard(self, retries=0, lines="", **options):
        dag = f"JOB a j\nRETRY a {retries}\nSCRIPT POST a OWN\nJOB bare j\n{lines}\n"
        (self.folder / "x.dag").write_text(dag)
        (self.folder / "j").write_text("queue\n")
        options = usual_options(self.home, key=KEY, **options)
        self.guarded = prepare(Invocation.parse(["x.dag"], self.folder), options)
        return self

    def command(self, kind, node, macros):
        line = re.findall(rf"(?m)^SCRIPT .*{kind} {node} (.*)", self.guarded.dag.read_text())[-1]
        words = (macros.get(word, [word]) for word in line.split())
        return [str(each) for several in words for each in several]

    def post_command(self, result, *script, cluster=7, retry=0, job_result=0, name="a"):
        macros = {"$RETRY": [retry], "$JOBID": [f"{cluster}.0"]}
        macros |= {"$JOB": [name], "$RETURN": [job_result], "OWN": script or ["own", result]}
        return self.command("POST", "bare" if name == "bare" else "a", macros)

    def call(self, command, dagman="5.0", limit=None):
        env = {"CONDOR_ID": dagman}
        done = subprocess.run(
            command, env=env, cwd=self.folder, capture_output=True, preexec_fn=limit
        )
        assert done.stdout == b""
        return done.returncode

    def run(self, *arguments, dagman="5.0", limit=None, **options):
        return self.call(self.post_command(*arguments, **options), dagman, limit)

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def lose_python(self):
        shutil.rmtree(self.guarded.folder / "lib")

    def spooled(self):
        texts = {path.name: path.read_bytes() for path in self.spool.iterdir()}
        return {name: json.loads(text) for name, text in texts.items() if text}

    def enqueued(self):
        return [json.loads(entry[b"record"]) for _, entry in self.redis.xrange("dagwarden:1:inbox")]


@pytest.fixture
def shim(tmp_path, monkeypatch):
    return Shim(tmp_path, monkeypatch).guard()


def test_the_spool_and_redis_get_the_same_record(shim, start_redis):
    shim.guard(retries=1).connect(start_redis())
    before = time.time()
    assert shim.run(0, job_result=3, name='n"\\\x01œ\udcff', retry=1) == 0
    (record,) = shim.enqueued()
    assert shim.spooled() == {f"{KEY}.c7.json": record}
    assert record.pop("time") >= before - 0.001
    assert record == {
        "v": 1,
        "type": "completion",
        "dag": KEY,
        "id": "c7",
        "node": 'n"\\\x01œ\ufffd',
        "cluster": 7,
        "proc": 0,
        "retry": 1,
        "job_result": 3,
        "result": 0,
    }


def test_tries_without_a_job_have_ids_of_their_own(shim):
    shim.guard(retries=1)
    for options in ({}, {}, {"name": "b" * 300}, {"retry": 1}, {"dagman": "6.0"}):
        shim.run(1, job_result=-1001, **options)
    records = shim.spooled().values()
    assert len(records) == 4
    assert all(record["cluster"] == -1 and len(record["id"]) <= 64 for record in records)


@pytest.mark.parametrize(
    ("result", "ending"), [(0, 0), (3, 3), (214, 214), (-9, -9), (-11, -11), (-1002, 1)]
)
def test_a_bare_node_ends_as_its_job_did_where_a_process_can(shim, result, ending):
    assert shim.run(None, name="bare", job_result=result) == ending
    (record,) = wait_until(shim.spooled).values()
    assert (record["job_result"], record["result"]) == (result, result)
    assert not list(shim.folder.glob("core*"))


@pytest.mark.parametrize(
    ("script", "ending"), [("kill -11 $$", -11), ("kill -9 $$", -9), ("exit 139", 139)]
)
def test_a_node_ends_as_its_post_script_did(shim, script, ending):
    assert shim.run(None, "/bin/sh", "-c", script) == ending
    assert [record["result"] for record in shim.spooled().values()] == [ending]


def test_a_post_script_that_cannot_start_fails_as_it_does_under_dagman(shim):
    assert shim.run(None, "absent") == 1


@pytest.mark.parametrize("name", ["--", "*", "-n"])
def test_no_name_of_a_node_is_taken_for_anything_else(shim, name):
    assert shim.run(None, "own", 3, "--", "*", name=name) == 3
    assert shim.calls() == ["-- *"]
    assert [record["node"] for record in shim.spooled().values()] == [name]


def test_a_deferred_post_script_is_no_completion(shim):
    shim.guard(lines="SCRIPT DEFER 4 60 POST a OWN")

    assert (shim.run(4), shim.spooled()) == (4, {})
    assert (shim.run(0), len(shim.spooled())) == (0, 1)


def test_a_post_that_runs_twice_reports_under_one_id(shim, start_redis):
    shim.connect(start_redis())
    assert [shim.run(3), shim.run(3)] == [3, 3]
    assert [record["id"] for record in shim.enqueued()] == ["c7", "c7"]


def test_without_our_python_a_bare_node_keeps_its_result(shim):
    shim.lose_python()

    assert [shim.run(None, name="bare", job_result=result) for result in (0, 3)] == [0, 3]


def test_without_our_python_or_a_spare_try_a_signal_still_gets_through(shim):
    shim.guard(max_refunds=0).lose_python()

    assert shim.run(None, "/bin/sh", "-c", "kill -9 $$") == -9


@pytest.mark.parametrize("fault", ["killed", "frozen", "full", "password", "future", "garbage"])
def test_a_faulty_redis_changes_no_result(shim, start_redis, fault):
    server = shim.connect(start_redis())
    endpoint = shim.endpoint.read_bytes()
    {
        "killed": server.kill,
        "frozen": server.freeze,
        "full": lambda: shim.redis.config_set("maxmemory", 1),
        "password": lambda: shim.redis.config_set("requirepass", "changed"),
        "future": lambda: shim.endpoint.write_bytes(endpoint.replace(b"point 1", b"point 2")),
        "garbage": lambda: shim.endpoint.write_bytes(b"\xff"),
    }[fault]()
    assert [shim.run(0, cluster=6), shim.run(3)] == [0, 3]
    assert sorted(shim.spooled()) == [f"{KEY}.c6.json", f"{KEY}.c7.json"]


@pytest.mark.parametrize("fault", ["missing", "full", "hung"])
def test_a_faulty_spool_stops_no_record_and_changes_no_result(shim, start_redis, fault):
    shim.connect(start_redis())
    if fault == "missing":
        shim.spool.rmdir()
    elif fault == "hung":
        os.mkfifo(shim.spool / f"{KEY}.c7.json")
    assert shim.run(3, limit=no_room if fault == "full" else None) == 3
    assert [record["type"] for record in shim.enqueued()] == ["completion"]
    assert fault != "full" or shim.spooled() == {}


def no_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (60, 60))


def start(shim, *arguments):
    return subprocess.Popen(shim.post_command(*arguments), cwd=shim.folder, env={"CONDOR_ID": "5"})


def shim_and_script(running):
    """Once the user's script has written down its call."""
    (python,) = psutil.Process(running.pid).children()
    wait_until(lambda: python.status() == psutil.STATUS_SLEEPING)
    return python, python.children()[0]


GATED = ("/bin/sh", "-c", "echo >> calls; until [ -e go ]; do /bin/sleep 0.1; done")


def test_the_users_script_dies_with_the_script_that_dagman_started(shim):
    with start(shim, None, *GATED) as running:
        wait_until((shim.folder / "calls").exists)
        _, script = shim_and_script(running)
        running.kill()
    wait_until(lambda: not script.is_running() or script.status() == psutil.STATUS_ZOMBIE, 60)


def test_a_killed_shim_does_not_fail_the_node(shim):
    with start(shim, None, *GATED) as running:
        wait_until((shim.folder / "calls").exists)
        shim_and_script(running)[0].kill()
        wait_until(lambda: len(shim.calls()) == 2)
        (shim.folder / "go").touch()
    assert running.returncode == 0


def test_it_logs_in_as_an_acl_user_and_selects_a_database(shim, start_redis):
    port = free_port()
    user = ("--user", "shim", "on", ">p@ss word", "~*", "+@all")
    server = start_redis("--port", port, "--requirepass", "other", *user)
    shim.connect(server, f"redis://shim:p%40ss%20word@localhost:{port}/3", password="other", db=3)
    assert shim.run(3) == 3
    assert len(shim.enqueued()) == 1


def certificate(folder, name):
    openssl = shutil.which("openssl")
    assert openssl, "openssl is not on PATH"
    files = folder / f"{name}.crt", folder / f"{name}.key"
    kind = ("-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
    subject = ("-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1")
    command = [openssl, "req", *kind, *subject, "-out", files[0], "-keyout", files[1]]
    subprocess.run(command, check=True, capture_output=True)
    return files


def test_over_tls_it_talks_only_to_the_server_that_it_trusts(shim, start_redis):
    port = free_port()
    (public, secret), (other, _) = (certificate(shim.folder, name) for name in ("ours", "other"))
    files = ("--tls-cert-file", public, "--tls-key-file", secret, "--tls-ca-cert-file", public)
    server = start_redis("--tls-port", port, *files)
    url = f"rediss://127.0.0.1:{port}?ssl_certfile={public}&ssl_keyfile={secret}"
    shim.connect(server, f"{url}&ssl_ca_certs={other}")
    assert (shim.run(0), shim.enqueued()) == (0, [])
    for cluster, trust in enumerate((f"ssl_ca_certs={public}", "ssl_cert_reqs=none"), start=1):
        shim.connect(server, f"{url}&{trust}")
        # On a busy machine the handshake can outlast the shim's patience.
        wait_until(lambda n=cluster: shim.run(0, cluster=n) == 0 and n in clusters(shim), 60)


def clusters(shim):
    return {record["cluster"] for record in shim.enqueued()}
