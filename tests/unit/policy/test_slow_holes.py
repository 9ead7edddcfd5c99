"""Holes that take minutes to convict. Their victims are refunded when that happens."""

import pytest

from dagwarden.model import Ending, Outcome, State
from tests.unit.policy.story import BAD, GOOD_POOLS, Story

HOUR = 3600


def fail_slowly(story, jobs=6):
    """The bad pool's jobs fail after ten minutes. Returns them, and those that run on elsewhere."""
    others = story.keep_busy()
    doomed = [story.start("bad") for _ in range(jobs)]
    story.wait(600)
    for job in doomed:
        story.end(job, ending=Ending.REQUEUE)
    story.wait(20)
    return doomed, others


@pytest.mark.parametrize("longest_exclusion", [3600, 120])
def test_the_first_wave_of_a_slow_hole_is_refunded_at_its_exclusion(longest_exclusion):
    story = Story(max_exclusion_seconds=longest_exclusion)
    doomed, _ = fail_slowly(story)
    story.wait(500)
    assert story.refunded(doomed) == {False}
    assert set(story.summary().in_doubt) == {"bad"}

    story.wait(1800)
    assert story.refunded(doomed) == {True}
    assert story.state("bad") is not State.HEALTHY


def test_a_slow_hole_is_paused_at_its_first_failure(story):
    story.keep_busy(GOOD_POOLS[:2])
    story.park("bad", seconds=600)
    story.wait(700)

    assert (story.paused, story.decisions) == ({"bad"}, [])


def exclusion(story):
    [decision] = story.decisions
    return round(decision.until - decision.time)


def test_an_exclusion_lasts_in_proportion_to_what_a_failure_costs(story):
    fail_slowly(story)
    story.wait(2400)

    assert exclusion(story) == 4 * 600


def test_an_exclusion_lasts_for_many_starts_however_rare_they_are(story):
    for _ in range(4):
        for pool in GOOD_POOLS[:3]:
            story.now += HOUR
            story.succeed(pool)
        story.now += HOUR
        story.fail("bad")

    assert exclusion(story) == pytest.approx(32 * HOUR, abs=10)


def test_where_jobs_were_evicted_a_probe_does_not_pass_by_running_long(story):
    story.do_well()
    for _ in range(3):
        job = story.start("bad")
        story.wait(1)
        story.end(job, Outcome.NEUTRAL, Ending.EVICT, 0)
    story.end_exclusion()
    story.start("bad")
    story.now += 40 * HOUR
    story.decide()

    assert story.state("bad") is State.PROBATION


def test_a_slow_bug_is_not_refunded(story):
    doomed, others = fail_slowly(story)
    story.start("good0")
    for job in others:
        story.end(job, ending=Ending.REQUEUE)
    story.wait(20)

    assert story.refunded(doomed) == {False}
    assert not story.decisions


def test_two_failures_among_good_runs_are_refunded_once_the_pool_has_shown_more(story):
    story.do_well([*GOOD_POOLS, "bad"], rounds=10)
    story.keep_busy()
    failures = fail_twice_among_good_runs(story)
    story.wait(240)
    assert story.refunded(failures) == {False}

    for _ in range(6):
        story.fail("bad")
        story.start("good0")
        story.succeed("bad")
    assert story.state("bad") is State.EXCLUDED
    assert story.refunded(failures) == {True}


def fail_twice_among_good_runs(story):
    failures = []
    for _ in range(2):
        failures += story.park("bad")
        story.start("bad")
    story.wait(60)
    return failures


def test_good_runs_elsewhere_exclude_a_pool_with_no_further_failure(story):
    story.keep_busy(GOOD_POOLS[:4])
    story.fail("bad", 2)
    story.wait(8)
    assert not story.decisions

    story.do_well(rounds=4)
    story.wait(20)
    assert (story.decisions[0].place, story.decisions[0].state) == (BAD, State.EXCLUDED)


def test_two_parked_jobs_convict_a_pool_only_by_their_second_opinions(story):
    story.keep_busy(GOOD_POOLS[:4])
    failures = story.park("bad", 2)
    story.do_well(rounds=4)
    assert (story.paused, story.decisions) == ({"bad"}, [])

    story.save_elsewhere(failures)
    assert (story.decisions[0].place, story.decisions[0].state) == (BAD, State.EXCLUDED)


def test_among_few_pools_a_proven_one_is_convicted_once_its_peers_are_old_enough(story):
    story.do_well([*GOOD_POOLS[:2], "bad"])
    story.keep_busy(GOOD_POOLS[:2])
    doomed = [story.start("bad") for _ in range(6)]
    story.wait(600)
    for job in doomed:
        story.end(job, ending=Ending.REQUEUE)
    story.wait(1700)
    assert not story.decisions

    story.wait(700)
    assert story.state("bad") is State.EXCLUDED


@pytest.mark.parametrize("sibling_host", ["sick", "well"])
def test_a_sick_hosts_first_victim_is_refunded_though_no_other_pool_has_a_job_yet(
    story, sibling_host
):
    story.machines.hosts_of["bad"], story.has_idle_jobs = {"sick", "well", "spare"}, True
    sibling = story.start("bad", host=sibling_host)
    story.wait(1)
    first = story.park("bad", host="sick")
    story.wait(1)
    assert story.refunded(first) == {False}

    if sibling_host == "sick":
        story.end(sibling)
    story.run_well()
    story.save_elsewhere(story.park("bad", 4, host="sick"))
    story.wait(5)
    assert story.refunded(first) == {True}
