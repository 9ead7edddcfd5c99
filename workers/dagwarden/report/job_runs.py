"""What became of each job that failed or was evicted, as its log tells."""

from __future__ import annotations

from dagwarden.model import Attempt, Outcome
from dagwarden.policy.evidence import job_of, put
from dagwarden.policy.places import site_of
from dagwarden.store.counters import is_eviction

MOST_JOBS, MOST_RUNS = 10_000, 8  # the latest of each


class JobRuns:
    def __init__(self) -> None:
        self.by_job: dict[str, list[Attempt]] = {}  # from its first setback on
        self.working_kinds: set[str] = set()

    def add(self, run: Attempt, was: Attempt | None = None) -> None:
        """`was` is the same run, before its POST script overruled it."""
        runs = [each for each in self.by_job.get(job_of(run), ()) if each.id != run.id]
        if run.outcome is Outcome.SUCCESS:
            self.working_kinds.add(run.kind)
            # The script would have forgiven those too.
            runs = [each for each in runs if not was or each.result != was.result]
        elif run.outcome is not Outcome.FAILURE and not is_eviction(run):
            return
        if runs or run.outcome is not Outcome.SUCCESS:
            put(self.by_job, job_of(run), [*runs, run][-MOST_RUNS:], MOST_JOBS)
        else:
            self.by_job.pop(job_of(run), None)

    def own_results(self) -> set[tuple[str, int]]:
        """By kind, those of the jobs that have failed alike at two sites and never succeeded."""
        return {
            (last.kind, last.result)
            for *earlier, last in self.by_job.values()
            if last.outcome is Outcome.FAILURE
            if any(a.result == last.result and site_of(a) != site_of(last) for a in earlier)
        }
