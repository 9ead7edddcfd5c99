"""Pauses, and jobs that are held, running or evicted: in `status`, `explain` and the metrics."""

import re
import time

import pytest

from dagwarden.store import keys, records
from tests.support import traffic
from tests.support.sketch import black_hole

NO_OUTPUT = "Transfer output files failure: no such file"
NO_JOBS = {"idle": 0, "running": 0, "parked": 0, "held": 0}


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
    assert "only for jobs like node fit3" in explained(exhibit, "A")


def test_held_jobs_are_counted_by_cause_and_not_called_queued(exhibit):
    dag = black_hole(exhibit)
    for _ in range(3):
        dag.log(traffic.held(dag.start("Hole"), 12, 2, NO_OUTPUT))
    dag.hold(1, 0, "via condor_hold")
    dag.start("Good")
    dag.submit("later")
    for _ in range(2):
        dag.log(traffic.requeued(dag.start("Hole"), 1))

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


def test_jobs_that_were_stored_without_their_counts_are_counted(exhibit):
    dag = exhibit.add_dag()
    dag.start("A")
    assert exhibit.client.delete(keys.of_dag(dag.key, "queue"))

    dag.reopen()
    dag.log("")

    assert pools(exhibit)["A"]["running"] == 1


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
    assert "takes 10 s on average, against 60 s there" in explained(exhibit, "Slow")
    dag.log(traffic.removed(oldest))
    assert table(exhibit)["Hung"]["OLDEST"] == "3 h"
    assert 2.9 * 3600 < time.time() - pools(exhibit)["Hung"]["oldest_started"] < 4 * 3600
