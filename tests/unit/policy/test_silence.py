"""A place whose jobs exit with 0 at once, while the same kind takes its time everywhere else."""

import pytest

from dagwarden.model import Action, Cause, Place
from tests.unit.policy.story import BAD, GOOD_POOLS


def fall_silent(story, **where):
    story.keep_busy()
    nodes = [each.node for each in story.succeed("bad", 12, **where)]
    story.wait(1)
    return nodes


def test_a_job_whose_start_was_slow_there_is_named_too(story):
    story.keep_busy()
    slowed = story.succeed("bad", seconds=3)[0].node
    nodes = [each.node for each in story.succeed("bad", 12)]
    story.wait(1)

    assert [list(each.nodes) for each in story.latest.silences] == [[slowed, *nodes]]


def test_it_is_paused_and_named_with_its_nodes_and_nothing_is_rerun(story):
    nodes = fall_silent(story)
    nodes += [story.succeed("bad")[0].node]  # it was on its way
    story.wait(1)

    [pause], [silence] = story.latest.pauses, story.latest.silences
    assert (pause.place, pause.cause) == (BAD, Cause.SILENCE)
    assert (silence.place, silence.successes, list(silence.nodes)) == (BAD, 13, nodes)
    assert not (story.decisions or story.refunds or story.detours)


def test_it_stays_named_when_its_pause_has_ended(story):
    fall_silent(story)
    story.now += story.settings.max_wait_seconds
    story.decide()

    assert not story.paused
    assert [each.place for each in story.latest.silences] == [BAD]


def test_a_silent_host_leaves_its_pool_in_use(story):
    story.machines.hosts_of["bad"] = {"a", "b", "c"}
    fall_silent(story, host="a")

    assert [each.place for each in story.latest.pauses] == [Place("bad", "a")]


def test_a_quick_success_on_a_sound_machine_shows_that_some_jobs_are_just_quick(story):
    fall_silent(story)
    story.succeed("good0")
    story.wait(1)

    assert not (story.paused or story.latest.silences)


def test_what_a_post_script_has_caught_is_not_silent(story):
    story.keep_busy()
    successes = story.succeed("bad", 12)
    for each in successes:
        story.post_reverses(each)
    story.wait(1)

    assert not story.latest.silences


@pytest.mark.parametrize(("seconds", "kind"), [(10, "fit"), (0.2, "other")])
def test_a_place_that_is_only_faster_or_runs_another_kind_is_left_alone(story, seconds, kind):
    for pool in GOOD_POOLS * 2:
        story.succeed(pool, seconds=60)
    story.succeed("bad", 12, seconds=seconds, kind=kind)
    story.wait(1)

    assert not (story.paused or story.latest.silences)


def test_trust_ends_its_pause(story):
    fall_silent(story)
    story.override(Action.TRUST, BAD)
    story.succeed("bad", 5)
    story.wait(20)

    assert not story.paused
