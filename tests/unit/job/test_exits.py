"""Whether a job that exits runs again."""

import pytest

from dagwarden.job import expressions, queued
from dagwarden.job.second_opinion import IN_DOUBT, OWN_RESULTS, REFUNDS, WORKS, HeadStart
from dagwarden.job.terms import SiteRules, Terms
from dagwarden.model import OwnResult
from tests.unit.job.schedd import ENDED, PARKED, Job, by_edits, by_submit_lines, plain

ALL_WORK = {WORKS: "true"}


@pytest.mark.parametrize(
    ("results", "runs"),
    [([0], 1), ([1, 0], 2), ([-4, 0], 2), ([1, 1, 0], 3), ([1], 3), ([1, 2, 3, 0], 3)],
)
def test_with_no_word_from_the_service_the_third_run_is_final(submit, results, runs):
    assert submit().runs_until_it_stops(*results) == runs


@pytest.mark.parametrize(
    ("result", "then"), [(1, ENDED), (2, PARKED), (-1, PARKED)], ids=["alike", "other", "signal"]
)
def test_a_failure_alike_where_jobs_work_is_the_jobs_own(submit, result, then):
    job = submit()
    job.run("A", 1)
    job.edit({WORKS: 'TARGET.Site == "B"'})

    assert job.run("B", result) == then


def test_a_failure_alike_where_nothing_has_worked_gets_a_third_run(submit):
    job = submit()
    job.run("A", 1)
    job.edit({WORKS: 'TARGET.Site == "C"'})

    assert [job.run("B", 1), job.run("C", 1)] == [PARKED, ENDED]


def test_a_first_failure_gets_its_second_opinion_even_where_jobs_work(submit):
    (job := submit()).edit(ALL_WORK)
    assert job.runs_until_it_stops(1) == 2


@pytest.mark.parametrize(
    "edit", [ALL_WORK, {REFUNDS: "-5"}, {OWN_RESULTS: '",1"'}], ids=["works", "refunds", "own"]
)
def test_an_edit_during_a_run_does_not_change_how_its_exit_is_judged(submit, edit):
    job = submit()
    job.run("A", 1)
    job.start("B")
    job.edit(edit)

    assert job.exit(1) == PARKED


@pytest.mark.parametrize("refunds", [1, 3])
def test_each_refund_adds_a_run(submit, refunds):
    job = submit()
    job.run("A", 1)
    job.edit({REFUNDS: str(refunds)})

    assert 1 + job.runs_until_it_stops(1) == 3 + refunds


@pytest.mark.parametrize("most", [0, 1, 4])
def test_max_refunds_bounds_the_extra_runs_whatever_the_service_says(submit, most):
    (job := submit(max_refunds=most)).edit({REFUNDS: "100"})
    assert job.runs_until_it_stops(1) == 1 + most


@pytest.mark.parametrize(
    ("kind", "result", "runs"), [("fit", 3, 1), ("fit", -11, 1), ("fit", 4, 3), ("plot", 3, 3)]
)
def test_a_result_that_is_the_kinds_own_needs_no_second_opinion(submit, kind, result, runs):
    job, marked = submit(), expressions.own_results([OwnResult("fit", 3), OwnResult("fit", -11)])
    job.edit({expressions.KIND: f'"{kind}"', OWN_RESULTS: marked})

    assert job.runs_until_it_stops(result) == runs


def test_an_eviction_uses_up_nothing_and_hides_no_earlier_result(submit):
    job = submit()
    job.run("A", 1)
    job.edit(ALL_WORK)
    for _ in range(3):
        job.start("B")
        job.evict()

    assert job["DagwardenMemo.extra"] == 1
    assert [job.run("B", 2), job.run("C", 2)] == [PARKED, ENDED]


@pytest.mark.parametrize(
    ("text", "options", "final"),
    [
        ("", {"final_codes": (3, -9)}, 3),
        ("", {"final_codes": (3, -9)}, -9),
        ("", {"job_fault_exit_codes": (3,)}, 3),
        ("success_exit_code = 3", {}, 3),
        ("retry_until = 3", {}, 3),
        ("max_retries = 2\nretry_until = ExitCode > 2 && ExitCode < 5", {}, 4),
    ],
)
def test_a_final_result_is_final_and_no_other(submit, text, options, final):
    assert submit(text, **options).runs_until_it_stops(final) == 1
    assert submit(text, **options).runs_until_it_stops(1, final) == 2


