"""What the policy tells parked jobs, and what it learns from their next runs."""

import pytest

from dagwarden.model import Action, Ending, Outcome, OwnResult, ParkedJob
from dagwarden.policy import slots
from dagwarden.policy.policy import Policy
from tests.unit.policy.story import BAD, GOOD_POOLS, again

BUG = (OwnResult("fit", 1),)


def advice(story):
    story.wait(1)
    (only,) = story.latest.advice
    return only


def working(story):
    return {each.pool: each.slots for each in advice(story).working}


def own_results(story):
    story.wait(2)
    return story.latest.own_results


def test_a_parked_job_is_told_which_slots_fail_and_which_work(story):
    story.succeed("good0")
    [failure] = story.park("bad")

    assert advice(story).jobs == (ParkedJob(*failure.id, 0),)
    assert advice(story).doubted == (failure.slot,)
    assert working(story) == {"good0": ("slot1@host.good0",)}
    assert story.latest.in_doubt == ("bad",)


@pytest.mark.parametrize("event", ["start", "removal"])
def test_the_advice_ends_when_the_job_no_longer_waits(story, event):
    [failure] = story.park("bad")
    assert advice(story)
    story.start("good0", **again(failure)) if event == "start" else story.remove(failure, False)
    story.wait(1)

    assert (story.latest.advice, story.latest.in_doubt) == ((), ())


def test_a_job_that_is_evicted_from_its_second_opinion_is_advised_for_that_run(story):
    [failure] = story.park("bad")
    story.end(story.start("good0", **again(failure)), Outcome.NEUTRAL, Ending.EVICT, 0)

    assert advice(story).jobs == (ParkedJob(failure.cluster, 0, 2, 0),)


def test_a_running_job_proves_its_slot_once_it_has_well_outlived_the_failure(story):
    story.start("good0")
    story.park("bad", seconds=2)
    assert not working(story)

    story.wait(8)
    assert working(story).keys() == {"good0"}


def test_a_running_job_proves_its_slot_after_a_restart_too(story):
    story.start("good0")
    story.park("bad")
    story.policy = Policy.load(story.settings, story.policy.save())
    story.wait(8)

    assert working(story) == {"good0": ("slot1@host.good0",)}


def test_while_jobs_are_yet_to_start_only_a_run_since_the_failure_proves_a_pool(story):
    story.has_idle_jobs = True
    story.succeed("good0")
    [failure] = story.park("bad")
    story.succeed("good1")

    assert [each.pool for each in advice(story).working_since(failure.started)] == ["good1"]


def test_a_pool_works_as_a_whole_until_one_of_its_slots_loses_a_sound_job(story):
    for slot in range(9):
        story.succeed("big", slot=slot)
    story.park("bad")
    assert working(story)["big"] == ()

    [failure] = story.park("big", slot=0)
    story.succeed("good0", **again(failure))
    assert set(working(story)["big"]) == {f"slot{n}@host.big" for n in range(1, 9)}


def test_a_success_elsewhere_refunds_the_failure_and_the_slots_other_victims(story):
    story.succeed("site", slot=2)
    first, second = story.park("site", 2)
    assert story.refunded([first, second]) == {False}

    story.succeed("good0", **again(first))
    assert story.refunded([first, second]) == {True}
    assert advice(story).jobs == (ParkedJob(*second.id, 1),)


def test_a_job_that_fails_alike_where_others_succeed_clears_both_slots(story):
    story.do_well()
    story.park("bad")
    [first] = story.park("good0")
    second = story.fail("good1", **again(first))

    assert advice(story).doubted == ("slot1@host.bad",)
    assert story.refunded([first, *second]) == {False}


def test_refunds_end_at_the_limit(story):
    story.override(Action.EXCLUDE, BAD)
    for run in range(1, 13):
        story.park("bad", cluster=7, run=run)

    assert advice(story).jobs == (ParkedJob(7, 0, 12, story.settings.max_refunds),)


def test_a_result_is_the_kinds_own_once_every_slot_has_had_it_and_until_a_job_succeeds(story):
    story.machines.slots = {f"slot1@host.{pool}" for pool in GOOD_POOLS}
    for pool in GOOD_POOLS[1:]:
        story.park(pool)
    assert not own_results(story)

    story.park("good0")
    assert own_results(story) == BUG

    story.succeed("good0")
    assert not own_results(story)


def test_among_many_slots_it_takes_three_jobs_that_have_used_up_their_runs(story):
    for cluster in (1, 2, 3):
        assert not own_results(story)
        for run in (1, 2, 3):
            story.fail(GOOD_POOLS[cluster + run], cluster=cluster, run=run)

    assert own_results(story) == BUG


@pytest.mark.parametrize("is_contested", [False, True])
def test_a_result_that_post_scripts_always_forgive_is_the_kinds_own(story, is_contested):
    story.do_well()
    if is_contested:
        story.policy.observe_post(story.fail("good0")[0].node, 1, 1)
    for pool in GOOD_POOLS[:3]:
        story.post_reverses(story.fail(pool)[0])

    assert own_results(story) == (() if is_contested else BUG)


class TestJobsThatRequeueThemselves:
    @pytest.fixture
    def story(self, story):
        first, *_ = [story.park(pool, code=85)[0] for pool in GOOD_POOLS]
        story.succeed("good1", **again(first))
        return story

    def test_no_slot_is_doubted_for_it_and_nothing_is_refunded(self, story):
        [requeue] = story.park("good2", code=85)
        story.succeed("good3", **again(requeue))

        assert not (advice(story).doubted or story.refunds)

    def test_another_result_still_counts(self, story):
        [failure] = story.park("bad")
        story.succeed("good3", **again(failure))

        assert story.refunded([failure]) == {True}

    def test_one_job_that_does_without_it_makes_it_a_failure_again(self, story):
        story.succeed("good3")
        [failure] = story.park("good2", code=85)

        assert advice(story).doubted == (failure.slot,)


def test_before_any_success_jobs_are_sent_where_runs_get_furthest(story):
    for cluster in (101, 102, 103):
        story.park("good0", seconds=30, code=85)
        for run in (1, 2, 3):
            story.park("bad", cluster=cluster, run=run)

    assert advice(story).doubted == ("slot1@host.bad",)
    assert OwnResult("fit", 1) not in own_results(story)


def test_holes_that_get_every_first_run_are_no_habit_of_the_jobs(story):
    failures = story.park("bad", 3)
    for failure in failures:
        story.succeed("good0", **again(failure))

    assert story.refunded(failures) == {True}


def test_all_kinds_together_remember_only_so_many_slots(story, monkeypatch):
    monkeypatch.setattr(slots, "MAX_RECORDS", 20)
    for slot in range(15):
        story.succeed("big", slot=slot, kind="plot")
        story.succeed("big", slot=slot)

    assert story.policy.save().count('["big",1800') == 20
