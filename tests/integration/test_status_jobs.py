"""Pauses, and jobs that are held, running or evicted: in `status`, `explain` and the metrics."""

import re
import time
from pathlib import Path

import pytest

from dagwarden.model import Amendment, Cause, Ending, Outcome, Place
from dagwarden.pipeline.push import dag_ad
from dagwarden.status.units import plain
from dagwarden.store import keys, readings, records
from tests.support import traffic
from tests.support.exhibit import HOSTILE, black_hole

NO_OUTPUT = "Transfer output files failure: no such file"
NO_JOBS = {"idle": 0, "running": 0, "parked": 0, "held": 0}
RULE = {
    "failed_jobs": 4,
    "good_runs": 0,
    "failures_elsewhere": 1,
    "good_runs_elsewhere": 17,
    "working_pools_compared": 2,
    "other_failing_pools": 1,
}


def table(exhibit):
    """Each pool's cells, by their heads."""
    lines = [re.split(r"  +", each.strip()) for each in exhibit.run("status").stdout.splitlines()]
    heads = next(each for each in lines if each[0] == "POOL")
    return {row[0]: dict(zip(heads, row, strict=False)) for row in lines[lines.index(heads) + 1 :]}


def shown(exhibit):
    (dag,) = exhibit.status()["dags"]
    return dag


def pools(exhibit):
    return {pool["name"]: pool for pool in shown(exhibit)["pools"]}


def explained(exhibit, *place):
    return exhibit.run("explain", 12, *place).stdout


def test_a_paused_pool_is_shown_with_what_it_waits_for_and_is_healthy_to_scripts(exhibit):
    dag = black_hole(exhibit)
    dag.fail("New", 2)
    dag.pause("New", "Silent", reason="It waits for a job to run elsewhere.")

    text, value = exhibit.run("status").stdout, exhibit.metrics().value

    assert "5 pools by Site, 1 excluded, 2 paused" in text
    assert "Paused: New, Silent. For each: It waits for a job to run elsewhere." in text
    assert list(table(exhibit))[:3] == ["Hole", "New", "Silent"]
    assert table(exhibit)["New"]["STATE"] == "paused"
    new = pools(exhibit)["New"]
    assert (new["state"], new["paused"], new["reason"]) == ("healthy", True, None)
    assert not pools(exhibit)["Good"]["paused"]
    assert shown(exhibit)["pauses"][0]["reason"] == "It waits for a job to run elsewhere."
    assert value("pool_paused", pool="New") == 1
    assert value("pauses", scope="pool") == 2
    assert not exhibit.metrics().named("pool_state", pool="New")
    assert explained(exhibit, "New").startswith("Pool New is paused for DAG 12")
    assert "It waits for a job to run elsewhere." in explained(exhibit, "New")
    reading = readings.read_dag(exhibit.client, dag.key, history=False)
    assert '{"New", "Silent"}' in dag_ad.status(reading.tallies, reading.desired)


def test_a_paused_host_stands_under_its_pool(exhibit):
    black_hole(exhibit).pause(Place("Good", "wn9"))

    assert [table(exhibit)[name]["STATE"] for name in ("Good", "wn9")] == ["healthy", "paused"]
    assert (pools(exhibit)["Good"]["paused"], pools(exhibit)["Good"]["hosts"]) == (False, [])
    assert explained(exhibit, "wn9").startswith("Host wn9 in Good is paused")


def test_many_pauses_make_few_notes_and_an_ended_dag_waits_for_nothing(exhibit):
    dag = exhibit.add_dag()
    dag.pause(*(f"site{n:03}" for n in range(200)))
    assert "site004 and 195 more. For each: It waits" in exhibit.run("status").stdout

    dag.end()

    assert "It waits" not in exhibit.run("status").stdout


def test_a_restriction_for_some_kinds_names_a_node_of_each(exhibit):
    dag = exhibit.add_dag()
    dag.start("A", node="fit3", kind="fit.sh")
    dag.start("A", node="plot1", kind="plot.sh")
    fit = records.decode_batch(exhibit.client.lindex(keys.of_dag(dag.key, "journal"), 0))[0]
    dag.decide("A", "excluded", kinds=(fit.attempt.kind,))
    dag.decide("B", "excluded", kinds=("0badf00d",))

    text = exhibit.run("status").stdout

    assert "A is excluded only for jobs like node fit3." in text
    assert "B is excluded only for 1 kind of job." in text
    assert pools(exhibit)["A"]["kinds"] == [{"id": fit.attempt.kind, "node": "fit3"}]
    dag.end()
    assert "only to jobs like node fit3" in explained(exhibit, "A")


