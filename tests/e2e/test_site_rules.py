"""A site's limits and defaults outrank our protection, and the user is told of them."""

import pytest

from dagwarden.demo.pool import sites
from tests.support.plain_jobs import Cluster

BY_TRANSFORM = """
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) site
JOB_TRANSFORM_site @=end
{}
@end
"""
REQUEUES = "ExitCode =!= 85"
# name: the site's rule, and the job's endings; then its runs, and what submit says
RULES = {
    "no restart": (
        "SYSTEM_PERIODIC_HOLD = JobStatus == 1 && NumShadowStarts >= 1",
        ("3", 1, "a job that starts again"),
    ),
    "limit by transform": (
        BY_TRANSFORM.format("SET Allowed 2") + "SYSTEM_PERIODIC_REMOVE = JobRunCount > Allowed",
        ("3", 2, "after 2 starts"),
    ),
    "default by transform": (
        BY_TRANSFORM.format(f"DEFAULT OnExitRemove {REQUEUES}"),
        ("85,85,85,85,0", 5, ""),
    ),
    "default by submit": (
        f"OnExitRemove = {REQUEUES}\nSUBMIT_ATTRS = OnExitRemove",
        ("85,85,85,85,0", 5, ""),
    ),
    "own exit policy": (
        BY_TRANSFORM.format("SET OnExitRemove true"),
        ("3", 1, "sets OnExitRemove"),
    ),
    "own requirements": (
        BY_TRANSFORM.format("SET Requirements true"),
        ("3", 1, "drops our clause"),
    ),
}


@pytest.mark.parametrize("names", [list(RULES)[:3], list(RULES)[3:]], ids=["one", "two"])
def test_a_job_ends_with_its_own_result_within_the_sites_rules(start_pool, names):
    started = {}
    for name in names:
        config, (endings, _, _) = RULES[name]
        started[name] = Cluster(start_pool(sites(2, 1), config), "job", endings).submit()

    for name, job in started.items():
        endings, runs, words = RULES[name][1]
        assert job.exit_codes() == [int(endings.rpartition(",")[2])], name
        assert len(job.runs()) == runs, name
        assert words in job.said.stderr and job.said.stderr.count("This site") == bool(words), name
