"""Pools where jobs succeed, and take far longer than the same jobs do elsewhere."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from shlex import quote
from statistics import median_low
from typing import NamedTuple

from dagwarden.status.pool import PoolStatus
from dagwarden.status.units import hours, span
from dagwarden.status.workflow import WorkflowStatus

FAR = 3.0  # times the usual run time
FEWEST_RUNS = 3  # since one or two jobs may simply be big
LEAST_SECONDS = 5.0  # lost on each job; less than that may be the log's own delay
MOST_TOLD = 3


class Slowness(NamedTuple):
    pool: PoolStatus
    runs: int
    seconds: float  # that they took in all
    usual_seconds: float  # that they would have taken in the median pool


def slow_pools(dag: WorkflowStatus) -> list[Slowness]:
    """The costliest first. A kind of job is compared only with itself."""
    silent = {each.place.pool for each in dag.desired.silences}
    pools = [pool for pool in dag.pools if pool.name not in silent]
    means = defaultdict(list)
    for pool in pools:
        for kind, (runs, seconds) in pool.run_times.items():
            means[kind].append(seconds / runs)
    usual = {kind: median_low(each) for kind, each in means.items()}
    found = []
    for pool in pools:
        slow = [
            (runs, seconds, runs * usual[kind])
            for kind, (runs, seconds) in pool.run_times.items()
            if runs >= FEWEST_RUNS and usual[kind]
            if seconds / runs >= max(FAR * usual[kind], usual[kind] + LEAST_SECONDS)
        ]
        found += [Slowness(pool, *map(sum, zip(*slow, strict=True)))] if slow else []
    return sorted(found, key=lambda each: each.usual_seconds - each.seconds)


def notes(dag: WorkflowStatus) -> Iterator[str]:
    for pool, runs, seconds, usual in slow_pools(dag)[:MOST_TOLD]:
        cost = hours((seconds - usual) / 3600)
        said = (
            f"Jobs take {seconds / usual:,.0f} times as long on {pool.name} as the same jobs"
            f" elsewhere: {span(seconds / runs)} against {span(usual / runs)}, on average."
            f" Its {runs:,} successes have cost {cost} slot hours more for that."
        )
        if dag.is_running and not (pool.restriction or dag.run.settings.observe):
            said += (
                f" To do without it, run: dagwarden exclude {dag.run.cluster} {quote(pool.name)}"
            )
        yield said