def test_held_jobs_are_counted_by_cause_and_not_called_queued(exhibit):
    dag = black_hole(exhibit)
    for _ in range(3):
        dag.log(traffic.held(dag.start("Hole"), 12, 2, NO_OUTPUT))
    dag.hold(1, 0, "via condor_hold")
    dag.start("Good")
    for _ in range(3):
        dag.submit("later")
    dag.note(parked=2)

    text, value = exhibit.run("status").stdout, exhibit.metrics().value

    assert "queued" not in text
    assert "Jobs: 1 running, 1 idle, 2 parked, 4 held" in text
    assert f"3 jobs held with code 12.2: {NO_OUTPUT}" in text
    assert "1 job held with code 1: via condor_hold" in text
    assert shown(exhibit)["jobs"] == {"idle": 1, "running": 1, "parked": 2, "held": 4}
    assert shown(exhibit)["holds"] == [
        {"code": 12, "subcode": 2, "jobs": 3, "reason": NO_OUTPUT},
        {"code": 1, "subcode": 0, "jobs": 1, "reason": "via condor_hold"},
    ]
    assert (value("jobs", state="held"), value("held_jobs", code="12")) == (4, 3)


@pytest.mark.parametrize("restarts", [False, True])
def test_the_count_of_jobs_follows_releases_removals_and_restarts(exhibit, restarts):
    dag = exhibit.add_dag()
    first, second = dag.hold(12, 2, "One"), dag.hold(12, 2, "Two")
    steps = [
        (traffic.held(first, 1, 0, "Again"), {"held": 2}, ["Again", "Two"]),
        (traffic.released(first), {"held": 1, "idle": 1}, ["Two"]),
        (traffic.started(first, "A", "h"), {"held": 1, "running": 1}, ["Two"]),
        (traffic.removed(second), {"running": 1}, []),
        (traffic.evicted(first), {"idle": 1}, []),
        (traffic.started(first, "B", "h") + traffic.exited(first, 0), {}, []),
    ]

    for event, jobs, reasons in steps:
        if restarts:
            dag.reopen()
        dag.log(event)
        assert shown(exhibit)["jobs"] == NO_JOBS | jobs
        assert [hold["reason"] for hold in shown(exhibit)["holds"]] == reasons
        assert sum(pool["running"] for pool in pools(exhibit).values()) == jobs.get("running", 0)


def test_jobs_that_an_older_release_was_following_are_counted(exhibit):
    dag = exhibit.add_dag()
    dag.start("A")
    assert exhibit.client.delete(keys.of_dag(dag.key, "queue"))

    dag.reopen()
    dag.log("")

    assert pools(exhibit)["A"]["running"] == 1


def test_an_ended_dag_has_no_jobs(exhibit):
    dag = black_hole(exhibit)
    dag.start("Good")
    dag.hold(1, 0, "Stop")

    dag.end()

    assert not re.search("queued|held|running", exhibit.run("status").stdout.partition("\n")[2])
    assert (shown(exhibit)["jobs"], pools(exhibit)["Good"]["running"]) == (NO_JOBS, 0)


def test_a_pool_whose_jobs_hang_is_listed_and_a_slow_one_shows_beside_its_peers(exhibit):
    dag = exhibit.add_dag()
    dag.succeed("Quick", 3, seconds=10)
    dag.succeed("Slow", seconds=50)
    dag.succeed("Slow", seconds=70)
    dag.start("Hung", ago=3 * 3600)
    oldest = dag.start("Hung", ago=5 * 3600)  # as from a sub-DAG's log, which is read later

    rows, value = table(exhibit), exhibit.metrics().value

    assert (rows["Hung"]["RUNNING"], rows["Hung"]["OLDEST"]) == ("2", "5 h")
    assert [rows[name]["RUN TIME"] for name in ("Hung", "Quick", "Slow")] == ["-", "10 s", "60 s"]
    assert pools(exhibit)["Slow"]["seconds_to_success"] == 60
    assert value("running_jobs", pool="Hung") == 2
    assert value("oldest_job_seconds", pool="Hung") > 4.9 * 3600
    assert value("run_seconds", pool="Slow") == 60
    assert "2 jobs are running there, the oldest for 5 h" in explained(exhibit, "Hung")
    assert "took 60 s on average, against 10 s in" in explained(exhibit, "Slow")
    dag.log(traffic.removed(oldest))
    assert table(exhibit)["Hung"]["OLDEST"] == "3 h"
    assert 2.9 * 3600 < time.time() - pools(exhibit)["Hung"]["oldest_started"] < 4 * 3600


def test_run_times_leave_out_overruled_successes_and_those_of_an_older_release(exhibit):
    dag = exhibit.add_dag()
    exhibit.client.hset(keys.of_dag(dag.key, "counts"), "success\tA", 90)
    assert pools(exhibit)["A"]["seconds_to_success"] is None
    dag.succeed("A", seconds=10)
    (wrong,) = dag.succeed("A", seconds=1)

    overruled = Amendment(wrong, wrong._replace(outcome=Outcome.FAILURE))
    exhibit.count(records.from_log(dag.key, overruled))

    assert pools(exhibit)["A"]["seconds_to_success"] == 10


