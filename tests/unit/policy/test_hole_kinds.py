"""Holes that hang, evict, or fail only some jobs, and the sound pools that look like them."""

import pytest

from dagwarden.model import Cause, Ending, Outcome, Place, State
from tests.unit.policy.story import BAD, GOOD_POOLS, Story


def test_a_pool_whose_jobs_hang_gets_no_more_until_one_of_them_ends(story):
    hung = story.keep_busy(["bad"])
    story.do_well(rounds=3)
    assert not story.paused

    story.do_well(rounds=50)
    assert (story.paused, story.decisions) == ({"bad"}, [])

    story.end(hung[0], Outcome.SUCCESS, code=0)
    assert not story.paused


def get_moved(story):
    hung = story.keep_busy(["bad"])
    story.do_well(rounds=9)
    assert not story.latest.pauses[0].vacate

    story.do_well(rounds=3)
    [pause] = story.latest.pauses
    assert (pause.place, pause.cause, pause.vacate) == (BAD, Cause.HANG, True)
    for job in hung:
        story.end(job, Outcome.NEUTRAL, Ending.EVICT, 0)
    reruns = story.rerun(hung)
    assert (story.latest.pauses, story.decisions) == ((pause,), [])
    return reruns


def test_a_moved_job_that_ends_quickly_elsewhere_convicts_its_place_until_a_probe_succeeds():
    story = Story(vacate_stuck=True)
    story.end(get_moved(story)[0], Outcome.SUCCESS, code=0)
    assert (story.state("bad"), story.restriction().cause) == (State.EXCLUDED, Cause.HANG)

    story.end_exclusion()
    probe = story.start("bad")
    story.do_well(rounds=12)
    assert (story.state("bad"), story.latest.pauses[0].vacate) == (State.PROBATION, True)

    story.end(probe, Outcome.NEUTRAL, Ending.EVICT, 0)
    story.end(*story.rerun([probe]), Outcome.SUCCESS, code=0)
    assert [each.state for each in story.decisions[1:]] == [State.PROBATION, State.EXCLUDED]


def test_a_job_that_is_as_slow_elsewhere_blames_nobody_and_is_not_moved_again():
    story = Story(vacate_stuck=True)
    reruns = get_moved(story)
    for _ in range(4):
        story.do_well(GOOD_POOLS[2:], rounds=10)
        assert not story.paused

    for job in reruns:
        story.end(job, Outcome.SUCCESS, code=0)
    assert not story.decisions


def after_its_transfer(story, job):
    """A long input transfer is a start of its own, and the program's start then repeats it."""
    story.policy.observe(executing := job._replace(started=story.now))
    return executing


def test_a_job_whose_input_is_as_slow_elsewhere_blames_nobody():
    story = Story(vacate_stuck=True)
    reruns = get_moved(story)
    story.do_well(GOOD_POOLS[2:], rounds=20)

    for job in reruns:
        story.end(after_its_transfer(story, job), Outcome.SUCCESS, code=0)

    assert not story.decisions


def test_a_transfer_no_longer_than_those_of_earlier_successes_is_no_hang(story):
    fetching = story.keep_busy()
    story.wait(300)
    for job in fetching:
        story.end(after_its_transfer(story, job), Outcome.SUCCESS, code=0)

    story.keep_busy(["bad"])
    story.wait(300)

    assert not story.paused


def test_a_host_that_hangs_does_not_pause_its_pool(story):
    story.machines.hosts_of["bad"] = {"a", "host"}
    story.keep_busy(["bad"], host="a")
    story.do_well([*GOOD_POOLS, "bad"], rounds=8)

    assert story.paused == {"a in bad"}


def test_long_jobs_on_every_pool_are_not_stuck(story):
    story.do_well()
    story.keep_busy()
    story.wait(1000)

    assert not story.paused


def test_a_slow_pool_is_left_alone(story):
    for _ in range(5):
        slow = story.keep_busy(["bad"])
        story.do_well(rounds=3)
        assert not story.paused
        for job in slow:
            story.end(job, Outcome.SUCCESS, code=0)

    assert not story.decisions


def evict(story, times=1):
    for _ in range(times):
        job = story.start("bad", node="same")
        story.wait(1)
        story.end(job, Outcome.NEUTRAL, Ending.EVICT, 0)


