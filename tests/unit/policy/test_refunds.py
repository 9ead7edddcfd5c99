from itertools import count

import pytest

from dagwarden.model import Action, Ending, Outcome, Place, State
from dagwarden.policy.policy import Policy
from tests.unit.policy.story import BAD, GOOD_POOLS


def test_a_failure_is_refunded_once_its_place_is_excluded(story):
    story.keep_busy()
    failures = story.park("bad", 6)
    assert not story.refunds

    story.wait(6)
    assert story.refunded(failures) == {True}


def test_a_refund_and_a_detour_are_given_once(story):
    story.override(Action.EXCLUDE, BAD)
    [failure] = story.park("bad")
    story.wait(2)

    assert story.detours == {failure.node: "bad"}
    assert story.refunds == [failure]
    decided = story.decide()
    assert (decided.refunds, decided.detours) == ((), {})


def test_a_failure_is_refunded_when_the_place_is_excluded_much_later(story):
    story.do_well([*GOOD_POOLS, "bad"])
    here, elsewhere = story.park("bad"), story.park("good0")
    story.wait(20)
    assert story.refunded(here + elsewhere) == {False}

    story.now += 3000
    story.override(Action.EXCLUDE, BAD)
    assert (story.refunded(here), story.refunded(elsewhere)) == (
        {True},
        {False},
    )


def test_an_excluded_host_refunds_none_of_its_neighbours_failures(story):
    on_a, on_b = story.park("site", host="a"), story.park("site", host="b")
    story.override(Action.EXCLUDE, Place("site", "a"))
    story.wait(20)

    assert (story.refunded(on_a), story.refunded(on_b)) == (
        {True},
        {False},
    )


def test_a_lone_failure_on_an_unproven_pool_gives_a_pause_which_is_no_ground_for_a_refund(
    story,
):
    story.keep_busy()
    failures = story.park("bad")
    story.wait(6)

    assert (story.paused, story.decisions) == ({"bad"}, [])
    assert story.refunded(failures) == {False}


def test_a_lone_failure_beside_a_good_run_is_the_nodes_own(story):
    story.keep_busy([*GOOD_POOLS, "bad"])
    failures = story.park("bad")
    story.wait(20)

    assert not story.decisions
    assert story.refunded(failures) == {False}


def test_a_broken_node_cannot_tour_the_unproven_pools_for_free(story):
    others = story.keep_busy()
    for number in range(6):
        story.park(f"new{number}", node="broken")
        story.wait(20)
    for job in others:
        story.end(job, Outcome.SUCCESS, code=0)
    story.wait(45)

    assert not (story.decisions or story.refunds)


def test_a_node_that_has_failed_on_a_working_pool_is_not_refunded(story):
    story.do_well()
    story.park("good0", node="broken")

    assert story.refunded(story.park("good1", node="broken")) == {False}


def test_a_failure_that_is_the_jobs_own_or_has_no_pool_is_not_refunded(story):
    story.override(Action.EXCLUDE, BAD)
    own = story.end(story.start("bad"), Outcome.NEUTRAL, code=2)
    [nowhere] = story.park(None)

    assert story.refunded([own, nowhere]) == {False}


@pytest.mark.parametrize("is_news_fresh", [True, False])
def test_among_few_pools_one_that_breaks_with_the_last_jobs_is_excluded_on_fresh_news(
    story, is_news_fresh
):
    story.do_well([*GOOD_POOLS[:2], "bad"], rounds=2)
    if is_news_fresh:
        story.keep_busy(GOOD_POOLS[:2])
    failures = story.park("bad", 4)
    story.wait(45)

    assert story.refunded(failures) == {is_news_fresh}
    assert story.state("bad") is (State.EXCLUDED if is_news_fresh else State.HEALTHY)


def test_such_an_exclusion_is_the_hosts_where_one_of_several_failed(story):
    story.machines.hosts_of["bad"] = {"host", "other"}
    story.do_well([*GOOD_POOLS[:2], "bad"], rounds=2)
    story.keep_busy(GOOD_POOLS[:2])
    story.park("bad", 4)
    story.wait(20)

    assert [each.place for each in story.restrictions] == [Place("bad", "host")]


def test_a_refunded_failure_does_not_brand_the_node_once_its_pool_is_mended(story):
    nodes = [failure.node for failure in story.get_excluded()]
    story.end_exclusion()
    story.succeed("bad", 2)

    failures = [story.park("worse", node=node)[0] for node in nodes]
    story.keep_busy()
    story.wait(8)

    assert story.state("worse") is State.EXCLUDED
    assert story.refunded(failures) == {True}


def test_each_job_that_stays_queued_is_refunded_by_itself_even_after_a_restart(story):
    story.do_well([*GOOD_POOLS, "bad"])
    story.fail("bad", ending=Ending.REQUEUE, cluster=7, proc=0)
    story.fail("good0", ending=Ending.REQUEUE, cluster=7, proc=1)
    story.park("bad")
    story.policy = Policy.load(story.settings, story.policy.save())

    story.override(Action.EXCLUDE, BAD)
    story.wait(20)

    assert [each.id for each in story.refunds if each.cluster == 7] == [(7, 0, 1)]


@pytest.mark.parametrize(("holes", "seconds_apart"), [(2, 10), (5, 0)])
def test_the_many_jobs_of_one_node_convict_each_hole_that_they_meet(story, holes, seconds_apart):
    procs, victims = count(), []
    story.has_idle_jobs = True
    for pool in GOOD_POOLS * 2:
        story.start(pool, node="a", cluster=1, proc=next(procs))
    for hole in range(holes):
        for _ in range(4):
            job = {"node": "a", "cluster": 1, "proc": next(procs)}
            victims += story.fail(f"hole{hole}", ending=Ending.REQUEUE, **job)
        story.wait(seconds_apart)
    story.save_elsewhere(victims)
    story.wait(10)

    assert all(story.state(f"hole{hole}") is not State.HEALTHY for hole in range(holes))
    assert story.refunded(victims) == {True}


def test_a_plain_job_that_has_failed_on_a_working_pool_is_not_refunded_on_the_next(story):
    story.do_well()
    story.run_well()
    job = {"node": "900.7", "cluster": 900, "proc": 7, "ending": Ending.REQUEUE}
    story.fail("good0", **job)

    second = story.fail("bad", run=2, **job)

    assert story.refunded(second) == {False}
