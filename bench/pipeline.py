"""Throughput from the inbox through the counters and the policy, with two counting processes."""

from __future__ import annotations

import multiprocessing
import os
import random
import signal
import statistics
import time
import warnings

from bench import stage
from bench.rows import Row
from dagwarden.model import Attempt, Ending, Outcome
from dagwarden.pipeline import celery_app
from dagwarden.pipeline.count import LINGER_SECONDS, drain
from dagwarden.state.service_plan import ServicePlan
from dagwarden.store import keys, records
from dagwarden.store.inbox import Inbox
from tests.support.rig import Rig

EVENTS, SINGLE_EVENTS, ROUNDS = 80_000, 5_000, 3


def measure() -> list[Row]:
    with stage.rig() as rig:
        rates = [(_batched(rig, celery=True), _batched(rig, celery=False)) for _ in range(ROUNDS)]
        single = _one_task_each(rig)
    ours, plain = map(statistics.median, zip(*rates, strict=True))
    name = "pipeline throughput, policy included"
    return [
        Row(
            name,
            f"{ours:,.0f} events/s: {ours / single:.1f}x",
            f"one Celery task an event: {single:,.0f}/s",
            "at least 15x",
            ours >= 15 * single,
        ),
        Row(
            name,
            f"{ours / plain:.0%}",
            f"no Celery: {plain:,.0f}/s",
            "at least 70%",
            ours >= 0.7 * plain,
        ),
    ]


def _records(key: str, count: int) -> list[str]:
    """The starts and ends of attempts on 20 pools, of which one in 20 fails."""
    chance, now, texts = random.Random(1), time.time(), []
    for cluster in range(2, count // 2 + 2):
        pool = f"pool{chance.randrange(20)}"
        start = Attempt(
            cluster, 0, 1, f"n{cluster}", "k", pool, f"h{chance.randrange(20)}", now - 9
        )
        code = int(chance.random() < 0.05)
        outcome = Outcome.FAILURE if code else Outcome.SUCCESS
        end = start._replace(ended=now, outcome=outcome, ending=Ending.EXIT, code=code)
        texts += [records.from_log(key, start), records.from_log(key, end)]
    return texts


def _batched(rig: Rig, celery: bool) -> float:
    key, redis, counter = rig.follow().key, rig.redis, rig.parts()["counter"]
    stage.seconds_until(lambda: stage.is_consumed(redis, key))
    os.killpg(counter, signal.SIGSTOP)
    time.sleep(2 * LINGER_SECONDS)  # or a frozen worker's last read would be given a batch
    texts = _records(key, EVENTS)
    for first in range(0, EVENTS, 1000):
        Inbox(redis).send(*texts[first : first + 1000])
    loops = [multiprocessing.Process(target=lambda: drain(Inbox(rig.redis), time)) for _ in "12"]
    if celery:
        os.killpg(counter, signal.SIGCONT)
    else:
        for loop in loops:
            loop.start()
    seconds = stage.seconds_until(lambda: stage.is_consumed(redis, key), every=0.02)
    os.killpg(counter, signal.SIGCONT)
    return EVENTS / seconds


def _one_task_each(rig: Rig) -> float:
    """The same worker settings. The task only reads its record and adds one, with no policy."""
    celery, redis, counter = (
        celery_app.create(ServicePlan.load(rig.home)),
        rig.redis,
        keys.PREFIX + "bench",
    )
    celery.conf.worker_prefetch_multiplier = 4  # Celery's default, which suits small tasks

    @celery.task(name="one")
    def one(text: str) -> None:
        redis.hincrby(counter, type(records.read(text)).__name__)

    for text in _records("0" * 32, SINGLE_EVENTS):
        one.apply_async((text,), queue="single")
    celery.close()
    warnings.simplefilter("ignore")  # of running as root
    worker = multiprocessing.Process(
        target=celery_app.run_worker, args=(celery, "one", "single", 2)
    )
    worker.start()
    try:
        stage.seconds_until(lambda: redis.hget(counter, "AttemptRecord"))
        total = str(SINGLE_EVENTS)
        return SINGLE_EVENTS / stage.seconds_until(
            lambda: redis.hget(counter, "AttemptRecord") == total, 0.02
        )
    finally:
        worker.kill()
