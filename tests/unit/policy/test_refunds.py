from itertools import count

import pytest

from dagwarden.model import Action, DecidedTry, Ending, Outcome, Place, RetryDecision, State
from dagwarden.policy.policy import Policy
from tests.unit.policy.story import BAD, GOOD_POOLS


def test_a_failure_waits_for_the_exclusion_and_is_then_refunded(story):
    story.run_well()
    [first] = story.fail("bad")
    assert story.retries == {first.cluster: DecidedTry(RetryDecision.PENDING, "bad")}

    assert story.retry_decisions([first, *story.fail("bad", 5)]) == {RetryDecision.REFUND}


def test_a_retry_decision_and_a_detour_are_given_once(story):
    [failure] = story.fail("bad")

    assert story.detours == {failure.node: "bad"}
    decided = story.decide()
    assert (decided.retries, decided.detours) == ({}, {})


def test_a_charge_turns_into_a_refund_when_the_place_is_excluded_much_later(story):
    story.do_well([*GOOD_POOLS, "bad"])
    here, elsewhere = story.fail("bad"), story.fail("good0")
    story.wait(20)
    assert story.retry_decisions(here + elsewhere) == {RetryDecision.CHARGE}

    story.now += 86400
    story.override(Action.EXCLUDE, BAD)
    assert (story.retry_decisions(here), story.retry_decisions(elsewhere)) == (
        {RetryDecision.REFUND},
        {RetryDecision.CHARGE},
    )


def test_an_excluded_host_refunds_none_of_its_neighbours_failures(story):
    on_a, on_b = story.fail("site", host="a"), story.fail("site", host="b")
    story.override(Action.EXCLUDE, Place("site", "a"))
    story.wait(20)

    assert (story.retry_decisions(on_a), story.retry_decisions(on_b)) == (
        {RetryDecision.REFUND},
        {RetryDecision.CHARGE},
    )


@pytest.mark.parametrize("step", [0, -3600])
def test_no_try_is_pending_for_20_seconds_whatever_the_clock_does(story, step):
    story.keep_busy(["good0"])
    failures = story.fail("bad")
    story.now += step
    story.wait(10)
    assert story.retry_decisions(failures) == {RetryDecision.PENDING}

    story.wait(10)
    assert story.retry_decisions(failures) == {RetryDecision.SUSPECT}


def test_a_lone_failure_on_an_unproven_pool_is_refunded_by_a_probation(story):
    story.keep_busy()
    failures = story.fail("bad")
    story.wait(6)

    assert (story.state("bad"), story.restriction().probes) == (State.PROBATION, 1)
    assert story.retry_decisions(failures) == {RetryDecision.REFUND}


def test_a_lone_failure_beside_a_good_run_is_the_nodes_own(story):
    story.keep_busy([*GOOD_POOLS, "bad"])
    failures = story.fail("bad")
    story.wait(20)

    assert not story.decisions
    assert story.retry_decisions(failures) == {RetryDecision.CHARGE}


def test_a_broken_node_cannot_tour_the_unproven_pools_for_free(story):
    others = story.keep_busy()
    for number in range(6):
        story.fail(f"new{number}", node="broken")
        story.wait(20)
    for job in others:
        story.end(job, Outcome.SUCCESS, code=0)
    story.wait(45)

    retry_decisions = [retry.decision for retry in story.retries.values()]
    assert retry_decisions == 3 * [RetryDecision.REFUND] + 3 * [RetryDecision.CHARGE]


def test_a_bug_that_fails_everywhere_waits_only_in_its_first_seconds(story):
    failures = [story.fail(pool)[0] for pool in GOOD_POOLS * 6]

    assert story.retry_decisions(failures) == {RetryDecision.CHARGE}


def test_a_node_that_has_failed_on_a_working_pool_does_not_wait(story):
    story.do_well()
    story.fail("good0", node="broken")

    assert story.retry_decisions(story.fail("good1", node="broken")) == {RetryDecision.CHARGE}


def test_a_failure_that_is_the_jobs_own_or_has_no_pool_is_charged_at_once(story):
    story.override(Action.EXCLUDE, BAD)
    own = story.end(story.start("bad"), Outcome.NEUTRAL, code=2)
    [nowhere] = story.fail(None)

    assert story.retries == {
        own.cluster: DecidedTry(RetryDecision.CHARGE, "bad"),
        nowhere.cluster: DecidedTry(RetryDecision.CHARGE, None),
    }


@pytest.mark.parametrize(
    ("by_policy", "decision"), [(True, RetryDecision.REFUND), (False, RetryDecision.CHARGE)]
)
def test_a_job_removed_after_holds_on_a_bad_pool_is_refunded_unless_by_hand(
    story, by_policy, decision
):
    story.override(Action.EXCLUDE, BAD)
    [held] = story.fail("bad", ending=Ending.HOLD)
    assert held.cluster not in story.retries

    story.remove(held, by_policy)
    assert story.retries[held.cluster] == DecidedTry(decision, "bad")


