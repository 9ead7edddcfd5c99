"""Something to look at: DAGs written into a real Redis through the store, and the real exporter.

No supervisor runs, so nothing changes but what a test changes.
"""

import json
import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from dagwarden.cli import main
from dagwarden.config import Settings
from dagwarden.model import Attempt, Cause, Decision, Ending, Outcome, Place, Restriction, State
from dagwarden.pipeline.ingest.log_reader import LogReader
from dagwarden.state import stderr_samples
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan
from dagwarden.store import records
from dagwarden.store.batch import Batch
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.dag_state import DagState, Publication
from dagwarden.store.desired import DesiredState
from dagwarden.store.inbox import Inbox
from dagwarden.store.service_state import ServiceState, event
from tests.support import traffic
from tests.support.access_point import DAGWARDEN
from tests.support.clock import ManualClock
from tests.support.waiting import wait_until

PASSWORD = "hush-4711"
HOSTILE = (
    '<img src=x onerror="document.title=1">[bold red]:smile:\x1b[2J\x9b\u202e"},a="\\\n{{7*7}}'
)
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
        self.exporter = None
        self.env = os.environ | {"DAGWARDEN_HOME": str(self.home.root)}

    def register(self, cluster, name="work.dag", plain=False, **fields):
        usual = {"settings": Settings(pool_attribute="Site"), "created": time.time() - 300}
        registration = Registration(
            key=uuid.uuid4().hex,
            kind=WorkflowKind.WATCHED_JOBS if plain else WorkflowKind.WATCHED_DAG,
            dag=Path("/data") / name,
            environment={},
            cluster=cluster,
            **usual | fields,
        )
        self.registry.save(registration)
        return registration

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
        if self.exporter is None:
            socket_number = self.listener.fileno()
            self.exporter = subprocess.Popen(
                [sys.executable, "-c", EXPORTER, str(socket_number)],
                env=self.env,
                pass_fds=[socket_number],
            )
        return f"http://127.0.0.1:{self.port}"

    def stop_exporter(self):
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


class Dag:
    def __init__(self, exhibit, registration):
        self.exhibit, self.registration, self.key = exhibit, registration, registration.key
        self._calls = Batch(exhibit.client)
        self.state = DagState(self._calls, self.key)
        self.reopen()
        self.state.coarsen_timeline(5)
        self._clusters = count(100)
        self._restrictions = {}

    def attempt(self, pool, outcome, *, host="wn1", ago=0, seconds=2.0, **how):
        cluster, ended = next(self._clusters), time.time() - ago
        how = {"ending": Ending.EXIT, "code": int(outcome is Outcome.FAILURE)} | how
        identity = cluster, 0, 1, f"node{cluster}", "kind"
        return Attempt(*identity, pool, host, ended - seconds, ended, outcome, **how)

    def count(self, attempts):
        self.exhibit.count(*(records.from_log(self.key, each) for each in attempts))
        return attempts

    def succeed(self, pool, times=1, **how):
        return self.count([self.attempt(pool, Outcome.SUCCESS, **how) for _ in range(times)])

    def fail(self, pool, times=1, **how):
        return self.count([self.attempt(pool, Outcome.FAILURE, **how) for _ in range(times)])

    def refund(self, pool):
        refund = records.Refund(1, self.key, uuid.uuid4().hex, time.time(), "n", [1], [pool])
        self.exhibit.count(records.encode(refund))

    def decide(
        self,
        pool,
        state,
        *,
        host=None,
        ago=0,
        seconds=600,
        examples=(),
        cause=Cause.UNKNOWN,
        reason="It fails.",
        kinds=(),
        numbers=None,
    ):
        place, state, at = Place(pool, host), State(state), time.time() - ago
        until = at + seconds if state is State.EXCLUDED else None
        self._restrictions[place] = Restriction(place, state, at, until, reason, kinds=kinds)
        numbers = numbers or {"failed_jobs": len(examples)}
        decision = Decision(at, place, state, until, reason, numbers, tuple(examples), cause)
        told = event(state, self.registration.cluster, reason, **place._asdict(), until=until)
        self._publish(Publication(self._desired(), [decision], events=[told]))

    def stand(self, **fields):
        self._publish(Publication(self._desired(**fields)))

    def _publish(self, news):
        self.state.publish(news)
        self._calls.send()

    def pause(self, *places, reason="It waits for the other pools.", **fields):
        since = time.time()
        places = (each if isinstance(each, Place) else Place(each) for each in places)
        pauses = (Restriction(each, State.PAUSED, since, None, reason, **fields) for each in places)
        self.stand(pauses=tuple(pauses))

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

    def end(self, exit_code=0, **how):
        how |= {"ended": time.time(), "exit_code": exit_code}
        self.registration = self.exhibit.registry.update(self.registration, **how)
        self.state.close(3600)

    def _desired(self, **fields):
        kept = (each for each in self._restrictions.values() if each.state is not State.HEALTHY)
        return DesiredState(tuple(kept), **fields)


class Samples:
    def __init__(self, text):
        self.text = text
        self.all = [s for family in text_string_to_metric_families(text) for s in family.samples]

    def named(self, name, **labels):
        wanted = f"dagwarden_{name}"
        return [s for s in self.all if s.name == wanted and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        (sample,) = self.named(name, **labels)
        return sample.value


def black_hole(exhibit, cluster=12, **fields):
    """A DAG with a sound pool, an excluded one, and one with a sick host."""
    dag = exhibit.add_dag(cluster, **fields)
    dag.succeed("Good", 9, ago=100)
    dag.fail("Good", ago=50)
    hold = {"ending": Ending.HOLD, "code": 12, "subcode": 2, "reason": "Transfer failed"}
    failed = dag.fail("Hole", 3, host="bad1", ago=200, seconds=0.5, **hold)
    dag.fail("Hole", ago=200, seconds=0.5)
    dag.decide("Hole", "excluded", ago=190, seconds=790, examples=failed, reason="All 4 failed.")
    dag.refund("Hole")
    dag.succeed("Mixed", 2)
    sick = dag.fail("Mixed", 2, host="sick7")
    dag.decide("Mixed", "excluded", host="sick7", examples=sick, reason="It alone fails.")
    exhibit.service.note_progress(dag.key, {"total": 40, "done": 11, "queued": 20, "failed": 1})
    return dag


def hostile(exhibit):
    """A DAG in which each text from outside tries to be something else."""
    settings = Settings(pool_attribute="Site", hooks=("mine:hook",))
    dag = exhibit.add_dag(13, HOSTILE + "\udcff.dag", settings=settings)
    failure = dag.attempt(HOSTILE, Outcome.FAILURE, host=HOSTILE, reason=HOSTILE)
    examples = dag.count([failure._replace(node=HOSTILE)])
    dag.decide(HOSTILE, "excluded", examples=examples, reason=HOSTILE)
    dag.decide(HOSTILE, "excluded", host=HOSTILE, examples=examples, reason=HOSTILE)
    dag.note(push_error=HOSTILE, read_error=HOSTILE)
    exhibit.service.note_hook(dag.key, "mine:hook", HOSTILE)
    return dag


def many_pools(dag, pools):
    attempts = [dag.attempt(f"site{n:05}", Outcome.SUCCESS, ago=n % 290) for n in range(pools)]
    dag.count(attempts)
