"""One DAG's log of 100,000 events and of 1,000,000, read, counted and decided on from its start."""

from __future__ import annotations

from bench import stage
from bench.rows import Row
from dagwarden.store import keys

FEW, MANY = 100_000, 1_000_000


def measure() -> list[Row]:
    (few_time, few_memory), (many_time, many_memory) = _run(FEW), _run(MANY)
    return [
        Row(
            f"time for each of {MANY:,} events, from the log",
            f"{many_time * 1e6:.0f} µs: {many_time / few_time:.2f}x",
            f"of {FEW:,}: {few_time * 1e6:.0f} µs",
            "flat (within 25%)",
            many_time <= 1.25 * few_time,
        ),
        Row(
            f"Redis's peak memory over {MANY:,} events",
            f"{many_memory:.1f} MiB: {many_memory / few_memory:.2f}x",
            f"over {FEW:,}: {few_memory:.1f} MiB",
            "bounded (within 2x)",
            many_memory <= 2 * few_memory,
        ),
    ]


def _run(events: int) -> tuple[float, float]:
    with stage.rig() as rig:
        traffic, redis = rig.follow(pools=20), rig.redis
        stage.seconds_until(lambda: stage.is_consumed(redis, traffic.key))
        log, traffic.log = traffic.log, traffic.log.with_suffix(".draft")
        for _ in range(events // 2000):
            traffic.write(1000)
        traffic.write(1, ["last"], code=0)
        traffic.log.rename(log)
        counts = keys.of_dag(traffic.key, "counts")
        seconds = stage.seconds_until(
            lambda: redis.hget(counts, "success\tlast") and stage.is_consumed(redis, traffic.key),
            0.05,
        )
        if rig.counts(traffic) != traffic.truth:
            raise RuntimeError("The counts are wrong.")
        return seconds / events, redis.info()["used_memory_peak"] / stage.MIB
