"""`events` and `explain`, on a real Redis."""

import json
import signal
import subprocess

import pytest

from tests.support.exhibit import PASSWORD
from tests.support.sketch import black_hole


def test_events_are_listed_in_order_for_all_dags_or_one(exhibit):
    black_hole(exhibit)
    exhibit.add_dag(13, "other.dag").decide("Far", "probation", reason="Perhaps.")

    lines = [line.partition("UTC  ")[2] for line in exhibit.run("events").stdout.splitlines()]
    (only,) = map(json.loads, exhibit.run("events", "13", "--json").stdout.splitlines())

    assert lines[1:] == [
        "DAG 12  excluded   sick7 in Mixed for 10 min: It alone fails.",
        "DAG 13  probation  Far: Perhaps.",
    ]
    assert (only["type"], only["dag"], only["pool"]) == ("probation", 13, "Far")


def test_following_prints_each_change_once_and_outlasts_redis(exhibit):
    exhibit.client.config_set("appendfsync", "always")
    dag = exhibit.add_dag()
    dag.decide("A", "excluded")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with exhibit.start("events", "--follow", "--json", **pipes) as follow:
        seen = [follow.stdout.readline()]
        dag.decide("B", "excluded")
        seen.append(follow.stdout.readline())
        exhibit.redis.kill()
        complaint = follow.stderr.readline()
        exhibit.redis.start()
        exhibit.wait_for_redis()
        dag.decide("C", "excluded")
        seen.append(follow.stdout.readline())
        follow.send_signal(signal.SIGINT)
        seen += follow.stdout.readlines()

    assert [json.loads(line)["pool"] for line in seen] == ["A", "B", "C"]
    assert "not running" in complaint
    assert follow.returncode == 0


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["explain", 12, "Hoel"], "Did you mean Hole?"),
        (["explain", 12, "sick7"], "a host in several pools: Good, Mixed"),
        (["explain", 99, "Hole"], "no such DAG"),
        (["events", "/data/later.dag"], "not submitted yet"),
    ],
)
def test_bad_names_get_a_remedy(exhibit, command, words):
    black_hole(exhibit).decide("Good", "excluded", host="sick7")
    exhibit.register(None, "later.dag")

    result = exhibit.run(*command)

    assert (result.exit_code, result.stdout) == (1, "")
    assert words in result.stderr


@pytest.mark.parametrize("command", [["events"], ["explain", 12, "Hole"]])
def test_with_the_service_down_they_say_so(exhibit, command):
    black_hole(exhibit)
    exhibit.redis.kill()

    result = exhibit.run(*command)

    assert result.exit_code == 1
    assert "dagwarden up" in result.stderr
    assert PASSWORD not in result.output
