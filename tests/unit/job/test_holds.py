"""Whether a held job is released."""

import pytest

from dagwarden.job.second_opinion import IN_DOUBT, OWN_RESULTS, REFUNDS, WORKS
from dagwarden.job.terms import SiteRules
from tests.unit.job.schedd import ENDED, ON_HOLD, PARKED

AT_THE_MACHINE = "Transfer input files failure at execution point slot1@h using protocol osdf"
AT_HOME = "Transfer input files failure at access point ap while sending files to execution point"


@pytest.mark.parametrize(
    ("code", "subcode", "reason", "then"),
    [
        (13, 2, AT_THE_MACHINE, PARKED),
        (6, 8, "Failed to execute", PARKED),
        (19, 301, "The prepare hook failed", PARKED),
        (21, 0, "The startd's policy", ON_HOLD),
        (13, 2, AT_HOME, ON_HOLD),
        (12, 28, AT_HOME.replace("input", "output"), ON_HOLD),
        (1, 0, "via condor_hold (by user alice)", ON_HOLD),
        (26, 0, "The system macro SYSTEM_PERIODIC_HOLD", ON_HOLD),
        (34, 102, "Job has gone over cgroup memory limit", ON_HOLD),
        (21, 102, "memory usage exceeded request_memory", ON_HOLD),
        (21, 104, "disk usage exceeded request_disk", ON_HOLD),
        (46, 0, "The job exceeded allowed job duration", ON_HOLD),
    ],
)
def test_only_a_hold_by_the_machine_is_released(submit, code, subcode, reason, then):
    job = submit()

    assert job.fail_to_start("A", code, reason, subcode) == then
    assert job.shuns("A") is (then == PARKED)


@pytest.mark.parametrize(
    ("options", "code", "then"),
    [
        ({"job_fault_hold_codes": (13,)}, 13, ON_HOLD),
        ({"pool_fault_hold_codes": (34,)}, 34, PARKED),
        ({"job_fault_exit_codes": (13,)}, 13, PARKED),
    ],
)
def test_the_user_can_say_whose_fault_a_hold_is(submit, options, code, then):
    assert submit(**options).fail_to_start("A", code) == then


def test_with_no_word_from_the_service_the_third_hold_stays(submit):
    job = submit()
    assert [job.fail_to_start(pool, 13) for pool in "ABC"] == [PARKED, PARKED, ON_HOLD]


@pytest.mark.parametrize(("code", "then"), [(13, ON_HOLD), (6, PARKED)])
def test_a_job_that_is_held_again_alike_where_jobs_work_stays_held(submit, code, then):
    job = submit()
    job.fail_to_start("A", 13)
    job.edit({WORKS: "true"})

    assert job.fail_to_start("B", code) == then


def test_a_hold_and_an_exit_with_one_number_are_not_alike_and_share_the_allowance(submit):
    job = submit()
    job.fail_to_start("A", 13)
    job.edit({WORKS: "true"})

    assert [job.run("B", 13), job.run("C", 1)] == [PARKED, ENDED]


def test_a_hold_that_is_the_kinds_own_stays(submit):
    (job := submit()).edit({OWN_RESULTS: '",1013"'})
    assert job.fail_to_start("A", 13) == ON_HOLD


def test_a_job_that_must_run_once_is_not_released(submit):
    (job := submit("max_retries = 0")).start("A")
    assert job.hold(12) == ON_HOLD


@pytest.mark.parametrize("code", [1, 3, 26], ids=["a person", "its own policy", "the site's"])
def test_a_job_that_is_held_while_it_is_parked_stays_held(submit, code):
    job = submit()
    job.run("A", 1)

    assert job.hold(code) == ON_HOLD


def test_a_parked_job_that_a_person_holds_and_releases_keeps_its_own_retries(submit):
    job = submit("max_retries = 1")
    job.run("A", 1)
    job.hold(1, "via condor_hold (by user alice)")
    job.release()

    assert 1 + job.runs_until_it_stops(1) == 4


def test_the_hold_of_an_earlier_run_is_not_taken_for_a_new_one(submit):
    job = submit()
    job.fail_to_start("A", 13)

    assert job.run("B", 0) == ENDED


@pytest.mark.parametrize(("is_in_doubt", "then"), [(True, PARKED), (False, ON_HOLD)])
def test_a_job_that_has_hung_is_released_only_from_a_place_in_doubt(submit, is_in_doubt, then):
    (job := submit()).start("A")
    job.edit({IN_DOUBT: str(job["Now"] + (1 if is_in_doubt else -1))})

    assert job.hold(46, seconds=4000) == then


def test_a_hold_after_a_long_run_stays(submit):
    (job := submit()).start("A")
    assert job.hold(12, seconds=4000) == ON_HOLD


def test_a_job_stays_under_the_sites_limit_on_holds(submit):
    (job := submit(site=SiteRules(most_holds=2))).edit({REFUNDS: "100"})
    assert [job.fail_to_start(pool, 13) for pool in "AB"] == [PARKED, ON_HOLD]


def test_the_users_own_release_still_works_on_other_holds(submit):
    (job := submit("periodic_release = HoldReasonCode == 34")).start("A")
    assert job.hold(34) == PARKED
