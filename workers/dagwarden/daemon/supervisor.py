"""Starts each part of the service, and starts it again when it dies."""

from __future__ import annotations

import fcntl
import gc
import logging
import os
import signal
import socket
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from urllib.parse import urlsplit

from setproctitle import setproctitle

from dagwarden.clock import Cooldown, Every
from dagwarden.daemon import children, redis_server
from dagwarden.daemon.idleness import Idleness
from dagwarden.daemon.startup import StartupPipe
from dagwarden.errors import ServiceError
from dagwarden.files import replace_file
from dagwarden.notify.notifier import Notifier
from dagwarden.pipeline import celery_app
from dagwarden.pipeline.monitor import Monitor
from dagwarden.state.event_file import EventFile
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan, exporter_url
from dagwarden.state.watch_order import WatchOrder
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.endpoint import write_endpoint
from dagwarden.store.scripts import COUNT_QUEUE
from dagwarden.store.service_state import DISPATCH_TASK, PUSH_TASK, ServiceState

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
STEADY_SECONDS = 10.0  # a part that ran so long is restarted at once
WATCHERS = ("monitor", "beat", "exporter")  # those that notice the supervisor's death
HOOK_PROCESSES = 4
PORT_SECONDS = 2.0
LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"
log = logging.getLogger(__name__)

Exporter = Callable[[socket.socket, ServicePlan], None]


def _bind(port: int) -> socket.socket:
    """A killed exporter can hold its port for a moment after it counts as dead."""
    deadline = time.monotonic() + PORT_SECONDS
    while True:
        try:
            return socket.create_server(("127.0.0.1", port))
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


