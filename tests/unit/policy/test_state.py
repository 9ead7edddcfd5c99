import json
from dataclasses import replace
from random import Random

import pytest

from dagwarden.model import Action, Ending, Place, State
from dagwarden.policy.places import around
from dagwarden.policy.policy import Policy
from tests.unit.policy.story import BAD, GOOD_POOLS, Story, random_events

SUMMARY = "advice", "own_results", "in_doubt", "clean_pools"


def through_json(policy):
    return json.dumps(json.loads(policy.save()), allow_nan=False)


def without_summary(decisions):
    """It may be a second old, and a policy that was just loaded works it out afresh."""
    return replace(decisions, failing_everywhere=False, **dict.fromkeys(SUMMARY, ()))


@pytest.mark.parametrize("rule", ["peers", "threshold"])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_loaded_policy_carries_on_exactly(rule, seed):
    story, random = Story(rule=rule, exclusion_seconds=20), Random(seed)
    copy = Policy(story.settings)
    for method, argument in random_events(story, random, 1200):
        getattr(story.policy, method)(argument)
        getattr(copy, method)(argument)
        if random.random() < 0.05:
            copy = Policy.load(story.settings, through_json(copy))
        if random.random() < 0.5:
            decided = copy.decide(story.now, story.machines)
            assert without_summary(decided) == without_summary(story.decide())

    assert copy.save() == story.policy.save()
    assert {decision.state for decision in story.decisions} == set(State) - {State.PAUSED}


@pytest.mark.parametrize("seed", range(2))
def test_the_decisions_tell_every_change_of_state(seed):
    story = Story()
    told = {}
    for method, argument in random_events(story, Random(seed), 1200):
        getattr(story.policy, method)(argument)
        told |= {decision.place: decision.state for decision in story.decide().decisions}
        restricted = {place: state for place, state in told.items() if state is not State.HEALTHY}
        standing = {each.place: each.state for each in story.restrictions}
        assert standing.items() <= restricted.items()
        for taken_over in restricted.keys() - standing.keys():
            assert standing.keys() & set(around(taken_over))


def test_the_state_stops_growing(monkeypatch):
    for limit in ("SEEN", "RECORDS", "RUNNING", "EARLY_ENDS", "KINDS"):  # to reach them sooner
        monkeypatch.setattr(f"dagwarden.policy.evidence.MAX_{limit}", 100)
    for limit in ("opinions.MAX_JOBS", "policy.MAX_PLACES", "slots.MAX_KINDS"):
        monkeypatch.setattr(f"dagwarden.policy.{limit}", 100)
    story = Story()
    story.is_deciding = False

    def size_after_more_events():
        for number in range(1500):
            story.start("lost")
            ending = Ending.HOLD if number % 2 else Ending.EXIT
            job = story.attempt(f"pool{number % 3}", host=f"h{story.now}", kind=f"k{story.now}")
            story.now += 1
            story.end(job, ending=ending)
        story.policy.decide(story.now, story.machines)
        return len(story.policy.save())

    first = size_after_more_events()
    assert size_after_more_events() < 1.05 * first


def test_a_state_in_another_format_is_refused(story):
    with pytest.raises(ValueError, match="format 5"):
        Policy.load(story.settings, json.dumps(json.loads(story.policy.save()) | {"format": 5}))


def test_restrictions_stay_equal_and_in_order_while_nothing_changes(story):
    story.get_excluded("worse")
    story.get_excluded("bad")
    before = story.restrictions
    story.fail("bad", 5)
    story.do_well()

    assert story.restrictions == before
    assert [each.place.pool for each in before] == ["bad", "worse"]


def test_a_clock_that_steps_back_does_not_lengthen_an_exclusion(story):
    story.get_excluded()
    story.now -= 3600
    story.wait(62)
    assert story.state("bad") is State.PROBATION

    story.succeed("bad")
    assert story.state("bad") is State.HEALTHY


def rescue_of(story):
    rescue = Story()
    rescue.now = story.now + 10
    rescue.policy = Policy.inherit(rescue.settings, through_json(story.policy), rescue.now)
    rescue.decide()
    return rescue


def test_a_rescue_run_keeps_restrictions_back_off_and_trust_but_no_parked_jobs(story):
    story.get_excluded()
    story.override(Action.TRUST, Place("good0"))
    story.is_deciding = False
    story.park("worse")

    rescue = rescue_of(story)
    assert rescue.restrictions == story.restrictions
    assert [decision.place for decision in rescue.decisions] == [BAD]
    assert set(rescue.latest.trusted) == {Place("good0")}
    assert not (rescue.refunds or rescue.latest.advice)
    rescue.end_exclusion()
    rescue.fail("bad")
    assert rescue.restriction().until == pytest.approx(rescue.now + 240, abs=0.01)


@pytest.mark.parametrize(("finished", "state"), [(True, State.EXCLUDED), (False, State.HEALTHY)])
def test_a_rescue_run_keeps_results_but_no_running_jobs(story, finished, state):
    story.do_well() if finished else story.keep_busy()

    rescue = rescue_of(story)
    rescue.fail("bad", 3)
    assert rescue.state("bad") is state


def test_a_mended_bug_is_not_held_against_a_pool_in_the_rescue_run(story):
    for pool in GOOD_POOLS * 10:
        story.fail(pool)

    rescue = rescue_of(story)
    assert not rescue.latest.failing_everywhere
    rescue.keep_busy(GOOD_POOLS[1:])
    rescue.wait(1)
    rescue.fail("good0", node="another")
    assert not rescue.restrictions
