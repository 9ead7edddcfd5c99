"""`status`, on a real Redis."""

import json
import os
import pty
import re
import signal
import subprocess
import time
from dataclasses import replace

import pytest

from dagwarden.status import notes
from dagwarden.status.snapshot import StatusReader
from tests.support.exhibit import PASSWORD
from tests.support.sketch import HOSTILE, black_hole, hostile, many_pools

TERMINAL = {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "100", "NO_COLOR": None}
COLOUR = re.compile(r"\x1b\[(\d+;)*3\d")


def rows(output):
    cells = (re.split(r"  +", line.strip()) for line in output.splitlines())
    return {first: rest for first, *rest in cells}


def test_json_holds_the_counts_and_the_evidence(exhibit):
    black_hole(exhibit).fail(None, 2)

    (dag,) = exhibit.status()["dags"]

    good, hole, mixed = dag["pools"]
    assert (dag["id"], dag["phase"], dag["nodes"]["done"]) == (12, "running", 11)
    assert (good["state"], good["successes"], good["until"]) == ("healthy", 9, None)
    assert (hole["state"], hole["failures"], hole["refunds"]) == ("excluded", 4, 1)
    assert (hole["cause"], hole["until"]) == ("hold 12.2", dag["decisions"][0]["until"])
    assert [(host["name"], host["state"]) for host in mixed["hosts"]] == [("sick7", "excluded")]
    assert dag["unknown"] == {"successes": 0, "failures": 2, "neutral": 0}
    assert dag["decisions"][0]["examples"][0] == {"job": "110.0", "node": "node110", "host": "bad1"}


def test_200_pools_are_folded_on_a_terminal_and_whole_in_a_pipe(exhibit):
    dag = black_hole(exhibit)
    many_pools(dag, 200)
    dag.fail("n" * 150, 9, reason="long " * 60)

    piped = exhibit.run("status").stdout
    folded = re.sub(r"\x1b\[[\d;]*m", "", exhibit.run("status", **TERMINAL).stdout)
    unfolded = exhibit.run("status", "--all", **TERMINAL).stdout

    assert piped.count("site00") == unfolded.count("site00") == 200
    assert "\x1b" not in piped
    assert "n" * 150 in piped
    assert len(folded.splitlines()) < 30
    assert max(map(len, folded.splitlines())) <= 100
    assert rows(folded)["Hole"][0] == "excluded"
    assert rows(folded)["n" * 39 + "…"][0] == "failing"
    assert "and 184 more (184 ok, 0 failed)" in folded


def test_no_color_is_obeyed(exhibit):
    black_hole(exhibit)
    assert COLOUR.search(exhibit.run("status", **TERMINAL).stdout)
    assert not COLOUR.search(exhibit.run("status", **TERMINAL | {"NO_COLOR": "1"}).stdout)


def test_past_dags_get_a_line_each_and_only_the_newest(exhibit):
    black_hole(exhibit)
    for cluster in range(100, 130):
        exhibit.register(cluster, f"old{cluster}.dag", ended=time.time(), exit_code=cluster % 2)

    output = exhibit.run("status").stdout

    assert re.findall(r"old(\d+)", output) == [str(n) for n in range(129, 119, -1)]
    assert "exit code 1" in rows(output)["129"][1]
    assert "and 20 more" in output
    assert exhibit.run("status", "--all").stdout.count("old1") == 30
    assert [dag["id"] for dag in exhibit.status("/data/old105.dag")["dags"]] == [105]


@pytest.mark.parametrize("command", [["status", "--all"], ["events"], ["explain", 13, HOSTILE]])
def test_text_from_outside_stays_text(exhibit, command):
    hostile(exhibit)

    output = exhibit.run(*command, **TERMINAL).stdout

    unstyled = re.sub(r"\x1b\[[\d;]*m", "", output)
    assert r"[bold red]:smile:\x1b[2J\x9b\u202e" in unstyled
    assert all(line.isprintable() for line in unstyled.split("\n"))


def test_json_keeps_names_exactly_and_an_ascii_terminal_gets_by(exhibit):
    hostile(exhibit).succeed("Zürich")
    with exhibit.start("status", env={"PYTHONIOENCODING": "ascii"}, stdout=subprocess.PIPE) as run:
        narrow = run.stdout.read()

    assert [pool["name"] for pool in exhibit.status()["dags"][0]["pools"]] == [HOSTILE, "Zürich"]
    assert rb"Z\xfcrich" in narrow


def test_with_the_service_down_it_says_so_and_still_lists_the_dags(exhibit):
    black_hole(exhibit)
    exhibit.redis.kill()

    text, as_json = exhibit.run("status"), exhibit.run("status", "--json")

    assert (text.exit_code, as_json.exit_code) == (1, 1)
    assert text.stdout.startswith("The service is not running")
    assert "DAG 12" in text.stdout
    status = json.loads(as_json.stdout)
    assert (status["url"], status["service"]["running"]) == (None, False)
    assert [(dag["id"], dag["pools"]) for dag in status["dags"]] == [(12, [])]
    assert PASSWORD not in text.output + as_json.output


def test_a_redis_that_refuses_writes_is_an_outage(exhibit):
    reader = StatusReader(exhibit.plan)
    for setting in ("maxmemory", "min-replicas-to-write"):
        assert reader.snapshot().service.write_error is None

        exhibit.client.config_set(setting, 1)

        service = replace(reader.snapshot().service, running=True, away=False)
        assert not service.is_sound
        assert notes.unprotected(service).startswith("Redis refuses writes")
        assert exhibit.status()["service"]["write_error"] == service.write_error
        exhibit.client.config_set(setting, 0)


def test_json_is_printed_even_for_bad_input(exhibit):
    unknown = exhibit.run("status", "--json", "99")
    exhibit.home.plan.unlink()
    exhibit.home.settings.write_text("wokers = 1")
    misspelt = exhibit.run("status", "--json")

    for result, words in ((unknown, "no such DAG"), (misspelt, "Did you mean workers?")):
        assert result.exit_code == 1
        assert words in json.loads(result.stdout)["error"]
        assert words in result.stderr


def test_watching_one_dag_shows_changes_and_ends_with_it(exhibit):
    dag = black_hole(exhibit)
    with exhibit.start("status", "12", "--watch", "--json", stdout=subprocess.PIPE) as watch:
        first = json.loads(watch.stdout.readline())
        dag.succeed("Good")
        dag.end()
        last = json.loads(watch.stdout.readlines()[-1])

    assert [each["dags"][0]["pools"][0]["successes"] for each in (first, last)] == [9, 10]
    assert last["dags"][0]["settled"]


def test_watching_on_a_terminal_redraws_in_place_until_ctrl_c(exhibit):
    dag, (screen, terminal), seen = black_hole(exhibit), pty.openpty(), b""
    with exhibit.start("status", "--watch", env={"TERM": "xterm"}, stdout=terminal) as watch:
        os.close(terminal)
        while b"Good" not in seen:
            seen += os.read(screen, 65536)
        dag.succeed("Newcomer")
        while b"Newcomer" not in seen:
            seen += os.read(screen, 65536)
        watch.send_signal(signal.SIGINT)
    os.close(screen)

    assert b"\x1b[1A" in seen  # the cursor goes up
    assert watch.returncode == 0
