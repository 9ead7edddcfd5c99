import pytest

from dagwarden.model import Ending, Outcome, Place, State
from tests.unit.policy.story import BAD, GOOD_POOLS, Story


def test_jobs_that_still_run_elsewhere_exclude_a_pool_before_the_first_success(story):
    story.run_well()
    failures = story.fail("bad", 3)

    [decision] = story.decisions
    assert (decision.place, decision.state, decision.until) == (BAD, State.EXCLUDED, story.now + 60)
    assert decision.reason == (
        "3 of its last 3 jobs failed, against 0 of 16 jobs of the same kind elsewhere."
    )
    assert decision.numbers["good_runs_elsewhere"] == 16
    assert decision.examples == tuple(reversed(failures))


def test_jobs_elsewhere_count_only_once_they_are_well_past_the_failures(story):
    story.keep_busy()
    doomed = [story.start("bad") for _ in range(6)]
    story.wait(600)
    for job in doomed:
        story.end(job)

    story.wait(1700)
    assert not story.decisions
    story.wait(700)
    assert story.state("bad") is State.EXCLUDED
    assert len(story.decisions[0].examples) == 5


def test_whole_seconds_in_an_old_log_do_not_pass_for_survival(story):
    story.now = 1_800_000_000.0
    others = story.keep_busy()
    story.fail("bad", 4, seconds=0)
    story.now += 1
    story.fail("bad", seconds=0)
    for job in others:
        story.end(job)

    assert not story.decisions


def test_two_holes_do_not_hide_each_other(story):
    story.run_well()
    for _ in range(3):
        story.fail("bad", seconds=0.1)
        story.fail("worse", seconds=0.1)

    assert [each.place.pool for each in story.restrictions] == ["bad", "worse"]


def test_most_pools_being_bad_takes_a_longer_look_and_then_excludes_them_all(story):
    holes = [f"hole{n}" for n in range(7)]
    story.keep_busy(GOOD_POOLS[:3])
    for _ in range(8):
        for pool in holes:
            story.fail(pool, seconds=0.03)
    assert not story.decisions

    story.wait(4)
    assert {story.state(pool) for pool in holes} == {State.EXCLUDED}


def test_a_bug_that_fails_everywhere_excludes_nothing_and_raises_the_alarm(story):
    assert not story.summary().failing_everywhere
    for _ in range(10):
        for pool in GOOD_POOLS:
            story.fail(pool)
    story.wait(30)

    assert not story.decisions
    assert story.summary().failing_everywhere
    story.succeed("good0")
    assert not story.summary().failing_everywhere


def test_black_holes_raise_no_alarm(story):
    story.get_excluded()
    story.fail("worse", 5)

    assert not story.summary().failing_everywhere


def test_an_outage_of_everything_is_not_measured_by_the_good_times_before(story):
    story.do_well(rounds=5)
    for _ in range(10):
        for pool in GOOD_POOLS:
            story.fail(pool)
    story.fail("newcomer", 5)
    story.wait(30)

    assert not story.decisions


def test_a_long_good_record_does_not_hide_a_hole_that_opens_late(story):
    story.do_well([*GOOD_POOLS, "bad"], rounds=20)
    story.fail("bad")
    story.keep_busy()
    story.fail("bad", 4)
    story.wait(5)

    assert story.state("bad") is State.EXCLUDED


def test_a_pool_that_fails_half_its_jobs_is_excluded(story):
    story.do_well(rounds=5)
    for _ in range(6):
        story.succeed("bad")
        story.succeed("good0")
        story.fail("bad")

    assert story.state("bad") is State.EXCLUDED


def test_failing_as_often_as_the_peers_is_no_fault(story):
    for _ in range(10):
        for pool in GOOD_POOLS:
            story.fail(pool)
            story.succeed(pool)
    story.keep_busy(GOOD_POOLS[1:])
    story.fail("good0", 7)

    assert not story.decisions


def test_a_large_pools_own_survivors_speak_for_it(story):
    story.keep_busy()
    jobs = [story.start("large") for _ in range(200)]
    story.wait(5)
    for job in jobs[:8]:
        story.end(job)
    story.wait(60)

    assert not story.decisions