@pytest.mark.parametrize(
    "text",
    [
        "max_retries = 0",
        "requirements = NumJobStarts == 0",
        "requirements = isUndefined(MY.numshadowstarts)",
        "periodic_remove = JobStatus == 1 && NumJobStarts > 0",
        "periodic_remove = MY.NumJobStarts > 1",
        "periodic_hold = NumShadowStarts >= 2",
        "+PeriodicHold = JobRunCount > 1",
        "+Limit = 1\nperiodic_hold = NumJobStarts > Limit",
        "universe = local",
    ],
)
def test_a_job_that_says_it_must_run_once_runs_once(submit, text):
    assert submit(text).run("A", 1) == ENDED


def test_a_job_stays_under_its_own_limit_on_starts(submit):
    job = submit("periodic_remove = NumJobStarts > 2")
    assert [job.run("A", 1), job.run("B", 1)] == [PARKED, ENDED]


def test_a_job_whose_exit_policy_was_replaced_is_not_released(submit):
    (job := submit()).edit({"OnExitRemove": "true"})
    assert job.fail_to_start("A", 13) != PARKED


@pytest.mark.parametrize(
    ("stats", "then"),
    [
        ("[CedarFilesCountLastRun = 2; CedarFilesCountTotal = 2]", PARKED),
        ("[CedarFilesCountLastRun = 2; OSDFFilesCountLastRun = 1]", ENDED),
        ("[HTTPSFilesCountLastRun = 10]", ENDED),
        ("[OSDFFilesCountLastRun = 0; OSDFFilesCountTotal = 0]", PARKED),
        ("[]", PARKED),
    ],
)
def test_a_run_that_has_uploaded_to_a_url_is_not_repeated(submit, stats, then):
    (job := submit()).start("A")
    job.edit({"TransferOutputStats": stats})

    assert job.exit(1) == then


@pytest.mark.parametrize(("seconds", "then"), [(600, PARKED), (601, ENDED)])
def test_a_long_run_is_not_repeated(submit, seconds, then):
    assert submit(long_run_seconds=600).run("A", 1, seconds) == then


@pytest.mark.parametrize(("since", "then"), [(1, PARKED), (-1, ENDED)], ids=["now", "earlier"])
def test_a_long_run_is_repeated_if_its_place_came_into_doubt_during_it(submit, since, then):
    (job := submit()).start("A")
    job.edit({IN_DOUBT: str(job["Now"] + since)})

    assert job.exit(1, seconds=4000) == then


def test_a_long_wait_in_the_queue_is_no_long_run(submit):
    job = submit()
    job.run("A", 1)
    job.wait(10_000)

    assert 1 + job.runs_until_it_stops(1) == 3


def test_a_probe_is_repeated_however_long_it_ran_and_whatever_its_node_has_had(submit):
    (job := submit(head_start=HeadStart.RETRIED)).edit({expressions.PROBE: "7"})
    assert job.run("A", 1, seconds=4000) == PARKED


@pytest.mark.parametrize(
    ("head_start", "edit", "runs"),
    [
        (HeadStart.SPARE_TRY, {}, 2),
        (HeadStart.SPARE_TRY, ALL_WORK, 1),
        (HeadStart.RETRIED, {}, 1),
        (HeadStart.RETRIED, ALL_WORK, 1),
    ],
)
def test_a_nodes_other_tries_count_as_its_extra_runs(submit, head_start, edit, runs):
    (job := submit(head_start=head_start)).edit(edit)
    assert job.runs_until_it_stops(1) == runs


def test_a_retried_node_still_gets_a_second_opinion_on_a_place_in_doubt(submit):
    (job := submit(head_start=HeadStart.RETRIED)).start("A")
    job.edit({IN_DOUBT: str(job["Now"])})

    assert [job.exit(1), job.run("B", 1)] == [PARKED, ENDED]


@pytest.mark.parametrize(
    ("text", "most", "runs"),
    [("", 1, 1), ("", 2, 2), ("", 6, 6), ("max_retries = 2", 3, 3), ("max_retries = 2", 5, 5)],
)
def test_a_job_stays_under_the_sites_limit_with_all_its_own_retries(submit, text, most, runs):
    (job := submit(text, site=SiteRules(most_starts=most))).edit({REFUNDS: "100"})
    assert job.runs_until_it_stops(1) == runs


def test_a_job_that_was_running_when_it_was_edited_gets_its_second_opinion():
    (job := Job(plain)).start("A")
    job.edit({name: text for name, text in Job(by_edits).texts.items() if "dagwarden" in name})
    job.edit({"OnExitRemove": Job(by_edits).texts["onexitremove"]})

    assert [job.exit(1), job.run("B", 1), job.run("C", 1)] == [PARKED, PARKED, ENDED]


@pytest.mark.parametrize("way_in", [by_edits, by_submit_lines])
def test_a_protected_job_is_not_edited_again(way_in):
    terms = Terms(pool_attribute="Site", host_attribute="Machine", max_refunds=10)
    assert queued.rerunning(Job(way_in).texts, terms, (), HeadStart.NONE) == {}
