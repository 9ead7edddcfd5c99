"""The user's expressions, judged with the values that they would see plain."""

import pytest

from dagwarden.job.second_opinion import REFUNDS, WORKS
from dagwarden.job.terms import Rank, SiteRules
from tests.unit.job.schedd import ENDED, ON_HOLD, PARKED, Job, by_submit_lines, plain

SECOND = "NumJobCompletions >= 2"
POLICIES = [
    "max_retries = 2",
    "max_retries = 2\non_exit_remove = NumJobStarts == 2",
    "max_retries = 3\nretry_until = NumJobStarts >= 2 && ExitCode == 7",
    "on_exit_remove = NumJobStarts >= 3",
    "on_exit_remove = MY.NumJobStarts >= 2 && my.JobRunCount >= 2",
    "+OnExitRemove = NumShadowStarts >= 2 && NumJobMatches == NumShadowStarts",
    "on_exit_remove = NoSuchAttribute > 1",
    f"on_exit_remove = {SECOND} ? NoSuchAttribute : false",
    f"on_exit_remove = {SECOND} ? 1 : 0",
    f"+DUMMY = [x = 1]\non_exit_remove = {SECOND} && DUMMY.x == 1",
    "+v = 2\non_exit_remove = NumJobCompletions >= v",
    f'+Name = "a\\"b"\non_exit_remove = {SECOND} && Name == "a\\"b"',
    f'+Name = "a\\n\\b"\non_exit_remove = {SECOND} && Name == "a\\n\\b"',
    f'+Name = "a.7"\non_exit_remove = {SECOND} && regexp("^a\\.\\d$", Name)',
    "on_exit_remove = time() - JobCurrentStartDate > 2",
    "on_exit_hold = ExitCode != 0",
    "on_exit_hold = NoSuchAttribute",
    f"on_exit_remove = false\non_exit_hold = {SECOND}",
    "on_exit_hold = ExitCode != 0\nperiodic_release = NumJobStarts < 3",
    "on_exit_hold = ExitCode != 0\nperiodic_release = NumHolds < 2",
    "on_exit_hold = true\nperiodic_remove = JobStatus == 5",
]


def story(job, result, first=0):
    """What happens after each run, up to the job's end."""
    states = []
    while len(states) < 12 and states[-1:] in ([], [PARKED]):
        states.append(job.run(f"pool{first + len(states)}", result))
    return states


@pytest.mark.parametrize("text", POLICIES)
def test_a_job_that_always_fails_does_what_it_does_plain_after_its_extra_runs(submit, text):
    assert story(submit(text), 1) == [PARKED, PARKED, *story(Job(plain, text), 1)]


@pytest.mark.parametrize("text", POLICIES)
def test_a_job_that_succeeds_does_what_it_does_plain(submit, text):
    assert story(submit(text), 0) == story(Job(plain, text), 0)


@pytest.mark.parametrize("text", POLICIES)
def test_a_job_that_a_hole_has_failed_goes_on_as_if_that_had_not_been(submit, text):
    job = submit(text)
    assert job.fail_to_start("hole", 13) == PARKED

    assert story(job, 0) == story(Job(plain, text), 0)


def test_a_string_in_a_policy_stays_as_it_is(submit):
    text = f'+Name = "my.txt"\non_exit_remove = {SECOND} && Name == "my.txt"'
    assert story(submit(text), 1) == [PARKED, PARKED, PARKED, ENDED]


def test_a_policy_sees_plain_counters_through_another_attribute(submit):
    text = f"+IsDone = {SECOND}\non_exit_remove = IsDone"
    assert story(submit(text), 1) == [PARKED, PARKED, PARKED, ENDED]


def test_a_jobs_own_retries_share_one_extra_run(submit):
    (job := submit("max_retries = 2")).edit({WORKS: "true"})
    assert job.runs_until_it_stops(1) == 4


def test_refunded_runs_use_up_none_of_a_jobs_own_retries(submit):
    (job := submit("max_retries = 1")).edit({REFUNDS: "3"})
    assert job.runs_until_it_stops(1) == 2 + 2 + 3


def test_a_job_that_requeues_itself_keeps_a_second_opinion_for_another_result(submit):
    job = submit("on_exit_remove = ExitCode != 85")

    assert job.runs_until_it_stops(85, 85, 85, 85, 1, 0) == 6


@pytest.mark.parametrize(
    ("rank", "text", "runs"),
    [
        (Rank.NOTHING, "", 4),
        (Rank.NOTHING, "max_retries = 1", 2),
        (Rank.RETRIES, "max_retries = 1", 4),
        (Rank.RETRIES, "on_exit_remove = true", 1),
        (Rank.COMMANDS, "on_exit_remove = true", 4),
    ],
)
def test_a_sites_default_exit_policy_stays(rank, text, runs):
    defaults = {"OnExitRemove": "NumJobStarts >= 4"}
    site = SiteRules(defaults=defaults, ranks={"OnExitRemove": rank})

    assert Job(by_submit_lines, text, site=site).runs_until_it_stops(1) == 2 + runs


@pytest.mark.parametrize(("usage", "asked"), [(40, 768), (500, 1500)])
def test_a_rerun_asks_for_no_less_memory_than_the_first_run_had(submit, usage, asked):
    job = submit("request_memory = ifThenElse(isUndefined(MemoryUsage), 768, 3 * MemoryUsage)")
    assert job["RequestMemory"] == 768
    job.start("A")
    job.edit({"MemoryUsage": str(usage)})

    assert (job.exit(1), job["RequestMemory"]) == (PARKED, asked)


def test_a_plain_amount_of_memory_stays_as_it_is(submit):
    assert submit("request_memory = 2GB").texts["requestmemory"] == "2048"


def test_a_policy_against_waiting_holds_a_parked_job_only_after_its_time(submit):
    job = submit("periodic_hold = JobStatus == 1 && time() - JobCurrentStartDate > 2")
    assert job.run("A", 1) == PARKED

    job.wait(121)

    assert job.look() == ON_HOLD


def test_a_policy_that_holds_each_failure_holds_only_the_last(submit):
    job = submit("on_exit_hold = ExitCode != 0")
    assert [job.run("A", 1), job.run("B", 0)] == [PARKED, ENDED]