def test_one_node_that_fails_again_and_again_counts_once(story):
    story.do_well([*GOOD_POOLS, "bad"], rounds=5)
    story.keep_busy()
    story.fail("bad", 20, node="broken")
    for proc in range(20):
        story.fail("bad", node="broken", cluster=9999, proc=proc)

    assert not story.decisions


def test_nodes_that_also_fail_on_a_working_pool_clear_this_one(story):
    story.do_well(rounds=3)
    for number, pool in enumerate(GOOD_POOLS):
        story.fail(pool, node=f"broken{number}")
        story.succeed(pool)
    for number in range(8):
        story.fail("bad", node=f"broken{number}")
    story.wait(10)

    assert not story.decisions


@pytest.mark.parametrize("ending", [Ending.HOLD, Ending.REQUEUE, Ending.SHADOW])
def test_failures_that_post_never_hears_count(story, ending):
    story.run_well()
    story.rerun(story.fail("bad", 4, ending=ending), GOOD_POOLS)

    assert story.state("bad") is State.EXCLUDED


def test_preemption_blames_nobody(story):
    story.keep_busy()
    preempted = [story.start("bad") for _ in range(10)]
    story.wait(1)
    for job in preempted:
        story.end(job, Outcome.NEUTRAL, Ending.EVICT)
    story.wait(10)

    assert not story.decisions
    assert not story.detours


def test_failures_with_no_start_count(story):
    story.keep_busy()
    for _ in range(3):
        story.end(story.attempt("bad")._replace(started=0.0), ending=Ending.HOLD, code=13)
    story.wait(6)

    assert story.state("bad") is State.EXCLUDED


def test_a_start_that_comes_after_its_end_is_no_running_job(story):
    for pool in GOOD_POOLS * 2:
        late = story.attempt(pool)
        story.end(late, Outcome.NEUTRAL, Ending.EVICT)
        story.policy.observe(late)
    story.fail("bad", 10)

    assert not story.decisions


def test_a_broken_kind_that_runs_on_one_pool_excludes_nothing(story):
    story.keep_busy()
    story.fail("bad", 30, kind="gpu")
    story.wait(30)

    assert not story.decisions


def test_nodes_that_each_have_their_own_kind_are_compared_together(story):
    for number, pool in enumerate(GOOD_POOLS * 2):
        story.start(pool, kind=f"good{number}")
    story.wait(4)
    for number in range(3):
        story.fail("bad", kind=f"bad{number}")

    assert story.state("bad") is State.EXCLUDED


def test_a_sick_host_is_excluded_and_its_pool_only_once_several_fail(story):
    story.machines.hosts_of["site"] = set("abcdefgh")
    story.run_well()
    story.fail("site", 12, host="a")
    story.fail("site", 12, host="b")
    assert [each.place for each in story.restrictions] == [Place("site", "a"), Place("site", "b")]

    story.fail("site", 4, host="c")
    assert [each.place for each in story.restrictions] == [Place("site")]


def test_a_sick_host_is_found_among_the_hosts_of_a_single_pool(story):
    story.machines.hosts_of["site"] = set("abcdefgh")
    story.fail("site", host="a")
    for host in "bcdefgh" * 2:
        story.start("site", host=host)
    story.fail("site", 8, host="a")
    story.wait(4)

    assert [each.place for each in story.restrictions] == [Place("site", "a")]


def test_unknown_machines_are_taken_to_be_the_hosts_seen(story):
    story.machines.is_known = False
    story.run_well()
    story.start("site", host="b")
    story.fail("bad", 3)
    story.fail("site", 8, host="a")

    assert [each.place for each in story.restrictions] == [BAD, Place("site", "a")]


def test_the_machines_are_asked_only_when_a_decision_is_at_hand(story):
    story.do_well([*GOOD_POOLS, "bad"], rounds=3)
    story.fail("bad")
    assert story.machines.questions == 0

    story.fail("bad", 2)
    assert story.machines.questions > 0


def test_a_code_that_is_always_the_pools_needs_no_peers():
    story = Story(pool_fault_exit_codes=(99,))
    story.fail("good0", code=1)
    story.fail("bad", code=99)

    assert [each.place for each in story.restrictions] == [BAD]
    assert "exit code 99" in story.restriction().reason


def test_a_post_script_that_fails_jobs_excludes_their_pool(story):
    story.run_well()
    for success in story.succeed("bad", 4):
        story.post_reverses(success)

    assert story.state("bad") is State.EXCLUDED


