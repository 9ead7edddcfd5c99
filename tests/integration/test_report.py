"""`dagwarden report`, on a real Redis and logs that `traffic` writes."""

import json
import os
import re
import stat
from pathlib import Path

import pytest

from dagwarden.errors import StoreError
from dagwarden.model import Outcome
from dagwarden.report import keeping
from dagwarden.status.snapshot import StatusReader
from dagwarden.status.units import plain
from tests.support import traffic
from tests.support.sketch import HOSTILE, black_hole, hostile

KEPT = Path(__file__).parents[1] / "data/report1.json"


def report(exhibit, dag=12):
    return json.loads(exhibit.run("report", dag, "--json").stdout)


def with_a_log(exhibit, folder, *events, **fields):
    """A watched DAG in a real folder."""
    (folder / "nodes.log").write_text("".join(events))
    return black_hole(exhibit, name=folder / "work.dag", log=folder / "nodes.log", **fields)


def ran(cluster, node, pool, code):
    started = traffic.started(cluster, pool, f"wn.{pool}").replace("GLIDEIN_Site", "Site")
    return traffic.submitted(cluster, node, "") + started + traffic.exited(cluster, code)


def test_a_plain_clusters_failed_jobs_are_its_own_and_its_removal_fails_none(exhibit, tmp_path):
    removed = traffic.event(0, 12, "Job submitted from host: <x>", proc=1)
    removed += traffic.event(9, 12, "Job was aborted.\n\tvia condor_rm", proc=1)
    events = ran(12, "", "Hole", 127), removed, ran(13, "", "Good", 1)
    dag = with_a_log(exhibit, tmp_path, *events, plain=True)
    dag.end(exit_code=1, removed=True)

    text = exhibit.run("report", 12).stdout

    assert text.startswith("Cluster 12: removed after")
    assert re.search(r"Failed jobs \(1\)\n.*\n +12\.0 +Hole +wn\.Hole +exit 127\n", text)
    assert keeping.leave(StatusReader(exhibit.plan), dag.registration) is None  # it is only watched


def test_without_redis_it_tells_what_the_log_does(exhibit, tmp_path):
    tries = (ran(20 + n, f"n{n}", *(("Hole", 127) if n < 3 else ("Good", 0))) for n in range(6))
    dag = with_a_log(exhibit, tmp_path, *tries)
    exhibit.redis.kill()

    account = report(exhibit)

    counts = [(each["name"], each["successes"], each["failures"]) for each in account["pools"]]
    assert counts == [("Hole", 0, 3), ("Good", 3, 0)]
    assert (account["decisions"], len(account["failed_nodes"])) == (None, 3)
    assert "from the log alone" in account["notes"][0]
    assert account["tickets"][0]["text"].startswith("3 different jobs failed at Hole")
    with pytest.raises(StoreError):
        keeping.leave(StatusReader(exhibit.plan), dag.registration)


def test_what_an_ended_dag_leaves_outlasts_redis_its_log_and_its_registration(exhibit, tmp_path):
    dag = with_a_log(exhibit, tmp_path, ran(20, "bug", "Good", 3))
    dag.keep_stderr(dag.attempt("Good", Outcome.FAILURE)._replace(node="bug"), "KeyError: 'x'")
    dag.keep_stderr(dag.attempt("Good", Outcome.FAILURE)._replace(node="mended"), "Timeout")
    dag.end(exit_code=1)

    left = keeping.leave(StatusReader(exhibit.plan), dag.registration)
    exhibit.redis.kill()
    (tmp_path / "nodes.log").unlink()

    assert left == tmp_path / "work.dag.dagwarden-report-12.txt"
    assert stat.S_IMODE(left.stat().st_mode) == 0o600
    assert re.search(r"bug +20\.0 +Good +wn\.Good +exit 3\n", left.read_text())
    assert re.findall("  > (.*)", left.read_text()) == ["KeyError: 'x'"]
    assert exhibit.run("report", 12).stdout == left.read_text()
    assert len(report(exhibit)["decisions"]) == 2
    exhibit.registry.remove(dag.key)
    assert exhibit.run("report", tmp_path / "work.dag").stdout == left.read_text()
    refusal = exhibit.run("report", tmp_path / "work.dag", "--json")
    assert (refusal.exit_code, refusal.stdout) == (1, "")
    assert refusal.stderr.startswith(f"{left}: Only this text is left")


def test_the_text_replaces_no_other_file_and_is_left_once(exhibit, tmp_path):
    dag = black_hole(exhibit, name=tmp_path / f"[{'x' * 240}].dag")
    dag.end()
    (taken := keeping.leave(StatusReader(exhibit.plan), dag.registration)).write_text("mine")

    first, again = (keeping.leave(StatusReader(exhibit.plan), dag.registration) for _ in range(2))

    assert (taken.read_text(), first) == ("mine", again)
    assert first.name.endswith("x.dagwarden-report-12-2.txt")
    taken.unlink()
    assert keeping.left_by(str(dag.registration.dag)) == first


def test_an_account_of_format_1_is_given_back_whole(exhibit):
    kept = json.loads(KEPT.read_text())
    registration = exhibit.register(kept["id"], ended=kept["ended"])
    (exhibit.registry.folder_of(registration.key) / "report.json").write_text(json.dumps(kept))

    added = {"traits": [], "silences": [], "answers": []}
    added["decisions"] = [each | {"part": None} for each in kept["decisions"]]
    assert report(exhibit, kept["id"]) == kept | added


def test_text_from_outside_stays_text(exhibit, tmp_path):
    dag = hostile(exhibit)
    dag.keep_stderr(dag.attempt(HOSTILE, Outcome.FAILURE), "</pre><script>alert(1)</script>")
    (page := tmp_path / "report.html").touch(0o644)

    text = exhibit.run("report", 13).stdout
    exhibit.run("report", 13, "--html", page)

    assert plain(HOSTILE) in text
    assert text.replace("\n", "").isprintable()
    assert report(exhibit, 13)["pools"][0]["name"] == HOSTILE
    assert re.findall("<(script|img)", page.read_text()) == ["img", "script"]  # our own
    assert stat.S_IMODE(page.stat().st_mode) == 0o600


def test_what_cannot_be_reported_or_written_is_refused(exhibit, tmp_path):
    black_hole(exhibit)
    exhibit.register(None, "later.dag")
    os.mkfifo(pipe := tmp_path / "pipe")

    for arguments, complaint in [
        ([99], "no such DAG"),
        (["/data/later.dag"], "has not been submitted"),
        ([12, "--html", tmp_path / "no/r.html"], f"{tmp_path}/no/r.html: No such file"),
        ([12, "--html", pipe], "not a regular file"),
    ]:
        result = exhibit.run("report", *arguments)
        assert result.exit_code and complaint in result.stderr
