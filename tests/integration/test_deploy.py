"""The systemd units and the Redis configuration, each with its own tool."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from dagwarden.store.connection import RedisError, connect
from dagwarden.store.inbox import Inbox
from deploy.tools.checkers import program
from tests.support.access_point import DAGWARDEN
from tests.support.redis_server import RedisServer, free_port
from tests.support.waiting import wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
UNITS = sorted(DEPLOY.glob("systemd/*/*.service"))


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
def test_systemd_has_no_complaint(unit, tmp_path):
    copy = shutil.copy(unit, tmp_path / unit.name.replace("@", "@alice"))
    scope = "--user" if unit.parent.name == "user" else "--system"
    command = [program("systemd-analyze"), scope, "--man=no", "verify", copy]

    env = os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)}
    done = subprocess.run(command, env=env, capture_output=True, text=True)

    # It only warns of a key that it does not know, and may also warn of the machine's own units.
    assert [line for line in done.stderr.splitlines() if "dagwarden" in line] == []
    assert done.returncode == 0, done.stderr


@pytest.fixture
def site_redis(search_path):
    """The shipped redis.conf and users.acl, with a password added and this test's own places."""
    server, port = RedisServer(), free_port()
    acl = server.folder / "users.acl"
    acl.write_text((DEPLOY / "redis/users.acl").read_text().rstrip() + " >secret\n")
    config = (DEPLOY / "redis/redis.conf").read_text().replace("6379", str(port))
    config = re.sub("/etc/redis|/var/lib/redis", str(server.folder), config)
    (server.folder / "redis.conf").write_text(config)
    server.options = ["--include", server.folder / "redis.conf"]
    server.url = f"redis://dagwarden:secret@127.0.0.1:{port}"
    yield server.start()
    server.remove()


class Host:
    """Runs a unit's commands as systemd would, less its sandbox."""

    def __init__(self, home, redis_url, stack):
        home.mkdir()
        (home / "dagwarden.toml").write_text(f'redis_url = "{redis_url}"\nworkers = 1\n')
        (home / "dagwarden.toml").chmod(0o600)
        self.home, self._stack = home, stack
        self._env = {"PATH": f"{DAGWARDEN.parent}:{os.defpath}", "DAGWARDEN_HOME": str(home)}

    def start(self, unit):
        commands = re.findall(r"^ExecStart\w*=(.*)", (DEPLOY / unit).read_text(), re.MULTILINE)
        for before in commands[:-1]:
            subprocess.run(before.split(), env=self._env, check=True)
        process = subprocess.Popen(commands[-1].split(), env=self._env)
        self._stack.callback(stop, process)
        return process

    def run(self, *arguments):
        command = [DAGWARDEN, *arguments]
        return subprocess.run(command, env=self._env, capture_output=True, text=True).stdout

    def status(self):
        return json.loads(self.run("status", "--json"))

    def service(self):
        return self.status()["service"]


def stop(process):
    process.terminate()
    return process.wait()


def test_a_site_runs_on_the_shipped_redis_and_the_units_commands(site_redis, tmp_path):
    inbox = Inbox(connect(site_redis.url, 60))
    with ExitStack() as stack:
        counting = Host(tmp_path / "counting", site_redis.url, stack)
        worker = counting.start("systemd/site/dagwarden-worker.service")
        inbox.send("not JSON")
        wait_until(lambda: not inbox.backlog())
        assert stop(worker) == 0
        assert os.listdir(counting.home) == ["dagwarden.toml"]  # the unit makes it read-only

        access_point = Host(tmp_path / "ap", site_redis.url, stack)
        supervisor = access_point.start("systemd/site/dagwarden@.service")
        wait_until(lambda: (s := access_point.service())["following"] and s["beat_age"], every=1)
        ours = [line for line in access_point.run("doctor").splitlines() if " redis " in line]
        assert [line.split()[0] for line in ours] == ["ok"] * 4
        stop(site_redis.process)
        assert access_point.run("status").startswith("Redis is down")
        with build_opener(ProxyHandler({})).open(access_point.status()["url"]) as reply:
            page = reply.read()
        assert b"Redis is down" in page
        assert b"secret" not in page
        assert stop(supervisor) == 0

    site_redis.start()
    wait_until(lambda: access_point.service()["rejected"] == {"malformed": 1}, every=1)
    with pytest.raises(RedisError, match=r"(?i)auth"):
        connect(site_redis.url.replace("dagwarden:secret@", "")).ping()
