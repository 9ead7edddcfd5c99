"""The exporter's HTTP replies and its metrics."""

import re
import socket
import subprocess
import time
from pathlib import Path

from dagwarden.status.units import plain
from dagwarden.web import labels
from deploy.tools.checkers import program
from tests.support.exhibit import PASSWORD
from tests.support.sketch import HOSTILE, black_hole, hostile


def successes(metrics):
    found = metrics.named("attempts_total", outcome="success")
    return {sample.labels["pool"]: sample.value for sample in found}


def test_the_metrics_hold_what_was_counted_and_decided(exhibit):
    dag = black_hole(exhibit)
    dag.fail(None)
    exhibit.count("not JSON")
    exhibit.inbox.send("waits")
    exhibit.service.note_push_latency(0.3)
    exhibit.service.add("push_errors", 2)
    exhibit.service.note_beat()
    (exhibit.home.spool / f"{dag.key}.1.json").touch()

    value = exhibit.metrics().value

    assert value("attempts_total", dag="12", pool="Good", outcome="success") == 9
    assert value("attempts_total", pool="Hole", outcome="failure") == 4
    assert value("attempts_total", pool="", outcome="failure") == 1
    assert value("refunds_total", pool="Hole") == 1
    assert value("pool_state", pool="Hole", state="excluded") == 1
    assert value("exclusions", scope="host", state="excluded") == 1
    assert value("exclusions", scope="pool", state="probation") == 0
    assert value("rejected_records_total", reason="malformed") == 1
    assert (value("backlog_records"), value("spool_records"), value("redis_up")) == (1, 1, 1)
    assert value("event_latency_seconds_count") == 20
    assert [value("push_latency_seconds_bucket", le=le) for le in ("0.25", "0.5")] == [0, 1]
    assert value("push_latency_seconds_sum") == 0.3
    assert value("push_errors_total") == 2
    assert value("beat_age_seconds") >= 0
    assert "1 record set aside. The last was malformed" in exhibit.ask("/").text


def test_promtool_accepts_them_with_hostile_names_and_the_manual_lists_them(exhibit):
    hostile(exhibit)
    exhibit.service.note_beat()

    metrics = exhibit.metrics()

    assert all(line.isprintable() for line in metrics.text.split("\n"))
    lint = [program("promtool"), "check", "metrics"]
    done = subprocess.run(lint, input=metrics.text, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    assert metrics.value("attempts_total", pool=plain(HOSTILE), outcome="failure") == 1
    manual = (Path(__file__).parents[2] / "docs/reference/metrics.md").read_text()
    listed = set(re.findall(r"^\| `(dagwarden_\w+)`", manual, re.MULTILINE))
    assert set(re.findall(r"# TYPE (\w+)", metrics.text)) == listed


def test_only_current_dags_have_series_and_only_so_many(exhibit):
    exhibit.register(1, ended=time.time() - 2 * labels.LINGER_SECONDS)
    exhibit.register(2, ended=time.time())
    exhibit.register(None)
    assert [s.labels["dag"] for s in exhibit.metrics().named("dag_info")] == ["2"]

    for _ in range(labels.MOST_DAGS + 5):
        exhibit.register(3)  # as on so many schedds
    metrics = exhibit.metrics()

    assert len({s.labels["dag"] for s in metrics.named("dag_info")}) == labels.MOST_DAGS
    assert metrics.value("dags_omitted") == 6
    assert metrics.value("dags", phase="ended") == 2


def test_it_answers_while_redis_is_frozen_and_recovers(exhibit):
    black_hole(exhibit)
    exhibit.redis.freeze()
    down, page = exhibit.metrics(), exhibit.ask("/")
    exhibit.redis.thaw()

    assert (down.value("redis_up"), down.value("dags", phase="running")) == (0, 1)
    assert not down.named("attempts_total") + down.named("backlog_records")
    assert page.status == 200
    assert "work.dag" in page.text
    assert PASSWORD not in down.text + page.text
    assert successes(exhibit.metrics())["Good"] == 9


def test_it_only_reads_and_only_for_its_own_host_names(exhibit):
    black_hole(exhibit)
    for host in ("example.org", "127.0.0.1.example.org", "localhost:80@example.org", ""):
        reply = exhibit.ask("/", Host=host)
        assert (reply.status, "Hole" in reply.text) == (421, False)
    assert exhibit.ask("/", Host="localhost:8000").status == 200
    assert exhibit.ask("/", "POST").status == 405
    assert exhibit.ask("/../server.py").status == exhibit.ask("/?dag=99").status == 404
    policy = exhibit.ask("/", "HEAD").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


def test_a_silent_client_holds_up_no_other_and_the_socket_outlives_the_exporter(exhibit):
    with socket.create_connection(("127.0.0.1", exhibit.port)) as silent:
        exhibit.serve_from_a_process()
        assert exhibit.metrics().value("redis_up") == 1
        silent.sendall(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n")
        assert silent.recv(12) == b"HTTP/1.0 200"
    exhibit.stop_exporter()
    assert exhibit.metrics().value("redis_up") == 1
