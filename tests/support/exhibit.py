"""Something to look at: DAGs written into a real Redis through the store, and the real exporter.

No supervisor runs, so nothing changes but what a test changes.
"""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection

from click.testing import CliRunner

from dagwarden.cli import main
from dagwarden.config import Settings
from dagwarden.model import Place
from dagwarden.pipeline.ingest.log_reader import LogReader
from dagwarden.state import stderr_samples
from dagwarden.state.home import Home
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan
from dagwarden.store.batch import Batch
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.dag_state import DagState, Publication
from dagwarden.store.inbox import Inbox
from dagwarden.store.service_state import ServiceState, event
from dagwarden.web import server
from tests.support import traffic
from tests.support.access_point import DAGWARDEN
from tests.support.clock import ManualClock
from tests.support.sketch import Samples, Story, registration
from tests.support.waiting import wait_until

PASSWORD = "hush-4711"
EXPORTER = """
import socket, sys
from dagwarden.state.home import Home
from dagwarden.state.service_plan import ServicePlan
from dagwarden.web.server import serve
serve(socket.socket(fileno=int(sys.argv[1])), ServicePlan.load(Home.locate()))
"""


class Exhibit:
    def __init__(self, redis, folder):
        self.redis = redis
        self.home = Home(folder.resolve(), socket.gethostname())
        self.home.create()
        self.plan = ServicePlan(self.home, Settings(redis_url=f"{redis.url}?password={PASSWORD}"))
        self.plan.save()
        self.client = connect(self.plan.redis_url, 60)
        self.service, self.inbox = ServiceState(self.client, self.home.id), Inbox(self.client)
        self.inbox.take_abandoned()  # makes the consumer group
        self.registry = Registry(self.home)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.exporter = self._server = None
        self.env = os.environ | {"DAGWARDEN_HOME": str(self.home.root)}

    def register(self, cluster, name="work.dag", **fields):
        self.registry.save(made := registration(cluster, name, **fields))
        return made

    def add_dag(self, cluster=12, name="work.dag", **fields):
        return Dag(self, self.register(cluster, name, **fields))

    def wait_for_redis(self):
        """Until it has loaded its data, which it tells only to those who have logged in."""

        def answers():
            with suppress(RedisError):
                return self.client.ping()

        wait_until(answers)

    def count(self, *texts):
        for start in range(0, len(texts), 1000):
            assert self.inbox.send(*texts[start : start + 1000])
            while entries := self.inbox.take():
                self.inbox.count(entries)

    def run(self, *arguments, **env):
        """A command, in this process."""
        words = list(map(str, arguments))
        env |= {"DAGWARDEN_HOME": str(self.home.root)}
        return CliRunner().invoke(main, words, env=env, catch_exceptions=False)

    @contextmanager
    def start(self, *arguments, env=None, **streams):
        """A command, in a process of its own. Leaving the block waits for it, or kills on error."""
        with subprocess.Popen([DAGWARDEN, *arguments], env=self.env | (env or {}), **streams) as it:
            try:
                yield it
            except BaseException:
                it.kill()
                raise

    def status(self, *arguments):
        return json.loads(self.run("status", "--json", *arguments).stdout)

    def serve(self):
        """From a thread, which starts far sooner than a process."""
        if not (self.exporter or self._server):
            self._server = server.on_socket(self.listener, self.plan)
            threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return f"http://127.0.0.1:{self.port}"

    def serve_from_a_process(self):
        if self.exporter is None:
            socket_number = self.listener.fileno()
            self.exporter = subprocess.Popen(
                [sys.executable, "-c", EXPORTER, str(socket_number)],
                env=self.env,
                pass_fds=[socket_number],
            )

    def stop_exporter(self):
        if self._server:
            self._server.shutdown()
            self._server = None
        if self.exporter:
            self.exporter.kill()
            self.exporter.wait()
            self.exporter = None

    def ask(self, path, method="GET", **headers):
        self.serve()
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        reply.text = reply.read().decode()
        connection.close()
        return reply

    def metrics(self):
        return Samples(self.ask("/metrics").text)


class Dag(Story):
    def __init__(self, exhibit, registration):
        super().__init__(registration)
        self.exhibit = exhibit
        self._calls = Batch(exhibit.client)
        self.state = DagState(self._calls, self.key)
        self.reopen()
        self.state.coarsen_timeline(5)

    def _send(self, *texts):
        self.exhibit.count(*texts)

    def _publish(self, desired, *decisions):
        cluster = self.registration.cluster
        told = [
            event(d.state, cluster, d.reason, pool=d.place.pool, host=d.place.host, until=d.until)
            for d in decisions
        ]
        self.state.publish(Publication(desired, list(decisions), events=told))
        self._calls.send()

    def log(self, text, ago=0):
        """Read more of its log, as the monitor does."""
        with self._log.open("a") as file:
            file.write(text)
        if ago:  # or the reader would take an old event for one from another time zone
            os.utime(self._log, (time.time() - ago,) * 2)
        self._reader.read()
        self.state.advance(self._reader.take_progress())
        self._calls.send()
        while entries := self.exhibit.inbox.take():
            self.exhibit.inbox.count(entries)

    def submit(self, node, kind="work"):
        """Log a new job, and return its cluster."""
        cluster = next(self._clusters)
        self.log(traffic.submitted(cluster, node, f"dagwarden {self.key} 0 {kind}"))
        return cluster

    def start(self, pool, *, ago=0, node="fit", kind="work"):
        cluster = self.submit(node, kind)
        self.log(traffic.started(cluster, pool, "wn1", time.time() - ago), ago)
        return cluster

    def hold(self, code, subcode, reason):
        self.log(traffic.held(cluster := self.submit("fit"), code, subcode, reason))
        return cluster

    def reopen(self):
        """As a new monitor does."""
        stored = self.state.open(self.exhibit.home.id)
        self._log = self.exhibit.home.root / f"{self.key}.log"
        settings = Settings(pool_attribute="GLIDEIN_Site")  # as `traffic` names pools
        watched = replace(self.registration, log=self._log, settings=settings)
        self._reader = LogReader(watched, stored.cursors, stored.jobs, None, ManualClock())

    def keep_stderr(self, attempt, text, **fields):
        folder = self.exhibit.registry.folder_of(self.key)
        sample = stderr_samples.StderrSample(attempt, Place(attempt.pool), text, **fields)
        stderr_samples.save(folder, [*stderr_samples.load(folder), sample])

    def note(self, **info):
        self.exhibit.service.note(self.key, **info)

    def note_hook(self, hook, error):
        self.exhibit.service.note_hook(self.key, hook, error)

    def end(self, exit_code=0, **how):
        how |= {"ended": time.time(), "exit_code": exit_code}
        self.registration = self.exhibit.registry.update(self.registration, **how)
        self.state.close(3600)
