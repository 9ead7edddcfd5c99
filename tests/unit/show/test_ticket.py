"""Which places get a ticket, and what it says to their admins."""

import re
from itertools import count

import pytest

from dagwarden.condor.log.events import LONGEST_REASON
from dagwarden.model import Cause, Ending, Outcome, Place, Silence
from dagwarden.report.ticket import NOT_DUE
from dagwarden.store import records
from tests.support import traffic
from tests.support.sketch import black_hole

OURS = re.compile(
    r"probation|exclu|pause|refund|decision|decided|odds|\bkind|opinion|parked|probe|healthy"
    r"|restrict|trust|trait|\bpool|attempt|dagwarden|given back",
    re.IGNORECASE,
)
HOLD = f"Transfer input files failure at execution point. {'Details. ' * 200}Error: No space left"


@pytest.fixture
def logged(sketch, tmp_path):
    """A DAG whose `run(node, pool, result)` is both logged and counted. A text is a hold's."""
    log, clusters = tmp_path / "nodes.log", count(20)
    dag = sketch.add_dag(name=tmp_path / "work.dag", log=log)

    def run(node, pool, result, post=None):
        cluster, is_hold = next(clusters), isinstance(result, str)
        events = traffic.submitted(cluster, node, "")
        events += traffic.started(cluster, pool, f"wn.{pool}").replace("GLIDEIN_Site", "Site")
        events += (
            traffic.held(cluster, 13, 2, result) if is_hold else traffic.exited(cluster, result)
        )
        with log.open("a") as file:
            file.write(events + ("" if post is None else traffic.posted(cluster, post)))
        outcome = Outcome.FAILURE if result else Outcome.SUCCESS
        attempt = dag.attempt(pool, outcome, host=f"wn.{pool}")._replace(cluster=cluster, node=node)
        return dag.count([attempt])[0]

    dag.run = run
    run("fit0", "Good", 0)
    return dag


def tickets(dag):
    return {str(each.place): each.text for each in dag.account().tickets}


def test_one_job_that_then_succeeds_elsewhere_earns_a_ticket_with_the_whole_reason(logged):
    logged.run("fit1", "Hole", HOLD)
    assert tickets(logged) == {}

    logged.run("fit1", "Good", 0)

    (text,) = tickets(logged).values()
    assert re.match(r"A job failed at Hole \(by Site\), at 20\S+ \S+ UTC. It then succeeded", text)
    assert re.search(
        rf"UTC  21.0 on wn.Hole \(slot1@wn.Hole\): hold 13.2 after \d s: {HOLD}\n", text
    )
    assert "It then succeeded on wn.Good at Good, as 22.0, in " in text


def test_the_longest_reason_fits_a_record_whatever_it_holds(logged):
    failure = logged.attempt("Hole", Outcome.FAILURE, reason="\x01" * LONGEST_REASON)

    assert records.read(records.from_log(logged.key, failure)).attempt == failure


@pytest.mark.parametrize("nodes", [1, 5])
def test_nodes_that_fail_wherever_they_run_get_no_site_a_ticket(logged, nodes):
    for pool in ("New", "Excluded", "Good") * 3:
        failed = [logged.run(f"fit{n + 1}", pool, 1) for n in range(nodes)]
        if pool == "Excluded":
            logged.decide(pool, "excluded", examples=failed)

    assert tickets(logged) == {}
    assert logged.explained("New").startswith(NOT_DUE)


def test_many_different_jobs_earn_one_if_their_like_succeed(logged):
    for number in (1, 2, 3):
        assert tickets(logged) == {}
        logged.run(f"fit{number}", "Hole", 127)
        logged.run(f"typo{number}", "Sound", 2)

    assert list(tickets(logged)) == ["Hole"]
    assert tickets(logged)["Hole"].startswith("3 different jobs failed at Hole")


def test_nodes_that_fail_as_a_known_bug_does_need_not_run_twice_to_clear_a_site(logged):
    for number in (1, 2, 3):
        logged.run(f"fit{number}", "Unlucky", 1)
    assert list(tickets(logged)) == ["Unlucky"]

    for pool in ("Good", "Other"):
        logged.run("fit4", pool, 1)

    assert tickets(logged) == {}


def test_a_ticket_neither_lists_nor_quotes_a_node_with_a_bug_of_its_own(logged):
    logged.keep_stderr(logged.run("fit1", "Hole", 127), "libssl.so.3: not found")
    logged.run("fit1", "Good", 0)
    logged.keep_stderr(logged.run("fit2", "Hole", 1), "KeyError: 'mass'")
    logged.run("fit2", "Good", 1)

    text = tickets(logged)["Hole"]

    assert re.findall(r"UTC  (\S+) on", text) == ["21.0"]
    assert re.findall("  > (.*)", text) == ["libssl.so.3: not found"]
    assert logged.explained("Hole") == text


def test_a_result_that_the_post_script_forgives_is_no_sites_fault(logged):
    logged.run("fit1", "First", 2)
    logged.run("fit1", "Good", 2, post=0)

    assert tickets(logged) == {}


