"""The account of a workflow, and its text."""

import re
import tracemalloc

import msgspec
import pytest

from dagwarden.model import Cause, Ending, Outcome
from dagwarden.report import sections
from dagwarden.report.text import text as as_text
from dagwarden.state.stderr_samples import Gap
from tests.support import traffic
from tests.support.sketch import black_hole


def with_a_log(sketch, folder, *events, **fields):
    """A watched DAG in a real folder."""
    (folder / "nodes.log").write_text("".join(events))
    return black_hole(sketch, name=folder / "work.dag", log=folder / "nodes.log", **fields)


def ran(cluster, node, pool, code):
    started = traffic.started(cluster, pool, f"wn.{pool}").replace("GLIDEIN_Site", "Site")
    return traffic.submitted(cluster, node, "") + started + traffic.exited(cluster, code)


def test_it_counts_each_pool_and_gives_a_ticket_for_each_bad_place(sketch):
    dag = black_hole(sketch)
    dag.count([dag.attempt("Good", Outcome.NEUTRAL, seconds=5400, ending=Ending.EVICT)])
    dag.decide("Mixed", "excluded", host="sick7", examples=dag.fail("Mixed", host="sick7"))
    dag.decide("Unused", "excluded", reason="The user excluded it.")
    for text in ("libssl.so.3:\tnot found\n", "libssl.so.3:\tnot found\n", "disk full"):
        dag.keep_stderr(dag.attempt("Hole", Outcome.FAILURE), text)
    dag.keep_stderr(dag.attempt("Mixed", Outcome.FAILURE, host="sick7"), "", gap=Gap.NO_FILE)

    account, text = msgspec.to_builtins(dag.account()), as_text(dag.account())

    good, *_ = account["pools"]
    assert (good["name"], good["attempts"], good["seconds_to_success"]) == ("Good", 11, 2)
    assert good["wasted_slot_hours"] == pytest.approx((5400 + 2) / 3600)
    assert re.search(r"Good +11 +9 +2 s +1 +2 s +1 +1\.5 +0 +exit 1\n", text)
    assert "Excluded: Hole, sick7 in Mixed, Unused. Refunded: 1 failure." in text
    hole, sick = account["tickets"]
    assert (hole["pool"], sick["host"]) == ("Hole", "sick7")
    assert hole["text"] == dag.explained("Hole")
    assert hole["text"] in text
    assert re.findall("  > (.*)", hole["text"]) == ["disk full", "libssl.so.3:    not found"]
    assert Gap.NO_FILE.sentence not in sick["text"]  # it is advice for the user
    assert Gap.NO_FILE.sentence in dag.explanation("sick7").aside


def test_a_hang_gets_a_ticket_only_once_it_is_blamed(sketch):
    dag = sketch.add_dag()
    dag.succeed("Good", 5, seconds=3600)
    dag.jobs("running", "Hung", ago=50 * 3600)
    dag.pause("Hung", cause=Cause.HANG)
    assert dag.account().tickets == []

    stuck = dag.attempt("Hung", Outcome.RUNNING, ending=Ending.NONE)
    dag.decide("Hung", "excluded", examples=[stuck], cause=Cause.HANG)

    assert [each.pool for each in dag.account().tickets] == ["Hung"]


def test_a_pool_on_probation_gets_a_ticket_only_for_jobs_that_a_decision_cites(sketch):
    dag = sketch.add_dag()
    for pool in ("Cited", "Forewarned"):
        dag.succeed(pool)
        failed = dag.fail(pool, 3)
        dag.decide(pool, "probation", examples=failed if pool == "Cited" else ())

    text = as_text(dag.account())

    assert "Excluded: nothing. Put on probation: Cited, Forewarned." in text
    assert re.findall(r"Ticket for (\w+)", text) == ["Cited"]


def test_a_node_has_failed_only_if_its_last_try_did(sketch, tmp_path):
    with_the_dag = traffic.event(9, 27, "Job was aborted.\n\tDAG Removed: User removed it.")
    dag = with_a_log(
        sketch,
        tmp_path,
        ran(5, "of_an_earlier_run", "Hole", 1),
        ran(20, "mended", "Hole", 127) + ran(21, "mended", "Good", 0),
        ran(22, "bug", "Hole", 127) + ran(23, "bug", "Good", 3) + traffic.posted(23, 1),
        ran(24, "forgiven", "Good", 2) + traffic.posted(24, 0),
        ran(25, "checked", "Mixed", 0) + traffic.posted(25, 4),
        traffic.submitted(26, "lost", "") + traffic.removed(26),
        traffic.submitted(27, "cut_short", "") + with_the_dag,
    )

    failed = msgspec.to_builtins(dag.account())["failed_nodes"]

    assert [(n["node"], n["job"], n["exit_code"], n["pool"], n["cause"]) for n in failed] == [
        ("bug", "23.0", 3, "Good", "exit 3"),
        ("checked", "25.0", 0, "Mixed", "exit 0, then its POST script failed with exit 4"),
        ("lost", "26.0", None, None, "removed: via condor_rm (by user alice)"),
    ]


@pytest.mark.soak
def test_100_000_nodes_take_little_memory_and_a_short_text(sketch, tmp_path):
    tries = (ran(20 + n, f"n{n}", f"pool{n % 50}", int(n % 20 == 0)) for n in range(100_000))
    dag = with_a_log(sketch, tmp_path, *tries)

    tracemalloc.start()
    text = as_text(dag.account())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 50e6
    assert f"and {5000 - sections.MOST_ROWS:,} more" in text
