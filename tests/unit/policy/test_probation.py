import pytest

from dagwarden.model import Ending, Outcome, Place, State
from tests.unit.policy.story import Story


def length(story):
    return round(story.restriction().until - story.restriction().since)


def test_an_exclusion_ends_in_probation_with_one_probe_at_a_time(story):
    story.get_excluded()
    story.end_exclusion()
    restriction = story.restriction()
    assert (restriction.state, restriction.until, restriction.probes) == (State.PROBATION, None, 1)

    probe = story.start("bad")
    story.decide()
    assert story.restriction().probes == 0

    story.end(probe, Outcome.NEUTRAL, Ending.EVICT)
    assert story.restriction().probes == 1


def test_a_good_probe_readmits(story):
    story.get_excluded()
    story.end_exclusion()
    story.succeed("bad")

    assert [d.state for d in story.decisions] == [State.EXCLUDED, State.PROBATION, State.HEALTHY]
    assert not story.restrictions


def test_a_probe_that_outlives_the_failures_readmits_before_it_ends(story):
    story.get_excluded()
    story.end_exclusion()
    story.start("bad")
    story.wait(3)
    assert story.state("bad") is State.PROBATION

    story.wait(4)
    assert story.state("bad") is State.HEALTHY


def test_failed_probes_lengthen_the_exclusion_up_to_the_cap():
    story = Story(max_exclusion_seconds=1000)
    story.get_excluded()
    lengths = [length(story)]
    for _ in range(4):
        story.end_exclusion()
        story.fail("bad")
        lengths.append(length(story))

    assert lengths == [60, 240, 960, 1000, 1000]


@pytest.mark.parametrize(("successes", "seconds"), [(0, 240), (32, 60)])
def test_the_back_off_shrinks_with_successes_and_not_with_time(story, successes, seconds):
    story.get_excluded()
    story.end_exclusion()
    story.succeed("bad", 1 + successes)
    story.now += 86400
    story.do_well(rounds=8)
    story.get_excluded()

    assert length(story) == seconds


def test_late_results_neither_restart_an_exclusion_nor_decide_a_probation(story):
    late = [story.start("bad", kind="slow") for _ in range(3)]
    story.get_excluded()
    excluded = story.restrictions
    story.end(late[0])
    assert story.restrictions == excluded

    story.end_exclusion()
    story.end(late[1])
    story.end(late[2], Outcome.SUCCESS, code=0)
    assert story.state("bad") is State.PROBATION


def test_a_pool_that_failed_only_some_jobs_must_pass_several(story):
    story.do_well(rounds=5)
    while not story.restrictions:
        story.succeed("bad")
        story.succeed("good0")
        story.fail("bad")
    story.end_exclusion()
    story.succeed("bad")
    assert story.restriction().probes == 2

    story.succeed("bad", 3)
    assert story.state("bad") is State.HEALTHY


def test_a_probe_that_is_broken_itself_proves_nothing(story):
    story.get_excluded()
    story.end_exclusion()
    story.fail("good0", node="broken")
    story.fail("bad", node="broken")

    assert (story.state("bad"), story.restriction().probes) == (State.PROBATION, 1)


def test_where_post_failed_the_jobs_a_probe_waits_for_its_post(story):
    story.run_well()
    for success in story.succeed("bad", 4):
        story.post_reverses(success)
    story.end_exclusion()
    [probe] = story.succeed("bad")
    story.wait(5)
    assert (story.state("bad"), story.restriction().probes) == (State.PROBATION, 0)

    story.post_reverses(probe)
    assert length(story) == 240


def test_a_host_has_its_own_probation(story):
    host = Place("site", "a")
    story.machines.hosts_of["site"] = {"a", "b", "c"}
    story.run_well()
    story.fail("site", 4, host="a")
    story.end_exclusion(host)
    story.succeed("site", host="b")
    assert story.state(*host) is State.PROBATION

    story.succeed("site", host="a")
    assert not story.restrictions


def test_time_alone_makes_no_place_healthy(story):
    story.get_excluded()
    story.end_exclusion()
    story.now += 30 * 86400
    story.decide()

    assert story.state("bad") is State.PROBATION


@pytest.mark.parametrize(("live", "state"), [({"slot1"}, State.PROBATION), (set(), State.HEALTHY)])
def test_the_probation_of_a_host_that_has_left_is_dropped(story, live, state):
    host = Place("site", "a")
    story.machines.hosts_of["site"] = {"a", "b", "c"}
    story.run_well()
    story.fail("site", 4, host="a")
    story.end_exclusion(host)
    story.machines.slots_of[host] = live
    story.now += 2 * 3600
    story.decide()

    assert story.state(*host) is state


@pytest.mark.parametrize(
    ("succeeded", "state"), [("setup", State.HEALTHY), ("fit", State.EXCLUDED)]
)
def test_an_exclusion_is_lifted_if_the_jobs_that_it_rested_on_all_fail(story, succeeded, state):
    story.succeed("good0", kind=succeeded)
    others = story.run_well()
    story.fail("bad", 4)
    story.wait(5)
    for job in others[:-1]:
        story.end(job)
    story.wait(20)
    assert story.state("bad") is State.EXCLUDED

    story.end(others[-1])
    story.wait(2)
    assert story.state("bad") is state