def test_a_stray_failure_at_a_site_that_works_earns_none(logged):
    logged.run("fit1", "Good", 1)
    logged.run("fit1", "Other", 0)

    assert tickets(logged) == {}


def test_the_paragraph_stands_alone(sketch):
    paragraph = black_hole(sketch).explained("Hole").partition("\n")[0]

    assert re.sub(r", (at|from) 20.* UTC", "", paragraph) == (
        "3 different jobs failed at Hole (by Site). The host was bad1."
        " Of all runs there, 4 of 4 (100%) failed, against 3 of 14 (21%) at 2 other sites."
        " They failed after 0.5 s on average, most often with hold 12.2."
        " A successful run elsewhere takes 2 s on average."
        " The jobs belong to HTCondor DAG 12, on the access point ap1."
    )


def test_no_word_of_ours_is_in_a_ticket_and_the_user_gets_them_apart(sketch):
    dag = black_hole(sketch)
    ours = {"reason": "It failed 2 jobs on probation.", "numbers": {"odds": 9}, "kinds": ("kind",)}
    evicted = [dag.attempt("Fickle", Outcome.NEUTRAL, ending=Ending.EVICT) for _ in range(3)]
    dag.decide("Fickle", "excluded", examples=dag.count(evicted), cause=Cause.EVICTIONS, **ours)
    stuck = dag.attempt("Hung", Outcome.RUNNING, ending=Ending.NONE)._replace(ended=0.0)
    dag.decide("Hung", "excluded", examples=[stuck], cause=Cause.HANG, **ours)
    dag.decide("Mixed", "excluded", host="sick7", examples=dag.fail("Mixed", host="sick7"), **ours)
    dag.decide("Hole", "probation", **ours)
    dag.pause("Hole")

    found, aside = tickets(dag), dag.explanation("Hole").aside

    assert set(found) == {"Hole", "Fickle", "Hung", "sick7 in Mixed"}
    assert OURS.findall("".join(found.values())) == []
    assert "3 different jobs got evicted" in found["Fickle"]
    assert "A job got stuck" in found["Hung"] and "1970" not in found["Hung"]
    assert "Hole on probation. It failed 2 jobs on probation.\n    odds: 9" in aside
    assert "Now, Hole: paused. It waits" in aside


def test_a_host_is_explained_with_its_own_jobs_only(sketch):
    dag = black_hole(sketch)
    dag.decide("Mixed", "excluded", host="sick7", examples=dag.fail("Mixed", host="sick7"))
    dag.decide("Mixed", "excluded", host="sick8", examples=dag.fail("Mixed", host="sick8"))

    whole = dag.explanation("Mixed", "sick7")

    assert whole.text.startswith("3 different jobs failed on the host sick7 at Mixed")
    assert "117.0 on sick7" in whole.text
    assert "sick8" not in "".join(whole)
    assert dag.explanation("sick7") == whole
    assert "No failed job is on record on the host wn1" in dag.explained("Good", "wn1")
    assert "No decision has gone against it." in dag.explained("Good")


def test_a_pools_ticket_stands_for_its_hosts(sketch):
    dag = black_hole(sketch)
    dag.decide("Hole", "excluded", host="bad2", examples=dag.fail("Hole", 3, host="bad2"))

    assert list(tickets(dag)) == ["Hole"]
    assert "The hosts were bad1, bad2." in tickets(dag)["Hole"]


def test_evictions_are_counted_for_each_pool(sketch):
    dag = black_hole(sketch)
    assert "EVICTED" not in sketch.table()["Good"]
    how = {"ending": Ending.EVICT, "seconds": 3}
    evicted = dag.count([dag.attempt("Fickle", Outcome.NEUTRAL, **how) for _ in range(5)])
    dag.count([dag.attempt("Fickle", Outcome.NEUTRAL, ending=Ending.REMOVE)])
    numbers = {"evicted_jobs": 5, "failures_elsewhere": 1}
    dag.decide("Fickle", "excluded", examples=evicted, numbers=numbers, cause=Cause.EVICTIONS)

    row, pool = sketch.table()["Fickle"], sketch.pools()["Fickle"]

    assert (row["EVICTED"], row["FAILED"], row["CAUSE"]) == ("5", "0", "evicted after 3 s")
    assert (pool["evictions"], pool["neutral"], pool["seconds_to_eviction"]) == (5, 6, 3)
    assert sketch.metrics().value("evictions_total", pool="Fickle") == 5
    text, aside = dag.explanation("Fickle")
    assert "5 runs there got evicted, after 3 s on average" in text
    assert "on wn1: eviction after 3 s" in text
    assert "evictions elsewhere: 1" in aside


@pytest.mark.parametrize("other", ["excluded", "probation", "paused", "excluded before", "silent"])
def test_it_compares_with_no_peer_that_is_itself_in_trouble(sketch, other):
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

    assert "against 0 of 9 (0%) at 1 other site" in dag.explained("Mine")
