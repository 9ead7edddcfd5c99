"""The ticket on one place, as `explain`, the report and the page give it."""

import pytest

from dagwarden.model import Cause, Ending, Outcome, Place, Silence
from tests.support.sketch import black_hole

RULE = {
    "failed_jobs": 4,
    "good_runs": 0,
    "failures_elsewhere": 1,
    "good_runs_elsewhere": 17,
    "working_pools_compared": 2,
    "other_failing_pools": 1,
}


def paragraph(dag, *place):
    return dag.explained(*place).partition("\n")[0]


def test_the_paragraph_on_an_excluded_pool_stands_alone(sketch):
    dag = black_hole(sketch)

    text = paragraph(dag, "Hole")

    assert text.startswith("Pool Hole is excluded for DAG 12 (work.dag, on ")
    for words in (
        "All 4 failed.",
        "4 of 4 attempts there failed (100%), against 3 of 14 (21%) in 2 healthy pools",
        "after 0.5 s on average, most often with hold 12.2: Transfer failed",
        "112.0 on bad1 at 20",
    ):
        assert words in text
    assert "failed jobs: 3" in dag.explained("Hole")


def test_a_healthy_pool_is_explained_too(sketch):
    dag = black_hole(sketch)
    dag.succeed("Hole")
    dag.decide("Hole", "healthy", reason="It ran 1 job well.")

    assert "No decision has gone against it. In all, 1 of 10" in paragraph(dag, "Good")
    assert "avoids there: sick7 (excluded)" in paragraph(dag, "Mixed")
    healed = paragraph(dag, "Hole")
    assert "is healthy" in healed
    assert "all 4 failed. It returned to use" in healed


def test_a_host_is_explained_with_its_own_jobs_only(sketch):
    dag = black_hole(sketch)
    dag.decide("Mixed", "excluded", host="sick8", examples=dag.fail("Mixed", host="sick8"))

    whole = dag.explained("Mixed", "sick7")

    assert whole.startswith("Host sick7 in Mixed is excluded")
    assert "117.0 on sick7" in whole
    assert "sick8" not in whole
    assert paragraph(dag, "sick7") == whole.partition("\n")[0]
    assert "is excluded with its whole pool" in paragraph(dag, "Hole", "bad1")
    assert "is not restricted" in paragraph(dag, "Good", "wn1")


def test_evictions_are_counted_for_each_pool(sketch):
    dag = black_hole(sketch)
    assert "EVICTED" not in sketch.table()["Good"]
    how = {"ending": Ending.EVICT, "seconds": 3}
    evicted = dag.count([dag.attempt("Fickle", Outcome.NEUTRAL, **how) for _ in range(5)])
    dag.count([dag.attempt("Fickle", Outcome.NEUTRAL, ending=Ending.REMOVE)])
    numbers = {"evicted_jobs": 5} | {name: RULE[name] for name in list(RULE)[1:]}
    dag.decide("Fickle", "excluded", examples=evicted, numbers=numbers, cause=Cause.EVICTIONS)

    row, pool = sketch.table()["Fickle"], sketch.pools()["Fickle"]

    assert (row["EVICTED"], row["FAILED"], row["CAUSE"]) == ("5", "0", "evicted after 3 s")
    assert (pool["evictions"], pool["neutral"], pool["seconds_to_eviction"]) == (5, 6, 3)
    assert sketch.metrics().value("evictions_total", pool="Fickle") == 5
    for words in (
        "5 evicted jobs and 0 good runs there with 1 eviction and",
        "evictions elsewhere: 1",
        "5 attempts there were evicted, after 3 s on average",
        "Evicted jobs include",
        "eviction after 3 s",
    ):
        assert words in dag.explained("Fickle")


def test_explain_cites_jobs_that_were_still_running(sketch):
    dag = sketch.add_dag()
    stuck = dag.attempt("Hung", Outcome.RUNNING, ending=Ending.NONE)._replace(ended=0.0)
    numbers = {"stuck_jobs": 1, "good_runs": 0, "failures_elsewhere": 0, "good_runs_elsewhere": 9}
    dag.decide("Hung", "excluded", examples=[stuck], numbers=numbers, cause=Cause.HANG)

    text = dag.explained("Hung")

    assert "Stuck jobs include 100.0 on wn1 since 20" in text
    assert "there with 0 stuck jobs and 9 good runs in other pools." in text
    assert "1970" not in text


def test_explain_compares_with_the_rules_own_numbers(sketch):
    dag = black_hole(sketch)
    dag.decide("Other", "excluded", examples=dag.fail("Other", 4), numbers=RULE)
    dag.decide("Other", "probation", numbers={"failed_probes": 0, "good_probes": 0})

    paragraph = dag.explained("Other").partition("\n")[0]

    assert (
        "compared 4 failed jobs and 0 good runs there with 1 failure and 17 good runs"
        " in 2 working pools, and left out 1 other failing pool." in paragraph
    )
    assert ", against" not in paragraph


@pytest.mark.parametrize("other", ["excluded", "probation", "paused", "excluded before", "silent"])
def test_explain_compares_with_no_peer_that_is_itself_in_trouble(sketch, other):
    dag = sketch.add_dag()
    dag.succeed("Good", 9)
    dag.fail("Mine", 4)
    dag.fail("Other", 6)
    dag.succeed("Other")
    if other == "silent":
        dag.stand(silences=(Silence(Place("Other"), "Too quick.", 1, ("a",)),))
    elif other == "paused":
        dag.pause("Other")
    else:
        dag.decide("Other", other.split()[0])
    if other == "excluded before":
        dag.decide("Other", "healthy")

    assert "against 0 of 9 (0%) in 1 healthy pool" in dag.explained("Mine")