def test_a_pool_that_evicts_job_after_job_at_once_is_excluded_and_so_is_its_evicted_probe(story):
    story.do_well()
    evict(story, 3)
    assert story.decisions[0].reason == (
        "3 of its last 3 jobs were evicted, against 0 of 16 jobs of the same kind elsewhere."
    )

    story.end_exclusion()
    evict(story)
    assert story.state("bad") is State.EXCLUDED
    assert not story.refunds


def test_one_slot_that_is_preempted_a_few_times_is_not_blamed(story):
    story.do_well(rounds=5)
    story.start("bad", slot=2)

    evict(story, 5)
    assert not story.decisions
    evict(story)
    assert [each.place.trait.value for each in story.decisions] == ["slot1@host.bad"]


def test_a_pool_that_evicts_many_jobs_but_finishes_some_is_not_blamed(story):
    story.do_well(rounds=5)
    for _ in range(10):
        evict(story, 2)
        story.succeed("bad")
        story.start("good0")

    assert not story.decisions


def requeue_twice_and_succeed(story, pools):
    jobs = story.keep_busy(pools)
    for run in (2, 3, 0):
        story.wait(2)
        ending = (Outcome.FAILURE, Ending.REQUEUE, 85) if run else (Outcome.SUCCESS, Ending.EXIT, 0)
        for job in jobs:
            story.end(job, *ending)
        jobs = [story.start(j.pool, node=j.node, cluster=j.cluster, run=run) for j in jobs if run]


@pytest.mark.parametrize(("code", "excluded"), [(85, []), (1, [BAD])])
def test_an_ending_that_is_normal_on_the_peers_is_no_evidence_but_another_is(story, code, excluded):
    requeue_twice_and_succeed(story, GOOD_POOLS)
    requeue_twice_and_succeed(story, GOOD_POOLS)
    story.fail("bad", 30, ending=Ending.REQUEUE, code=code)

    assert [each.place for each in story.decisions] == excluded


def fail_one_kind(story):
    story.succeed("bad", 3, kind="plot")
    story.keep_busy(kind="plot")
    story.run_well()
    failures = story.park("bad", 4)
    story.save_elsewhere(failures)
    return failures


def test_a_pool_that_fails_one_kind_is_excluded_for_that_kind(story):
    failures = fail_one_kind(story)
    other = story.park("bad", kind="plot")
    story.wait(20)

    assert story.restriction().kinds == ("fit",)
    assert story.refunded(failures) == {True}
    assert story.refunded(other) == {False}


def test_only_a_job_of_that_kind_is_its_probe(story):
    fail_one_kind(story)
    story.end_exclusion()
    story.succeed("bad", kind="plot")
    assert (story.state("bad"), story.restriction().kinds) == (State.PROBATION, ("fit",))

    story.succeed("bad")
    assert story.state("bad") is State.HEALTHY


def test_it_is_excluded_for_all_once_the_other_kind_fails_too(story):
    fail_one_kind(story)
    story.rerun(story.park("bad", 4, kind="plot"))

    assert story.restriction() and story.restriction().kinds == ()


def test_the_numbers_of_one_hole_leave_out_the_other(story):
    story.run_well()
    story.fail("worse", 2)
    story.fail("bad", 3)

    [decision] = story.decisions
    assert decision.place == Place("bad")
    assert (decision.numbers["failures_elsewhere"], decision.numbers["other_failing_pools"]) == (
        0,
        1,
    )


@pytest.mark.parametrize(("code", "is_alarm"), [(85, False), (1, True)])
def test_jobs_that_all_requeue_at_once_raise_no_alarm_but_an_outage_does(story, code, is_alarm):
    requeue_twice_and_succeed(story, GOOD_POOLS)
    for pool in GOOD_POOLS:
        story.fail(pool, ending=Ending.REQUEUE, code=code)
    story.wait(20)

    assert story.latest.failing_everywhere is is_alarm


def test_a_slot_does_not_answer_for_a_host_whose_every_slot_fails(story):
    story.keep_busy()
    for _ in range(6):
        story.fail("bad", seconds=0.1, slot=1)
        story.fail("bad", seconds=0.9, slot=2)

    story.wait_for(lambda: story.state("bad") is State.EXCLUDED)

    assert [each.place for each in story.decisions] == [Place("bad")]
