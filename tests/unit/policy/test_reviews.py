"""When the policy asks to be reviewed, and what it does while the collector has yet to answer."""

from dataclasses import replace
from random import Random

import pytest

from dagwarden.model import Action, Override, Place, State
from dagwarden.policy.policy import Policy
from tests.unit.policy.story import BAD, GOOD_POOLS, Story, random_events


def catch_up(story):
    while story.policy.wants_review(story.now):
        story.decide()


@pytest.mark.parametrize("rule", ["peers", "threshold"])
@pytest.mark.parametrize("seed", range(2))
def test_deciding_when_asked_gives_the_same_as_deciding_all_the_time(rule, seed):
    story = Story(rule=rule)
    obedient, latest, skipped = Policy(story.settings), None, 0
    events, before = random_events(story, Random(seed), 500), story.now
    for method, argument in events:
        quiet = [before + step / 4 for step in range(1, int(4 * (story.now - before)))]
        for now in (*quiet, before := story.now):
            if now == story.now:
                getattr(story.policy, method)(argument)
                getattr(obedient, method)(argument)
            if obedient.wants_review(now):
                latest = obedient.decide(now, story.machines)
            else:
                latest, skipped = replace(latest, decisions=(), refunds=(), detours={}), skipped + 1
            assert latest == story.policy.decide(now, story.machines)
            assert obedient.next_review <= now + 30

    assert skipped > 500


def test_an_idle_policy_asks_every_15_seconds_and_when_the_clock_steps_back(story):
    assert story.policy.wants_review(story.now)
    story.decide()

    assert story.policy.next_review == story.now + 15
    assert not story.policy.wants_review(story.now + 12)
    assert story.policy.wants_review(story.now + 10)


def test_a_failure_or_an_override_is_reviewed_at_once_but_a_success_can_wait(story):
    story.succeed("good0")
    story.is_deciding = False
    story.succeed("good0")
    assert story.policy.next_review > story.now

    story.fail("bad")
    assert story.policy.next_review < story.now

    story.is_deciding = True
    catch_up(story)
    story.policy.override(Override(Action.TRUST, Place("good0"), story.now))
    assert story.policy.next_review < story.now


def test_work_that_one_decision_left_over_is_asked_for_at_once(story):
    story.is_deciding = False
    for number in range(20):
        story.fail(f"new{number}", 3)
    story.is_deciding = True
    story.decide()
    story.decide()

    story.is_deciding = False
    for number in range(20, 40):
        story.fail(f"new{number}", 3, seconds=0)
    story.policy.decide(story.now, story.machines)
    assert story.policy.next_review <= story.now


def test_failing_everywhere_ends_by_time_alone_and_is_asked_for_each_second(story):
    for pool in GOOD_POOLS:
        story.fail(pool)
    story.wait(3000)
    story.start("good0")
    story.decide()
    assert story.latest.failing_everywhere

    assert story.policy.next_review <= story.now + 1
    story.wait(5)
    assert not story.latest.failing_everywhere


def test_the_costly_parts_are_worked_out_once_a_second(story):
    story.decide()
    for pool in GOOD_POOLS:
        story.fail(pool, seconds=0.01)
    assert not story.latest.failing_everywhere

    story.wait(1)
    assert story.latest.failing_everywhere


def test_among_thousands_of_jobs_advice_is_worked_out_less_often(story):
    story.keep_busy(GOOD_POOLS * 200)
    story.park("bad")
    story.park("bad", seconds=0.5)
    assert len(story.latest.advice[0].jobs) == 1

    story.wait(1.1)
    assert len(story.latest.advice[0].jobs) == 2


@pytest.mark.parametrize("rule", ["peers", "threshold"])
def test_a_pending_answer_holds_up_only_its_own_place(rule):
    story = Story(rule=rule)
    story.run_well()
    story.machines.pending = {"bad"}
    failures, others = story.park("bad", 5), story.park("worse", 5)
    story.rerun(failures[:2] + others[:2])
    catch_up(story)
    assert [each.place.pool for each in story.restrictions] == ["worse"]
    assert story.policy.next_review == pytest.approx(story.now + 0.02, abs=0.001)

    story.machines.pending = set()
    story.now = story.policy.next_review
    story.decide()
    assert story.restriction().until == story.now + 60
    assert story.refunded(failures[2:] + others[2:]) == {True}


def test_a_place_whose_answer_is_pending_keeps_its_turn():
    story = Story(rule="threshold")
    story.machines.pending = {"bad", "worse"}
    story.fail("bad", 5)
    story.now += 0.01
    story.fail("worse", 5, seconds=0)
    story.wait(0.015)  # only the first is asked about again
    story.machines.pending = set()
    story.wait(0.1)

    assert [decision.place.pool for decision in story.decisions] == ["bad", "worse"]


def test_a_failed_probe_waits_for_the_answer_too():
    story = Story(rule="threshold")
    story.fail("bad", 5)
    story.end_exclusion()
    story.machines.pending = {"bad"}
    story.fail("bad")
    assert story.state("bad") is State.PROBATION

    story.machines.pending = set()
    story.wait(0.03)
    assert story.state("bad") is State.EXCLUDED


def test_an_answer_that_never_comes_does_not_keep_a_job_parked_for_ever():
    story = Story(max_wait_seconds=100)
    story.keep_busy()
    story.machines.pending = {"bad"}
    failures = story.park("bad", 4)
    story.wait(150)

    assert story.restriction(BAD) is None
    assert story.refunded(failures) == {False}
    assert not story.latest.advice