class Supervisor:
    def __init__(
        self,
        plan: ServicePlan,
        exporter: Exporter,
        watcher: Callable[[ServicePlan], None],
        pipe: StartupPipe,
    ) -> None:
        self._plan, self._home = plan, plan.home
        self._exporter, self._watcher, self._pipe = exporter, watcher, pipe
        self._registry = Registry(plan.home)
        self._pids: dict[str, int] = {}
        self._started: dict[str, float] = {}
        self._cooldowns: dict[str, Cooldown] = defaultdict(partial(Cooldown, time, 0.2, 5.0))
        self._has_hooks = self._has_commands = False

    def run(self) -> bool:
        """Until it is idle, or told to stop. False if another supervisor is running."""
        # Kept until the process ends, so that whoever finds it free can also read our last words.
        lock = os.open(self._home.lock, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
        signal.pthread_sigmask(signal.SIG_BLOCK, {*STOP_SIGNALS, signal.SIGCHLD})
        self._set_up()
        try:
            self._supervise()
        finally:
            self._shut_down()
        os.close(lock)  # before the lease, for which the next starter may be waiting
        return True

    def _set_up(self) -> None:
        logging.basicConfig(format=LOG_FORMAT)
        setproctitle("dagwarden supervisor")
        children.end_recorded(self._home)
        if self._plan.owns_redis:
            self._home.make_socket_folder()
        self._socket = self._home.redis_socket
        self._app = celery_app.create(self._plan, partial(self._pipe.ready, "pusher"))
        self._listener = self._listen() if self._plan.settings.page else None
        if self._listener:
            replace_file(self._home.url, f"http://127.0.0.1:{self._listener.getsockname()[1]}\n")
        else:
            self._home.url.unlink(missing_ok=True)
        write_endpoint(self._home.endpoint, self._plan.redis_url)
        self._lifeline = os.pipe()
        self._parts = self._list_parts()
        celery_app.preload()
        gc.set_threshold(20_000)  # a batch of records is many objects and no cycles
        gc.collect()
        gc.freeze()  # or the first collection in each child would copy every shared page

    def _listen(self) -> socket.socket:
        """We hold the socket, so the address outlasts the exporter."""
        if port := self._plan.settings.port:
            try:
                return _bind(port)
            except OSError as error:
                problem = f"Cannot listen on port {port} ({os.strerror(error.errno or 0)})."
                raise ServiceError(problem, "Set another port, or 0 for any free one.") from None
        with suppress(OSError, ValueError):
            last = urlsplit(exporter_url(self._home) or "").port
            return _bind(last or 0)
        return _bind(0)

    def _supervise(self) -> None:
        trim_logs, stamp, waiting = Every(time, 10.0), 0, False
        idleness = Idleness(self._home, self._plan.settings.idle_seconds, time)
        while True:
            self._reap()
            try:
                if stamp != (stamp := self._registry.stamp()) or trim_logs():
                    children.trim_logs(self._home.logs)
                    self._heed_hooks()
                    self._has_commands = any(each.command for each in self._registry.all())
                self._heed_watch_order()
                self._heal_socket()
                waiting = self._start_missing()
                if idleness.may_leave():
                    return
            except FileNotFoundError:
                return  # the state folder has been deleted
            except OSError as error:  # a file server's hiccup, or the user's process limit
                log.warning("Trying again: %s", error)
            found = signal.sigtimedwait({*STOP_SIGNALS, signal.SIGCHLD}, 0.2 if waiting else 1.0)
            if found and found.si_signo in STOP_SIGNALS:
                return

    def _heal_socket(self) -> None:
        """A cleaner of /tmp may remove it. Redis makes one only when it starts."""
        is_steady = time.monotonic() - self._started.get("redis", inf) > STEADY_SECONDS
        if "redis" in self._pids and is_steady and not self._socket.exists():
            log.warning("%s is gone.", self._socket)
            children.end({"redis": self._pids["redis"]})

    def _heed_hooks(self) -> None:
        """The hooks' pool costs memory, so it starts with the first DAG that has any."""
        if not self._has_hooks and any(each.settings.hooks for each in self._registry.all()):
            self._has_hooks = True
            self._parts = self._list_parts()
            if "beat" in self._pids:  # it must learn of their task
                children.end_group(self._pids["beat"])

    def _heed_watch_order(self) -> None:
        if "watcher" not in self._parts and (
            WatchOrder.file(self._home).path.exists() or self._has_commands
        ):
            self._parts["watcher"] = partial(self._watcher, self._plan)

    def _list_parts(self) -> dict[str, Callable[[], object]]:
        plan, worker = self._plan, partial(celery_app.run_worker, self._app)
        service = ServiceState(connect(plan.redis_url), plan.home.id)
        tasks = [(service.push_queue, PUSH_TASK)]
        parts: dict[str, Callable[[], object]] = {}
        if plan.owns_redis:
            parts["redis"] = partial(redis_server.run, plan.home, self._socket)
        parts["counter"] = partial(worker, "counter", COUNT_QUEUE, plan.settings.workers)
        parts["pusher"] = partial(worker, "pusher", service.push_queue, None)
        parts["monitor"] = lambda: Monitor(plan, time).run(partial(self._pipe.ready, "monitor"))
        if self._listener:
            parts["exporter"] = partial(self._exporter, self._listener, plan)
        parts["notifier"] = lambda: Notifier(plan, time).run()
        if self._has_hooks:
            parts["hooks"] = partial(worker, "hooks", service.hook_queue, HOOK_PROCESSES)
            tasks.append((service.hook_queue, DISPATCH_TASK))
        return parts | {"beat": partial(celery_app.run_beat, self._app, service, tasks)}

    def _start_missing(self) -> bool:
        """True if some part has to wait before it is started again."""
        missing = {name: work for name, work in self._parts.items() if name not in self._pids}
        for name, work in missing.items():
            if self._cooldowns[name].is_over:
                log_file = self._home.logs / f"{name}.log"
                self._pids[name] = children.fork(name, partial(self._be, name, work), log_file)
                self._started[name] = time.monotonic()
                children.record(self._home, self._pids)
        return bool(missing.keys() - self._pids.keys())

    def _be(self, name: str, work: Callable[[], object]) -> None:
        os.close(self._lifeline[1])
        if self._listener and name != "exporter":
            self._listener.close()
        if name in WATCHERS:
            threading.Thread(target=self._outlive, daemon=True).start()
        work()

    def _outlive(self) -> None:
        """In a child: when the supervisor is killed, have another take its place."""
        os.read(self._lifeline[0], 1)
        if self._home.revive.exists():
            subprocess.run(["/bin/sh", self._home.revive], start_new_session=True, check=False)

    def _reap(self) -> None:
        for name, pid in list(self._pids.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                code = os.waitstatus_to_exitcode(status)
                log.warning("%s ended with status %d; starting it again.", name, code)
                self._pipe.ended(name)
                children.end_group(self._pids.pop(name))
                if time.monotonic() - self._started[name] > STEADY_SECONDS:
                    self._cooldowns[name].succeed()
                else:
                    self._cooldowns[name].fail()

    def _shut_down(self) -> None:
        self._home.endpoint.unlink(missing_ok=True)
        for name, pid in self._pids.items():
            if name != "redis":
                children.end_group(pid)
        with suppress(RedisError, OSError):
            service = ServiceState(connect(self._plan.redis_url, 1.0), self._home.id)
            service.sign_off()
            EventFile(self._home.events).catch_up(service)
        children.end(self._pids)
        self._home.processes.unlink(missing_ok=True)
        for pid in self._pids.values():
            os.waitpid(pid, 0)
        if self._socket.parent != self._home.state:
            with suppress(OSError):
                self._socket.unlink(missing_ok=True)
                self._socket.parent.rmdir()