def test_evictions_are_counted_for_each_pool(exhibit):
    dag = black_hole(exhibit)
    assert "EVICTED" not in table(exhibit)["Good"]
    how = {"ending": Ending.EVICT, "seconds": 3}
    evicted = dag.count([dag.attempt("Fickle", Outcome.NEUTRAL, **how) for _ in range(5)])
    dag.count([dag.attempt("Fickle", Outcome.NEUTRAL, ending=Ending.REMOVE)])
    numbers = {"evicted_jobs": 5} | {name: RULE[name] for name in list(RULE)[1:]}
    dag.decide("Fickle", "excluded", examples=evicted, numbers=numbers, cause=Cause.EVICTIONS)

    row, pool = table(exhibit)["Fickle"], pools(exhibit)["Fickle"]

    assert (row["EVICTED"], row["FAILED"], row["CAUSE"]) == ("5", "0", "evicted after 3 s")
    assert (pool["evictions"], pool["neutral"], pool["seconds_to_eviction"]) == (5, 6, 3)
    assert exhibit.metrics().value("evictions_total", pool="Fickle") == 5
    for words in (
        "5 evicted jobs and 0 good runs there with 1 eviction and",
        "evictions elsewhere: 1",
        "5 attempts there were evicted, after 3 s on average",
        "Evicted jobs include",
        "eviction after 3 s",
    ):
        assert words in explained(exhibit, "Fickle")


def test_explain_cites_jobs_that_were_still_running(exhibit):
    dag = exhibit.add_dag()
    stuck = dag.attempt("Hung", Outcome.RUNNING, ending=Ending.NONE)._replace(ended=0.0)
    numbers = {"stuck_jobs": 1, "good_runs": 0, "failures_elsewhere": 0, "good_runs_elsewhere": 9}
    dag.decide("Hung", "excluded", examples=[stuck], numbers=numbers, cause=Cause.HANG)

    text = explained(exhibit, "Hung")

    assert "Stuck jobs include 100.0 on wn1 since 20" in text
    assert "there with 0 stuck jobs and 9 good runs in other pools." in text
    assert "1970" not in text


def test_explain_compares_with_the_rules_own_numbers(exhibit):
    dag = black_hole(exhibit)
    dag.decide("Other", "excluded", examples=dag.fail("Other", 4), numbers=RULE)
    dag.decide("Other", "probation", numbers={"failed_probes": 0, "good_probes": 0})

    paragraph = explained(exhibit, "Other").partition("\n")[0]

    assert (
        "compared 4 failed jobs and 0 good runs there with 1 failure and 17 good runs"
        " in 2 working pools, and left out 1 other failing pool." in paragraph
    )
    assert ", against" not in paragraph


@pytest.mark.parametrize("other", ["excluded", "probation", "paused", "excluded before"])
def test_explain_compares_with_no_peer_that_is_itself_in_trouble(exhibit, other):
    dag = exhibit.add_dag()
    dag.succeed("Good", 9)
    dag.fail("Mine", 4)
    dag.fail("Other", 6)
    if other == "paused":
        dag.pause("Other")
    else:
        dag.decide("Other", other.split()[0])
    if other == "excluded before":
        dag.decide("Other", "healthy")

    assert "against 0 of 9 (0%) in 1 healthy pool" in explained(exhibit, "Mine")


def test_text_from_outside_stays_text_and_the_manuals_name_all_that_is_new(exhibit):
    dag = exhibit.add_dag()
    dag.hold(3, 0, HOSTILE.replace("\n", ""))
    dag.pause(HOSTILE, reason=HOSTILE, kinds=("0badf00d",))
    manual = (Path(__file__).parents[2] / "docs/reference/status.md").read_text()

    for output in (exhibit.run("status").stdout, explained(exhibit, HOSTILE)):
        assert all(line.isprintable() for line in output.split("\n"))
    assert "<img src=x" not in exhibit.ask("/").text
    assert exhibit.metrics().value("pool_paused", pool=plain(HOSTILE)) == 1
    (hold,), (pause,) = shown(exhibit)["holds"], shown(exhibit)["pauses"]
    assert {*hold, *pause, *pause["kinds"][0]} <= set(re.findall(r"`(\w+)`", manual))


def test_a_narrow_terminal_loses_lesser_columns_and_keeps_the_cause(exhibit):
    black_hole(exhibit).start("Good")
    terminal = {"TTY_COMPATIBLE": "1", "TERM": "xterm"}

    narrow, wide = (exhibit.run("status", COLUMNS=n, **terminal).stdout for n in ("80", "130"))

    assert all(words in narrow for words in ("hold 12.2", "OLDEST", "RUN TIME"))
    assert ("SHARE" in narrow, "SHARE" in wide) == (False, True)
