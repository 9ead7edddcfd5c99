"""1,000 events a second over 100 DAGs and 200 pools, from their logs; then one DAG's storm."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from bench import stage
from bench.rows import Row
from dagwarden.demo.pool import sites
from dagwarden.store import keys
from tests.support.rig import Rig
from tests.support.traffic import Traffic

DAGS, POOLS, SECONDS = 100, 200, 60
TICK, TRIES_A_TICK = 0.02, 10  # each try is two events: its start and its end
STORM_TRIES = 60_000


def measure() -> list[Row]:
    with stage.rig(sites(2, 1)) as rig:
        dags, marked = [rig.follow(POOLS) for _ in range(DAGS - 1)], rig.follow(POOLS)
        stage.seconds_until(lambda: stage.is_consumed(rig.redis, marked.key))
        idle, _ = _sample(rig, marked, 10)
        with ThreadPoolExecutor() as threads:
            threads.submit(_flow, dags)
            loaded, backlogs = _sample(rig, marked, SECONDS)
        calm = statistics.median(_decision_seconds(rig, each) for each in dags[1:8])
        dags[0].write(STORM_TRIES)
        stormy = statistics.median(_decision_seconds(rig, each) for each in dags[8:15])
        outlasted = rig.counts(dags[0]).total() < STORM_TRIES
    first, last = max(backlogs[: len(backlogs) // 6]), max(backlogs[-len(backlogs) // 6 :])
    p99, name = stage.percentile(loaded, 0.99), "1,000 events/s, 100 DAGs, 200 pools"
    return [
        Row(
            f"{name}: largest backlog",
            f"{last} in the last 10 s",
            f"{first} in the first 10 s",
            "not growing",
            last <= max(2 * first, 200),
        ),
        Row(
            f"{name}: log to counted, p99",
            f"{p99 * 1000:.0f} ms",
            f"idle: {stage.percentile(idle, 0.99) * 1000:.0f} ms",
            "under 250 ms",
            p99 < 0.25,
        ),
        Row(
            f"a decision during another DAG's storm of {2 * STORM_TRIES:,} events, median",
            f"{stormy * 1000:.0f} ms",
            f"no storm: {calm * 1000:.0f} ms",
            "not delayed (within one 100 ms poll)",
            outlasted and stormy < calm + 0.1,
        ),
    ]


def _flow(dags: Sequence[Traffic]) -> None:
    chance = random.Random(1)
    for _ in stage.paced(SECONDS, TICK):
        for traffic in chance.sample(dags, TRIES_A_TICK):
            traffic.write(1)


def _sample(rig: Rig, marked: Traffic, seconds: float) -> tuple[list[float], list[int]]:
    """How long one try takes from its log to the counters, again and again."""
    redis, counts = rig.redis, keys.of_dag(marked.key, "counts")
    waits, backlogs, end = [], [], time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(random.uniform(0, 0.1))
        marked.write(1, ["mark"], code=0)
        expected = str(marked.truth["mark", "success"])
        waits.append(stage.seconds_until(lambda: redis.hget(counts, "success\tmark") == expected))  # noqa: B023
        backlogs.append(redis.xlen(keys.INBOX))
    return waits, backlogs


def _decision_seconds(rig: Rig, traffic: Traffic) -> float:
    redis, desired = rig.redis, keys.of_dag(traffic.key, keys.DESIRED)
    time.sleep(random.uniform(0, 0.1))
    hole = f"hole-{traffic.key}"  # its own, or it would have heard of it from another DAG
    traffic.write(20, [hole], code=1)
    return stage.seconds_until(lambda: hole in redis.get(desired))
