"""The POST shim as a process, with a real Redis in each state that one can be in."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
import redis

from dagwarden.store.endpoint import write_endpoint
from dagwarden_shim import post
from tests.support.redis_server import free_port
from tests.support.waiting import wait_until

KEY = "ab" * 16
STOP, DEFER, SPARE = 213, 214, 1


class Shim:
    def __init__(self, folder):
        self.folder = folder
        self.spool, self.refund_files = folder / "the spool", folder / "ledgers"
        self.endpoint = folder / "endpoint"
        self.spool.mkdir()
        self.refund_files.mkdir()

    def connect(self, server, url=None, **login):
        write_endpoint(self.endpoint, url or server.url)
        self.redis = redis.Redis(unix_socket_path=str(server.socket), **login)
        self.redis.set(f"dagwarden:1:dag:{KEY}:home", "h")
        self.redis.set("dagwarden:1:ap:h:alive", 1)
        return server

    def decide(self, letters):
        self.redis.hset(f"dagwarden:1:dag:{KEY}:rulings", mapping=letters)

    def command(self, result, *script, cluster=7, retry=0, budget=1, node="a", status=0, **terms):
        waiting = (terms.get("patience", 20), terms.get("in_place", 0))
        numbers = (budget, 2, 0, 0, 0, STOP, SPARE, DEFER, 0, *waiting)
        places = (KEY, "s+", self.spool, self.endpoint, self.refund_files)
        words = (
            "post",
            ",".join(map(str, numbers)),
            node,
            retry,
            f"{cluster}.0",
            result,
            -1,
            status,
        )
        return [sys.executable, "-IS", post.__file__, *map(str, (*places, *words, *script))]

    def run(self, *arguments, dagman="5.0", limit=None, **options):
        done = subprocess.run(
            self.command(*arguments, **options),
            env={"CONDOR_ID": dagman},
            cwd=self.folder,
            capture_output=True,
            preexec_fn=limit,
        )
        assert (done.stdout, done.stderr) == (b"", b"")
        return done.returncode

    def spooled(self):
        return {path.name: json.loads(path.read_bytes()) for path in self.spool.iterdir()}

    def enqueued(self):
        return [json.loads(entry[b"record"]) for _, entry in self.redis.xrange("dagwarden:1:inbox")]


def last_word(shim):
    """Run a node's failing last try as DAGMan would, for as long as it defers."""
    return wait_until(lambda: (status := shim.run(3, budget=0, patience=500)) != DEFER and status)


@pytest.fixture
def shim(tmp_path):
    return Shim(tmp_path)


def test_the_spool_and_redis_get_the_same_record(shim, start_redis):
    shim.connect(start_redis())
    before = time.time()
    assert shim.run(3, "/bin/true", node='n"\\\x01œ\udcff', retry=1) == 0
    (record,) = shim.enqueued()
    assert shim.spooled() == {f"{KEY}.c7.json": record}
    assert record.pop("time") >= before - 0.001
    assert record == {
        "v": 1,
        "type": "completion",
        "dag": KEY,
        "id": "c7",
        "node": 's+n"\\\x01œ\ufffd',
        "cluster": 7,
        "proc": 0,
        "retry": 1,
        "job_result": 3,
        "result": 0,
    }


def test_tries_without_a_job_have_ids_of_their_own(shim):
    for options in ({}, {}, {"node": "b" * 300}, {"retry": 1}, {"dagman": "6.0"}):
        shim.run(-1001, **options)
    records = shim.spooled().values()
    assert len(records) == 4
    assert all(record["cluster"] == -1 and len(record["id"]) <= 64 for record in records)


@pytest.mark.parametrize(
    ("result", "ending"),
    [
        (0, 0),
        (3, 3),
        (-9, -9),
        (-11, -11),
        (-13, -13),
        (-1002, SPARE),
        (STOP, SPARE),
        (DEFER, SPARE),
    ],
)
def test_it_ends_as_the_job_did_where_a_process_can(shim, result, ending):
    assert shim.run(result) == ending
    assert not list(shim.folder.glob("core*"))


@pytest.mark.parametrize("fault", ["killed", "frozen", "full", "password", "future", "garbage"])
def test_a_faulty_redis_refunds_nothing_and_changes_no_result(shim, start_redis, fault):
    server = shim.connect(start_redis())
    shim.decide({7: "r"})
    endpoint = shim.endpoint.read_bytes()
    {
        "killed": server.kill,
        "frozen": server.freeze,
        "full": lambda: shim.redis.config_set("maxmemory", 1),
        "password": lambda: shim.redis.config_set("requirepass", "changed"),
        "future": lambda: shim.endpoint.write_bytes(endpoint.replace(b"point 1", b"point 2")),
        "garbage": lambda: shim.endpoint.write_bytes(b"\xff"),
    }[fault]()
    assert [shim.run(0, cluster=6), shim.run(3), last_word(shim)] == [0, 3, STOP]
    assert sorted(shim.spooled()) == [f"{KEY}.c6.json", f"{KEY}.c7.json"]


def no_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))


@pytest.mark.parametrize("fault", ["missing", "full", "read-only", "hung"])
def test_a_faulty_spool_stops_neither_the_record_nor_the_refund(shim, start_redis, fault):
    shim.connect(start_redis())
    shim.decide({7: "r"})
    if fault == "missing":
        shim.spool.rmdir()
    elif fault == "read-only":  # even for root
        shim.spool = "/proc/self"
    elif fault == "hung":
        os.mkfifo(shim.spool / f"{KEY}.c7.json")
    assert shim.run(3, budget=0, limit=no_room if fault == "full" else None) == 3
    assert [record["type"] for record in shim.enqueued()] == ["completion", "refund"]
    assert fault != "full" or shim.spooled() == {}