def test_a_removal_that_is_seen_before_its_hold_is_refunded_too(story):
    story.override(Action.EXCLUDE, BAD)
    job = story.start("bad")
    story.remove(job, by_policy=True)
    story.end(job, ending=Ending.HOLD)

    assert story.retries[job.cluster] == DecidedTry(RetryDecision.REFUND, "bad")


@pytest.mark.parametrize("removal_first", [True, False])
def test_the_removal_of_a_failed_procs_siblings_changes_nothing(story, removal_first):
    story.override(Action.EXCLUDE, BAD)
    failing, sibling = story.start("bad", cluster=7), story.start("good0", cluster=7, proc=1)
    steps = [lambda: story.end(failing), lambda: story.remove(sibling, by_policy=False)]
    for step in reversed(steps) if removal_first else steps:
        step()

    assert story.retries == {7: DecidedTry(RetryDecision.REFUND, "bad")}


def test_a_try_that_also_failed_on_a_sound_pool_is_charged(story):
    story.override(Action.EXCLUDE, BAD)
    failures = story.fail("bad", cluster=7) + story.fail("good0", cluster=7, proc=1)
    story.wait(20)

    assert story.retry_decisions(failures) == {RetryDecision.CHARGE}


def test_a_try_that_post_failed_is_ruled_on_and_one_that_it_forgave_is_not_refunded(story):
    [failed_by_post], [passed_by_post] = story.succeed("bad"), story.fail("bad")
    story.post_reverses(failed_by_post)
    story.post_reverses(passed_by_post)
    story.override(Action.EXCLUDE, BAD)

    assert story.retry_decisions([failed_by_post]) == {RetryDecision.REFUND}
    assert story.retry_decisions([passed_by_post]) == {RetryDecision.CHARGE}


def test_the_last_wave_of_a_bug_that_fails_everywhere_does_not_wait(story):
    for wave in range(4):
        story.wait(15)
        pools = GOOD_POOLS[wave:] + GOOD_POOLS[:wave]
        failures = [story.fail(pool, node=f"n{n}")[0] for n, pool in enumerate(pools)]

    assert story.retry_decisions(failures) == {RetryDecision.CHARGE}


@pytest.mark.parametrize(
    ("is_news_fresh", "decision"), [(True, RetryDecision.REFUND), (False, RetryDecision.CHARGE)]
)
def test_among_few_pools_one_that_breaks_with_the_last_jobs_goes_on_probation(
    story, is_news_fresh, decision
):
    story.do_well([*GOOD_POOLS[:2], "bad"], rounds=2)
    if is_news_fresh:
        story.keep_busy(GOOD_POOLS[:2])
    failures = story.fail("bad", 4)
    story.wait(45)

    assert story.retry_decisions(failures) == {decision}
    assert story.state("bad") is (State.PROBATION if is_news_fresh else State.HEALTHY)


def test_such_a_probation_is_the_hosts_where_one_of_several_failed(story):
    story.machines.hosts_of["bad"] = {"host", "other"}
    story.do_well([*GOOD_POOLS[:2], "bad"], rounds=2)
    story.keep_busy(GOOD_POOLS[:2])
    story.fail("bad", 4)
    story.wait(20)

    assert [each.place for each in story.restrictions] == [Place("bad", "host")]


def test_a_refunded_failure_does_not_brand_the_node_once_its_pool_is_mended(story):
    nodes = [failure.node for failure in story.get_excluded()]
    story.end_exclusion()
    story.succeed("bad", 2)

    failures = [story.fail("worse", node=node)[0] for node in nodes]

    assert story.state("worse") is State.EXCLUDED
    assert story.retry_decisions(failures) == {RetryDecision.REFUND}


def test_each_job_that_stays_queued_has_its_own_decision_which_outlasts_a_restart(story):
    story.do_well([*GOOD_POOLS, "bad"])
    story.fail("bad", ending=Ending.REQUEUE, cluster=7, proc=0)
    story.fail("good0", ending=Ending.REQUEUE, cluster=7, proc=1)
    story.fail("bad")
    story.policy = Policy.load(story.settings, story.policy.save())

    story.override(Action.EXCLUDE, BAD)
    story.wait(20)

    assert story.retries["7.0.1"] == DecidedTry(RetryDecision.REFUND, "bad")
    assert story.retries["7.1.1"] == DecidedTry(RetryDecision.CHARGE, "good0")
    assert 7 not in story.retries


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
    story.wait(10)

    assert all(story.state(f"hole{hole}") is not State.HEALTHY for hole in range(holes))
    assert story.retry_decisions(victims) == {RetryDecision.REFUND}


def test_a_plain_job_that_has_failed_on_a_working_pool_is_charged_at_once_on_the_next(story):
    story.do_well()
    story.run_well()
    job = {"node": "900.7", "cluster": 900, "proc": 7, "ending": Ending.REQUEUE}
    story.fail("good0", **job)

    second = story.fail("bad", run=2, **job)

    assert story.retry_decisions(second) == {RetryDecision.CHARGE}
