"""Nodes wait past the first seconds while their place looks bad and running jobs can settle it."""

import pytest

from dagwarden.model import SERVICE_KIND, Outcome, RetryDecision, State
from dagwarden.policy.refunds import MAX_SUSPECT_TRIES
from tests.unit.policy.story import GOOD_POOLS, Story


def fail_slowly(story, jobs=6, seconds_apart=0):
    """The bad pool's jobs fail after ten minutes. Returns them, and those that run on elsewhere."""
    others = story.keep_busy()
    doomed = [story.start("bad") for _ in range(jobs)]
    story.wait(600)
    for job in doomed:
        story.now += seconds_apart
        story.end(job)
    story.wait(20)
    return doomed, others


@pytest.mark.parametrize("longest_exclusion", [3600, 120])
def test_the_first_wave_of_a_slow_hole_waits_for_its_exclusion(longest_exclusion):
    story = Story(max_exclusion_seconds=longest_exclusion)
    doomed, _ = fail_slowly(story)
    story.wait(500)
    assert story.retry_decisions(doomed) == {RetryDecision.SUSPECT}
    assert set(story.summary().suspects) == {"bad"}

    story.wait(220)
    assert story.retry_decisions(doomed) == {RetryDecision.REFUND}
    assert not set(story.summary().suspects)


@pytest.mark.parametrize("peers", [2, 3])
def test_among_few_pools_the_very_first_failure_waits_until_its_probation(story, peers):
    story.keep_busy(GOOD_POOLS[:peers])
    failures = story.fail("bad", seconds=600)
    story.wait(700)
    assert story.retry_decisions(failures) == {RetryDecision.SUSPECT}

    story.wait(50)
    assert (story.state("bad"), story.retry_decisions(failures)) == (
        State.PROBATION,
        {RetryDecision.REFUND},
    )


def test_a_slow_bug_is_charged_once_it_shows_elsewhere(story):
    doomed, others = fail_slowly(story)
    story.start("good0")
    for job in others:
        story.end(job)
    story.wait(20)

    assert story.retry_decisions(doomed) == {RetryDecision.CHARGE}
    assert not story.decisions


def test_the_wait_ends_with_the_last_running_job(story):
    doomed, others = fail_slowly(story)
    for job in others:
        story.end(job, Outcome.NEUTRAL)
    story.wait(1)

    assert story.retry_decisions(doomed) == {RetryDecision.CHARGE}


def test_the_job_of_a_service_node_keeps_nobody_waiting(story):
    for number, pool in enumerate(GOOD_POOLS):
        story.succeed(pool, 4, kind=f"own{number}")
    story.succeed("bad", kind="own")
    story.start("bad", kind=SERVICE_KIND)
    story.wait(5)
    failures = story.fail("bad", kind="rare")
    story.wait(20)

    assert story.retry_decisions(failures) == {RetryDecision.CHARGE}


def test_a_lone_failure_waits_only_until_its_pool_runs_a_later_job_well(story):
    story.do_well([*GOOD_POOLS, "bad"], rounds=5)
    story.keep_busy([*GOOD_POOLS, "bad"])
    story.wait(5)
    failures = story.fail("bad")
    story.wait(60)
    assert story.retry_decisions(failures) == {RetryDecision.SUSPECT}

    story.start("bad")
    story.wait(20)
    assert story.retry_decisions(failures) == {RetryDecision.CHARGE}


def test_nobody_waits_on_a_pool_that_has_nothing_more_to_show(story):
    story.do_well([*GOOD_POOLS, "bad"], rounds=5)
    story.keep_busy()
    story.wait(5)
    failures = story.fail("bad")
    story.wait(20)

    assert story.retry_decisions(failures) == {RetryDecision.CHARGE}


def test_two_failures_among_good_runs_wait_until_the_pool_has_shown_more(story):
    story.do_well([*GOOD_POOLS, "bad"], rounds=10)
    story.keep_busy()
    failures = fail_twice_among_good_runs(story)
    story.wait(240)
    assert story.retry_decisions(failures) == {RetryDecision.SUSPECT}

    for _ in range(6):
        story.fail("bad")
        story.start("good0")
        story.succeed("bad")
    assert story.state("bad") is State.EXCLUDED
    assert story.retry_decisions(failures) == {RetryDecision.REFUND}


