"""The Celery app. Its messages only wake a task; the data is in the stream or on disk."""

from __future__ import annotations

import importlib
import logging
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from celery import Celery, beat
from celery.worker.consumer.consumer import Consumer
from celery.worker.state import maybe_shutdown

from dagwarden.errors import CondorError
from dagwarden.pipeline.beat import Beat
from dagwarden.pipeline.count import drain
from dagwarden.pipeline.hooks import runner, staging
from dagwarden.state.registry import Registry
from dagwarden.state.service_plan import ServicePlan
from dagwarden.store import keys
from dagwarden.store.connection import Address, RedisError, connect
from dagwarden.store.inbox import Inbox
from dagwarden.store.scripts import COUNT_TASK
from dagwarden.store.service_state import DISPATCH_TASK, PUSH_TASK, ServiceState

HOOK_TASK = "dagwarden.hook"
BEAT_SECONDS = 1.0
KILL_AFTER_SECONDS = 2.0  # past a hook's limit, if it swallows the exception
log = logging.getLogger(__name__)


class EagerConsumer(Consumer):
    """Celery's own waits ever longer between tries, and would be slow to return after an outage."""

    def ensure_connected(self, conn: Any) -> Any:
        return conn.ensure_connection(
            interval_start=0.5, interval_step=0, interval_max=0.5, callback=maybe_shutdown
        )


class SteadyScheduler(beat.Scheduler):
    """Unlike Celery's own, it goes on when the clock steps back, and piles up no messages."""

    def tick(self, *_: Any, **__: Any) -> float:
        for name, entry in self.schedule.items():
            try:
                self.app.conf.dagwarden_wake((entry.options or {})["queue"], entry.task)
            except RedisError as error:
                log.debug("Cannot send %s: %s", name, error)
        return BEAT_SECONDS


def preload() -> None:
    """Celery imports these late. Before a fork, that is done once and the memory is shared."""
    for name in ("kombu.transport.redis", "celery.apps.worker", "celery.concurrency.prefork"):
        importlib.import_module(name)


def create(plan: ServicePlan, on_push: Callable[[], None] = lambda: None) -> Celery[Any]:
    address = Address.parse(plan.redis_url)
    app: Celery[Any] = Celery("dagwarden", fixups=[])
    app.conf.update(
        broker_url=address.broker_url,
        broker_use_ssl=address.tls_options or None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={
            "global_keyprefix": keys.CELERY,
            "ack_emulation": False,  # its bookkeeping is a write, which a full Redis refuses
            "priority_steps": [0],
            "socket_timeout": 10,
            "socket_connect_timeout": 10,
        },
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        result_expires=None,
        worker_consumer=EagerConsumer,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    _add_tasks(app, plan, on_push)
    return app


def _add_tasks(app: Celery[Any], plan: ServicePlan, on_push: Callable[[], None]) -> None:
    # Each is made on first use, so in the process that runs the task.
    client = cache(partial(connect, plan.redis_url))
    pusher, registry = cache(partial(Beat, plan, time)), Registry(plan.home)
    options: dict[str, Any] = {"shared": False, "throws": (RedisError, CondorError)}

    @app.task(name=COUNT_TASK, **options)
    def count() -> None:
        drain(Inbox(client()), time)

    @app.task(name=PUSH_TASK, **options)
    def push() -> None:
        pusher().tick()
        on_push()

    @app.task(name=DISPATCH_TASK, **options)
    def dispatch() -> None:
        if len(staging.staged(registry)) < staging.EVENTS_AT_ONCE:
            staging.stage(plan.home, registry, client())
        for registration, path in staging.staged(registry):
            if not runner.is_taken(path):
                seconds = registration.settings.hook_seconds
                hook.apply_async(
                    (registration.key, path.name),
                    queue=ServiceState(client(), plan.home.id).hook_queue,
                    soft_time_limit=seconds,
                    time_limit=seconds + KILL_AFTER_SECONDS,
                )

    @app.task(name=HOOK_TASK, **options)
    def hook(key: str, name: str) -> None:
        if (registration := registry.get(key)) and "/" not in name:
            path = registry.folder_of(key) / "calls" / name
            runner.HookCall(plan.home, client(), registration, path).run()


def run_worker(app: Celery[Any], name: str, queue: str, processes: int | None) -> None:
    """With no number of processes, tasks run one by one in this process and can keep state."""
    warnings.filterwarnings("ignore", category=PendingDeprecationWarning)  # at each reconnection
    options: dict[str, Any] = {"pool_cls": "solo"}
    if processes:
        options = {"pool_cls": "prefork", "concurrency": processes}
    app.Worker(
        hostname=name,
        queues=[queue],
        loglevel="WARNING",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        **options,
    ).start()


def run_beat(app: Celery[Any], service: ServiceState, tasks: Sequence[tuple[str, str]]) -> None:
    app.conf.dagwarden_wake = service.wake
    app.conf.beat_schedule = {
        task: {"task": task, "schedule": BEAT_SECONDS, "options": {"queue": queue}}
        for queue, task in tasks
    }
    beat.Service(app, scheduler_cls=SteadyScheduler).start()
