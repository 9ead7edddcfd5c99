"""A pause keeps jobs off a place while the evidence comes in, and blames nobody."""

import pytest

from dagwarden.model import Ending, Outcome, OwnResult, Place, State
from tests.unit.policy.story import BAD, GOOD_POOLS, again


@pytest.fixture
def story(story):
    story.has_idle_jobs = True
    return story


def test_a_pools_first_failure_pauses_it_and_is_no_decision(story):
    story.keep_busy()
    failures = story.park("bad")

    assert story.paused == {"bad"}
    assert (story.decisions, story.restrictions) == ([], ())
    assert story.refunded(failures) == {False}


def test_holes_stay_paused_while_the_good_pools_are_busy_and_no_alarm_is_raised(story):
    failures = story.park("bad", 6) + story.park("worse", 6)
    story.wait(1000)
    assert story.paused == {"bad", "worse"}
    assert story.refunded(failures) == {False}
    assert not story.latest.failing_everywhere

    story.rerun(failures[::2])
    story.wait(20)
    assert story.refunded(failures[1::2]) == {True}
    assert not story.paused


def test_the_only_pool_is_never_paused(story):
    story.machines.pools = {"bad"}
    failures = story.park("bad", 6)

    assert not story.paused
    assert story.refunded(failures) == {False}


@pytest.mark.parametrize(("failures", "seconds"), [(1, 60), (2, 240), (12, 3600)])
def test_a_pause_lasts_the_longer_the_more_jobs_have_failed(story, failures, seconds):
    story.fail("bad", failures)
    story.wait(seconds - 1)
    assert story.paused == {"bad"}

    story.wait(17)
    assert not story.paused


def test_a_good_run_on_the_pool_ends_its_pause(story):
    story.start("bad")
    story.fail("bad")
    assert story.paused == {"bad"}

    story.wait(5)
    assert not story.paused


def test_a_pause_ends_for_good_if_jobs_have_nowhere_else_to_go(story):
    story.fail("bad", 4)
    story.wait(40)
    failures = story.park("bad", 4)

    assert not story.paused
    assert story.refunded(failures) == {False}


def test_where_four_pools_fail_and_none_works_it_is_a_bug(story):
    story.machines.slots = {f"slot1@host.{pool}" for pool in GOOD_POOLS[:4]}
    failures = [story.park(pool)[0] for pool in GOOD_POOLS[:4] * 2]
    story.wait(3)

    assert not story.paused
    assert story.refunded(failures) == {False}
    assert story.latest.own_results == (OwnResult("fit", 1),)


def test_an_outage_of_a_kind_that_has_worked_is_no_bug(story):
    story.machines.slots = {f"slot1@host.{pool}" for pool in GOOD_POOLS}
    story.do_well()
    for pool in GOOD_POOLS * 2:
        story.fail(pool)
    story.wait(30)

    assert (story.latest.failing_everywhere, story.latest.own_results) == (True, ())


@pytest.mark.parametrize(("fails_again", "states"), [(True, []), (False, [State.EXCLUDED])])
def test_a_pool_that_may_have_met_a_block_of_bad_nodes_is_judged_by_their_next_runs(
    story, fails_again, states
):
    story.do_well([*GOOD_POOLS, "bad"], rounds=5)
    failures = story.park("bad", 4)
    story.wait(20)
    assert (story.paused, story.decisions) == ({"bad"}, [])

    if fails_again:
        for failure, pool in zip(failures, GOOD_POOLS, strict=False):
            story.fail(pool, **again(failure))
    else:
        story.rerun(failures)

    assert [each.state for each in story.decisions] == states
    assert not story.paused


def test_nodes_that_have_convicted_one_pool_convict_no_other(story):
    story.do_well([*GOOD_POOLS, "bad", "worse"], rounds=5)
    for pool in ("bad", "worse"):
        for number in range(10):
            story.fail(pool, node=f"broken{number}")
            story.start(GOOD_POOLS[number % 8])
        story.wait(5)

    assert [each.place for each in story.decisions] == [BAD]


def test_a_job_that_a_hole_put_on_hold_is_refunded_and_one_held_by_hand_is_not(story):
    by_hand = story.end(story.start("bad"), Outcome.NEUTRAL, Ending.HOLD)
    story.keep_busy()
    held = story.fail("bad", 3, ending=Ending.HOLD, code=12)
    story.wait(6)

    assert story.refunded(held) == {True}
    assert len(story.refunds) == 3
    assert story.refunded([by_hand]) == {False}


class TestAnotherDagsWord:
    @pytest.fixture
    def story(self, story):
        story.policy.forewarn(BAD, story.now)
        story.decide()
        return story

    def test_it_gives_a_probation_that_one_good_run_ends_for_good(self, story):
        assert (story.state("bad"), story.restriction().probes) == (State.PROBATION, 1)

        story.succeed("bad")
        story.policy.forewarn(BAD, story.now)
        story.decide()
        assert [each.state for each in story.decisions] == [State.PROBATION, State.HEALTHY]

    def test_one_failed_probe_excludes_once_the_jobs_do_well_elsewhere(self, story):
        story.keep_busy()
        failures = story.park("bad")
        assert story.refunded(failures) == {False}

        story.wait(6)
        assert story.state("bad") is State.EXCLUDED
        assert story.refunded(failures) == {True}

    def test_it_refunds_nothing_of_a_bug_that_fails_everywhere(self, story):
        failures = [story.park(pool)[0] for pool in ["bad", *GOOD_POOLS]]
        story.wait(10)

        assert story.state("bad") is State.HEALTHY
        assert story.refunded(failures) == {False}

    def test_it_does_not_outrank_what_this_dag_has_seen(self, story):
        story.succeed("good0")
        story.policy.forewarn(Place("good0"), story.now)
        story.decide()

        assert story.state("good0") is State.HEALTHY