@pytest.mark.parametrize("limit", [0, 100])
def test_the_setting_bounds_the_wait(limit):
    story = Story(max_wait_seconds=limit)
    doomed, _ = fail_slowly(story)
    assert story.retry_decisions(doomed) == {
        RetryDecision.SUSPECT if limit else RetryDecision.CHARGE
    }

    story.wait(limit)
    assert story.retry_decisions(doomed) == {RetryDecision.CHARGE}


def test_only_so_many_nodes_wait_at_once(story):
    doomed, _ = fail_slowly(story, jobs=MAX_SUSPECT_TRIES + 50, seconds_apart=0.001)

    assert story.retry_decisions(doomed[:MAX_SUSPECT_TRIES]) == {RetryDecision.SUSPECT}
    assert story.retry_decisions(doomed[MAX_SUSPECT_TRIES:]) == {RetryDecision.CHARGE}


def test_a_node_that_has_another_try_leaves_the_room_to_others(story):
    (retried, *last_tries), _ = fail_slowly(story)
    story.policy.observe_retry(retried.cluster)
    story.wait(20)
    assert (story.retry_decisions([retried]), story.retry_decisions(last_tries)) == (
        {RetryDecision.CHARGE},
        {RetryDecision.SUSPECT},
    )

    story.wait(700)
    assert story.retry_decisions([retried]) == {RetryDecision.REFUND}


def fail_twice_among_good_runs(story):
    failures = []
    for _ in range(2):
        failures += story.fail("bad")
        story.start("bad")
    story.wait(60)
    return failures


@pytest.mark.parametrize(
    ("failing_peers", "decision"), [(2, RetryDecision.SUSPECT), (8, RetryDecision.CHARGE)]
)
def test_other_holes_do_not_clear_a_suspect_but_failures_everywhere_do(
    story, failing_peers, decision
):
    story.do_well([*GOOD_POOLS, "bad"], rounds=10)
    for pool in GOOD_POOLS[:failing_peers] * 2:
        story.fail(pool)
        story.succeed(pool, 2)
    story.keep_busy()

    assert story.retry_decisions(fail_twice_among_good_runs(story)) == {decision}


def test_a_readmitted_pool_is_suspected_sooner(story):
    story.get_excluded()
    story.end_exclusion()
    story.succeed("bad")
    failures = story.fail("bad")
    story.start("bad")
    story.wait(60)

    assert story.retry_decisions(failures) == {RetryDecision.SUSPECT}


def test_good_runs_elsewhere_exclude_a_suspect_pool_with_no_further_failure(story):
    story.do_well([*GOOD_POOLS[:4], "bad"])
    story.keep_busy(GOOD_POOLS[:4])
    failures = story.fail("bad", 4)
    story.start("bad")
    story.wait(30)
    assert story.retry_decisions(failures) == {RetryDecision.SUSPECT}

    story.do_well(rounds=6)
    story.wait(20)
    assert story.retry_decisions(failures) == {RetryDecision.REFUND}


def test_among_few_pools_a_proven_one_stays_suspect_until_its_peers_are_old_enough(story):
    story.do_well([*GOOD_POOLS[:2], "bad"])
    story.keep_busy(GOOD_POOLS[:2])
    doomed = [story.start("bad") for _ in range(3)]
    story.wait(600)
    for job in doomed:
        story.end(job)
    story.wait(700)
    assert story.retry_decisions(doomed) == {RetryDecision.SUSPECT}

    story.wait(50)
    assert story.retry_decisions(doomed) == {RetryDecision.REFUND}


@pytest.mark.parametrize("sibling_host", ["sick", "well"])
def test_a_sick_hosts_first_victim_waits_though_no_other_pool_has_a_job_yet(story, sibling_host):
    story.machines.hosts_of["bad"], story.has_idle_jobs = {"sick", "well", "spare"}, True
    sibling = story.start("bad", host=sibling_host)
    story.wait(1)
    first = story.fail("bad", host="sick")
    story.wait(1)
    assert story.retry_decisions(first) == {RetryDecision.PENDING}

    if sibling_host == "sick":
        story.end(sibling)
    story.run_well()
    story.fail("bad", 4, host="sick")
    story.wait(5)
    assert story.retry_decisions(first) == {RetryDecision.REFUND}
