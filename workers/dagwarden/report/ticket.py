"""A case against one place, for its admin, who has never heard of dagwarden or its words.

The page serves this text too, so it reads no stderr itself: `explain` and `report` hand that in.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dagwarden.model import GPUS, Attempt, Outcome
from dagwarden.report.grounds import MANY_NODES, Case, Setback
from dagwarden.status import words
from dagwarden.status.pool import PoolStatus, total
from dagwarden.status.units import counted, moment, percent, plain, some, span
from dagwarden.status.workflow import WorkflowStatus

MOST_JOBS = 10
NOT_DUE = (
    "No ticket is due. That takes a place that was excluded or has only failed, and there one"
    f" failed job that then succeeded elsewhere, or {MANY_NODES} different jobs that fail"
    " only there."
)
_FATES = {Outcome.FAILURE: "failed", Outcome.NEUTRAL: "got evicted", Outcome.RUNNING: "got stuck"}


def ticket(dag: WorkflowStatus, case: Case, access_point: str, stderr: Iterable[str] = ()) -> str:
    """A paragraph that stands alone, the jobs, and then the lines of `stderr`."""
    sentences = [*_finding(dag, case)]
    for pool in dag.pools if case.place.host is None else ():
        sentences += _comparison(dag, pool) if pool.name == case.place.pool else ()
    work = f"{'cluster' if dag.plain else 'DAG'} {dag.run.cluster}"
    sentences.append(f"The jobs belong to HTCondor {work}, on the access point {access_point}.")
    return "\n".join(map(plain, (" ".join(sentences), *_jobs(case), *stderr)))


def _finding(dag: WorkflowStatus, case: Case) -> Iterator[str]:
    pool, host, _ = case.place
    site = pool and f"at {pool} (by {dag.run.pool_attribute})"
    where = " ".join(filter(None, (host and f"on the host {host}", site)))
    if not (runs := [each.run for each in case.setbacks]):
        yield f"No failed job is on record {where}."
        return
    fates = " or ".join(fate for end, fate in _FATES.items() if end in {a.outcome for a in runs})
    jobs = f"{len(runs):,} different jobs" if runs[1:] else "A job"
    first, last = (moment(pick(map(_time_of, runs))) for pick in (min, max))
    when = f"at {first}" if first == last else f"from {first} to {last}"
    yield f"{jobs} {fates} {where}, {when}."
    if saved := sum(each.success is not None for each in case.setbacks):
        yield f"{f'{saved:,} of them' if runs[1:] else 'It'} then succeeded elsewhere."
    if not host:
        hosts = sorted({each.host or "unknown" for each in runs})
        yield f"The {'hosts were' if hosts[1:] else 'host was'} {some(hosts)}."


def _comparison(dag: WorkflowStatus, pool: PoolStatus) -> Iterator[str]:
    """With the sites that are in no trouble themselves."""
    troubled = [each.place for each in dag.decisions] + [each.place for each in dag.avoided]
    troubled += (each.place for each in dag.desired.silences)
    names = {pool.name, *(place.pool for place in troubled if not place.host)}
    peers = [each for each in dag.pools if each.successes and each.name not in names]
    if pool.failure_share is not None:
        against = (
            f", against {_share(peers)} at {counted(len(peers), 'other site')}" if peers else ""
        )
        yield f"Of all runs there, {_share([pool])} failed{against}."
    if pool.failures:
        after = span(pool.seconds_to_failure)
        yield f"They failed after {after} on average, most often with {pool.cause_label}."
    if pool.evictions:
        after = span(pool.seconds_to_eviction)
        yield f"{counted(pool.evictions, 'run')} there got evicted, after {after} on average."
    if pool.oldest_started is not None:
        jobs = f"{pool.running:,} jobs are" if pool.running > 1 else "1 job is"
        yield f"{jobs} running there, the oldest for {span(dag.now - pool.oldest_started)}."
    if (usual := total(peers).seconds_to_success) is not None:
        there = f", against {span(pool.seconds_to_success)} there" if pool.successes else ""
        yield f"A successful run elsewhere takes {span(usual)} on average{there}."


def _share(pools: list[PoolStatus]) -> str:
    counts = total(pools)
    runs = counts.successes + counts.failures
    return f"{counts.failures:,} of {runs:,} ({percent(counts.failure_share or 0)})"


def _jobs(case: Case) -> Iterator[str]:
    """Those that then succeeded come first, since they prove the most."""
    if shown := sorted(case.setbacks, key=lambda each: not each.success)[:MOST_JOBS]:
        yield from ("", f"{len(shown)} of the jobs:" if case.setbacks[MOST_JOBS:] else "The jobs:")
    for each in shown:
        yield from _job(each)


def _job(setback: Setback) -> Iterator[str]:
    run, success, _ = setback
    ending = "started, and did not end" if run.outcome is Outcome.RUNNING else words.ending(run)
    parts = filter(None, (run.slot, dict(run.traits).get(GPUS)))
    slot = "".join(f" ({each})" for each in parts)
    yield f"  {moment(_time_of(run))}  {words.job_id(run)} on {run.host}{slot}: {ending}"
    if success:
        where = " at ".join(filter(None, (success.host, success.pool)))
        took = span(success.ended - success.started)
        yield f"    It then succeeded on {where}, as {words.job_id(success)}, in {took}."


def _time_of(run: Attempt) -> float:
    return run.started if run.outcome is Outcome.RUNNING else run.ended
