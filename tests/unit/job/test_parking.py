"""Where a parked job may go, with the service's advice and without."""

from dataclasses import replace

import classad2
import pytest

from dagwarden.job import advice
from dagwarden.job.advice import ANYWHERE, NEWS_SECONDS, Failure, Way
from dagwarden.job.second_opinion import ADVICE_SECONDS, ADVICE_UNTIL, RELEASE_SECONDS, WORKS
from dagwarden.model import Advice, WorkingPool
from tests.unit.job.schedd import ENDED, NAMING, NOW, PARKED, machine

MACHINES = {
    "its slot": machine("A", "h", "slot1_9"),
    "its host": machine("A", "h", "slot2"),
    "its pool": machine("A", "g"),
    "doubted": machine("B", "h"),
    "other": machine("B", "g"),
    "no pool": machine(None),
}
NOTHING_KNOWN = Advice("fit", (), ("slot1@h.B",), (), False)


@pytest.fixture
def job(submit):
    parked = submit()
    parked.run(machine("A", "h", "slot1_4"), 1)
    return parked


def failure_of(job):
    return Failure(*(job[column] for column in advice.columns(NAMING)))


def advise(job, known=NOTHING_KNOWN, way=advice.WAYS[0], refunds=0, seconds=500):
    edits = advice.edits(known, failure_of(job), refunds, way, NAMING)
    job.edit(edits | {ADVICE_UNTIL: str(job["Now"] + seconds)})


def shunned(job):
    return [name for name, each in MACHINES.items() if job.shuns(each) is True]


def test_a_job_is_parked_only_while_it_is_idle_after_a_failure(submit):
    job, states = submit("on_exit_remove = false"), []
    steps = (lambda: job.start("A"), job.evict, lambda: job.run("A", 0), lambda: job.run("A", 1))
    for step in (lambda: None, *steps, lambda: job.start("B")):
        step()
        states.append(job["DagwardenParked"] is True)

    assert states == [False, False, False, False, True, False]


def test_a_job_that_has_yet_to_run_shuns_nothing(submit):
    assert shunned(submit()) == []


def test_with_no_advice_a_job_waits_a_moment_then_shuns_its_pool_and_at_last_nothing(job):
    assert shunned(job) == list(MACHINES)
    job.wait(ADVICE_SECONDS)
    assert shunned(job) == ["its slot", "its host", "its pool"]
    job.wait(120 - ADVICE_SECONDS - 1)
    assert job.shuns("A")
    job.wait(1)
    assert shunned(job) == []


def test_a_job_shuns_the_pools_of_its_last_two_failures(job):
    job.run("B", 1)
    job.wait(ADVICE_SECONDS)

    assert [job.shuns(pool) for pool in "ABC"] == [True, True, False]


def test_where_machines_have_no_pool_a_job_shuns_its_host(submit):
    (job := submit()).run(MACHINES["no pool"], 1)
    job.wait(ADVICE_SECONDS)

    assert (shunned(job), job.shuns(machine(None, "g"))) == (["no pool"], False)


def test_a_released_job_has_time_left_to_find_another_pool(submit):
    (job := submit()).fail_to_start("A", 13)
    job.wait(RELEASE_SECONDS + 119)
    assert (job.shuns("A"), job.shuns("B")) == (True, False)
    job.wait(1)
    assert not job.shuns("A")


def test_a_failure_is_read_from_the_ad(job):
    job.run("B", 1, seconds=7)

    assert failure_of(job)[2:] == (
        2,
        2,
        NOW + 5,
        NOW + 12,
        0,
        0,
        0,
        "slot1@h.B",
        "B",
        "h.B",
        "A",
        "h.A",
    )


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        (Way("pool", True), ["its slot", "its host", "its pool", "doubted"]),
        (Way("host", True), ["its slot", "its host", "doubted"]),
        (Way("slot", True), ["its slot", "doubted"]),
        (Way("pool", False), ["its slot", "its host", "its pool"]),
        (Way("slot", False), ["its slot"]),
        (ANYWHERE, []),
    ],
)
def test_advice_ends_the_wait_and_says_what_to_shun(job, way, expected):
    advise(job, way=way)
    assert shunned(job) == expected


@pytest.mark.parametrize("then", [(), ("other",), ("no pool",), ("its pool",)])
def test_the_collector_is_asked_about_the_very_machines_that_the_job_will_shun(job, then):
    for name in then:
        job.run(MACHINES[name], 1)

    for way, constraint in advice.ways(failure_of(job), NOTHING_KNOWN.doubted, NAMING):
        advise(job, way=way)
        asked = classad2.ExprTree(constraint)
        assert [name for name, each in MACHINES.items() if asked.eval(each) is True] == shunned(job)


def test_advice_lapses_by_itself(job):
    advise(job, seconds=500)
    job.wait(499)
    assert job.shuns("A")
    job.wait(1)
    assert shunned(job) == []


def test_advice_is_for_one_failure(job):
    advise(job, way=ANYWHERE)
    job.run("B", 1)

    assert shunned(job) == list(MACHINES)


def test_while_news_is_coming_a_job_waits_a_little_for_a_place_that_has_worked_since(job):
    working = WorkingPool("C", (), NOW), WorkingPool("D", (), NOW - 1)
    advise(job, replace(NOTHING_KNOWN, working=working, has_news_coming=True))
    assert [job.shuns(pool) for pool in "CDE"] == [False, True, True]

    job.wait(NEWS_SECONDS + 5)

    assert [job.shuns(pool) for pool in "ACDE"] == [True, False, False, False]


@pytest.mark.parametrize(
    ("working", "expected"),
    [
        ([], []),
        ([WorkingPool("B", (), 0)], ["doubted", "other"]),
        ([WorkingPool("A", ("slot1@h.A",), 0)], ["its slot"]),
        ([WorkingPool(None, ("slot1@h.None",), 0)], ["no pool"]),
        ([WorkingPool('b"\\', (), 0), WorkingPool("a", (), 0)], []),
    ],
)
def test_a_job_is_told_which_machines_work(job, working, expected):
    advise(job, replace(NOTHING_KNOWN, working=tuple(working)))

    assert [name for name, each in MACHINES.items() if job.on(each, WORKS) is True] == expected


@pytest.mark.parametrize(("refunds", "then"), [(0, ENDED), (1, PARKED)])
def test_a_refunded_failure_is_no_first_opinion(job, refunds, then):
    advise(job, replace(NOTHING_KNOWN, working=(WorkingPool("C", (), 0),)), refunds=refunds)
    assert job.run("C", 1) == then
