"""A kind that has worked and now fails everywhere waits, but for probes."""

import pytest

from dagwarden.model import EVERYWHERE, Cause, Outcome
from tests.unit.policy.story import GOOD_POOLS, Story, again


def hold(story):
    return next((each for each in story.latest.pauses if each.cause is Cause.OUTAGE), None)


def break_everything(story):
    failures = [story.park(pool)[0] for pool in GOOD_POOLS]
    story.wait(1)
    return failures


def test_its_jobs_wait_for_one_probe_and_no_place_is_blamed(story):
    story.do_well(rounds=2)
    break_everything(story)

    [pause] = story.latest.pauses
    assert (pause.place, pause.cause, pause.kinds) == (EVERYWHERE, Cause.OUTAGE, ("fit",))
    assert not story.decisions
    assert story.latest.advice[0].working == ()  # so no second failure is final


def test_each_failed_probe_is_followed_by_another_and_a_good_one_ends_the_wait(story):
    story.do_well(rounds=2)
    failures, first = break_everything(story), hold(story)
    story.wait(11)
    assert (hold(story).probes, hold(story).since > first.since) == (1, True)

    probe = story.start("good0")
    assert story.decide() and hold(story).probes == 0
    story.end(probe, Outcome.SUCCESS, code=0)
    story.wait(1)
    assert not story.latest.pauses

    story.rerun(failures)
    assert not (story.decisions or story.paused)


@pytest.mark.parametrize(
    ("has_run", "max_wait", "wait"), [(0, 3600, 120), (5000, 3600, 502), (5000, 300, 300)]
)
def test_the_wait_is_a_tenth_of_the_run_within_its_limits_and_comes_once(has_run, max_wait, wait):
    story = Story(max_wait_seconds=max_wait)
    story.do_well(rounds=2)
    story.now += has_run
    break_everything(story)
    assert hold(story).until - hold(story).since == pytest.approx(wait, abs=1)

    story.now = hold(story).until
    story.wait(1)
    break_everything(story)
    assert hold(story) is None


def test_a_kind_that_has_never_worked_does_not_wait(story):
    story.do_well(rounds=2, kind="other")
    break_everything(story)

    assert hold(story) is None


def test_holes_beside_busy_pools_are_no_outage(story):
    story.do_well(rounds=2)
    for pool in GOOD_POOLS[:2] * 6:
        story.park(pool)
    story.wait(1)

    assert hold(story) is None


def test_the_retries_of_bad_nodes_are_no_outage(story):
    story.do_well(rounds=2)
    failures = [story.park(pool)[0] for pool in GOOD_POOLS[:3]]
    story.do_well()
    for failure, pool in zip(failures, GOOD_POOLS[3:], strict=False):
        story.fail(pool, **again(failure))
    break_everything(story)

    assert hold(story) is None