def test_a_post_script_that_passes_a_job_takes_its_failure_back(story):
    story.keep_busy()
    for _ in range(10):
        story.post_reverses(*story.fail("bad"))

    assert not story.decisions


def test_successes_that_post_has_yet_to_see_exclude_nothing(story):
    story.is_deciding = False
    first = story.succeed("large", 12, seconds=0.01)
    for pool in GOOD_POOLS:
        story.succeed(pool, 4, seconds=0.01)
    story.is_deciding = True
    for success in first:
        story.post_reverses(success)

    assert not story.decisions


def test_an_old_log_read_at_once_excludes_the_pool_that_is_still_bad(story):
    story.is_deciding = False
    story.do_well(rounds=3)
    story.fail("healed", 20)
    story.fail("bad", 20)
    story.do_well([*GOOD_POOLS, "healed"])
    story.wait(300)
    story.is_deciding = True
    story.decide()

    assert [each.place for each in story.restrictions] == [BAD]


def test_a_storm_on_other_pools_does_not_keep_a_hole_from_its_turn(story):
    noisy = [f"noisy{number}" for number in range(60)]
    story.is_deciding = False
    for pool in noisy:
        story.fail(pool, 8, seconds=0.001, kind="broken")
    story.run_well()
    story.is_deciding = True
    for _ in range(8):
        for pool in noisy:
            job = story.start(pool, kind="broken")
            story.policy.observe(job._replace(ended=story.now, outcome=Outcome.FAILURE))
        story.fail("bad")

    assert [each.place for each in story.restrictions] == [BAD]


def test_the_first_pool_to_meet_an_outage_is_not_blamed_for_it(story):
    story.do_well(rounds=5)
    story.fail("good0", 6)
    assert not story.decisions

    story.fail("good1", 2)
    story.fail("good2", 2)
    story.fail("good0", 20)
    assert not story.decisions


def test_a_hole_that_opens_while_the_peers_begin_nothing_is_paused(story):
    story.do_well(rounds=5)
    story.fail("good0", 3)

    assert (story.paused, story.decisions) == ({"good0"}, [])


def test_one_pool_that_goes_on_working_excludes_all_the_rest(story):
    holes = GOOD_POOLS[1:]
    story.do_well(rounds=5)
    for wave in range(16):
        if wave >= 2:
            story.keep_busy(["good0"])
        for pool in holes:
            story.fail(pool)

    assert {story.state(pool) for pool in holes} == {State.EXCLUDED}


def test_two_holes_that_fail_the_same_retries_do_not_clear_each_other(story):
    story.do_well([*GOOD_POOLS, "bad", "worse"], rounds=5)
    story.keep_busy(["bad", "worse"])
    story.wait(5)
    story.is_deciding = False
    for node in "abcde":
        story.fail("bad", node=node)
        story.fail("worse", node=node)
        story.keep_busy()
        story.now += 2
    story.is_deciding = True
    story.wait(5)
    assert story.state("bad") is State.EXCLUDED

    story.rerun(story.park("worse", 4))
    assert [each.place.pool for each in story.restrictions] == ["bad", "worse"]


@pytest.mark.parametrize(("nodes", "state"), [(1, State.EXCLUDED), (16, State.HEALTHY)])
def test_a_nodes_jobs_each_count_only_if_the_good_runs_are_its_own(story, nodes, state):
    for number, pool in enumerate(GOOD_POOLS * 2):
        story.start(pool, node=f"n{number % nodes}", cluster=1 + number % nodes, proc=number)

    for proc in range(16, 24):
        story.fail("bad", node="n0", cluster=1, proc=proc, ending=Ending.REQUEUE)
    story.wait(6)

    assert story.state("bad") is state


def test_a_large_pool_is_not_excluded_for_a_few_late_failures_among_many_running_jobs(story):
    story.machines.hosts_of["bad"], story.has_idle_jobs = {f"h{n}" for n in range(8)}, True
    story.do_well([*GOOD_POOLS, "bad"], rounds=8)
    doomed = []
    for wave in range(4):
        doomed.append(story.start("bad", host=f"h{wave}"))
        story.do_well()
        for number in range(20):
            story.now += 1
            story.start("bad", host=f"fine{wave}.{number}")
        story.wait(280)
    for job in doomed[::-1]:
        story.end(job)
    story.wait(60)

    assert not story.decisions