def test_a_post_that_runs_twice_is_refunded_once(shim, start_redis):
    shim.connect(start_redis())
    shim.decide({7: "r", 8: "c"})
    assert [shim.run(3, budget=0), shim.run(3, budget=0)] == [3, 3]
    assert [record["id"] for record in shim.enqueued()] == ["c7", "r7", "c7"]
    assert shim.run(3, budget=0, cluster=8, retry=1) == STOP


def test_refunds_stay_with_their_dagman_and_outlast_the_service(shim, start_redis):
    server = shim.connect(start_redis())
    shim.decide({7: "r"})
    shim.run(3)
    server.kill()
    assert shim.run(3, cluster=8, retry=1) == 3
    assert shim.run(3, cluster=8, retry=1, dagman="6.0") == STOP


@pytest.mark.parametrize("letter", ["p", "?"])
def test_only_a_last_try_waits_and_the_users_post_runs_once(shim, start_redis, letter):
    shim.connect(start_redis())
    shim.decide({6: "c", 7: letter})
    script = ("/bin/sh", "-c", "echo >> calls; exit 4")
    assert shim.run(3, node="b") == 3
    assert shim.run(3, node="c", budget=0, status=4) == STOP
    assert shim.run(3, node="d", budget=0, patience=0) == STOP
    assert [shim.run(0, *script, budget=0), shim.run(0, *script, budget=0)] == [DEFER, DEFER]
    shim.decide({7: "r"})
    assert shim.run(0, *script, budget=0) == 4
    assert (shim.folder / "calls").read_text() == "\n"


def test_a_wait_outlasts_a_frozen_redis_but_not_a_dead_one(shim, start_redis):
    server = shim.connect(start_redis())
    shim.decide({7: "p"})
    assert shim.run(3, budget=0, patience=500) == DEFER
    server.freeze()
    assert shim.run(3, budget=0, patience=500) == DEFER
    server.kill()
    assert shim.run(3, budget=0, patience=500) == STOP


def backdate(shim, seconds):
    """As if node a had begun to wait, and last been answered, so much earlier."""
    refunds = post.RefundFile(str(shim.refund_files), "a", "5")
    refunds.waiting[2:] = [moment - seconds for moment in refunds.waiting[2:]]
    refunds.save()


@pytest.mark.parametrize(
    ("letter", "waited", "status"),
    [("p", 600, STOP), ("?", 600, STOP), ("d", 600, DEFER), ("d", 4000, STOP)],
)
def test_only_a_wait_on_a_suspect_outlasts_the_patience_and_not_for_ever(
    shim, start_redis, letter, waited, status
):
    shim.connect(start_redis())
    shim.decide({7: letter})
    assert shim.run(3, budget=0, patience=500) == DEFER
    backdate(shim, waited)

    assert shim.run(3, budget=0, patience=500) == status


def test_a_long_wait_outlasts_a_slow_answer_but_not_a_long_silence(shim, start_redis):
    server = shim.connect(start_redis())
    shim.decide({7: "d"})
    shim.run(3, budget=0, patience=500)
    backdate(shim, 600)
    assert shim.run(3, budget=0, patience=500) == DEFER

    server.freeze()
    assert shim.run(3, budget=0, patience=500) == DEFER
    backdate(shim, 600)
    assert shim.run(3, budget=0, patience=500) == STOP


def test_a_wait_on_a_suspect_holds_none_of_dagmans_post_places(shim, start_redis):
    shim.connect(start_redis())
    shim.decide({7: "d"})

    assert shim.run(3, budget=0, in_place=1, patience=2) == STOP


def test_the_record_says_whether_the_node_has_another_try(shim):
    shim.run(3, cluster=7, retry=0)
    shim.run(3, cluster=8, retry=1)

    told = {record["cluster"]: record.get("has_retry") for record in shim.spooled().values()}
    assert told == {7: True, 8: None}


def test_one_slow_answer_does_not_cost_a_node_its_refund(shim, start_redis):
    server = shim.connect(start_redis())
    shim.decide({7: "r"})
    server.freeze()
    assert shim.run(3, budget=0, patience=500) == DEFER
    server.thaw()
    assert last_word(shim) == 3


def test_it_waits_in_place_where_the_users_defer_is_too_slow(shim, start_redis):
    shim.connect(start_redis())
    shim.decide({7: "p"})
    with subprocess.Popen(shim.command(3, budget=0, in_place=1, patience=500)) as waiting:
        wait_until(lambda: len(shim.enqueued()) > 1)
        shim.decide({7: "r"})
    assert waiting.returncode == 3


def test_the_users_script_dies_with_the_shim(shim):
    with subprocess.Popen(shim.command(0, "/bin/sleep", "600")) as running:
        process = psutil.Process(running.pid)
        (script,) = wait_until(process.children)
        wait_until(lambda: process.status() == psutil.STATUS_SLEEPING)
        running.send_signal(signal.SIGKILL)
    wait_until(lambda: not script.is_running() or script.status() == psutil.STATUS_ZOMBIE, 60)


def test_it_logs_in_as_an_acl_user_and_selects_a_database(shim, start_redis):
    port = free_port()
    user = ("--user", "shim", "on", ">p@ss word", "~*", "+@all")
    server = start_redis("--port", port, "--requirepass", "other", *user)
    shim.connect(server, f"redis://shim:p%40ss%20word@localhost:{port}/3", password="other", db=3)
    shim.decide({7: "r"})
    assert shim.run(3, budget=0) == 3
    assert len(shim.enqueued()) == 2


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
