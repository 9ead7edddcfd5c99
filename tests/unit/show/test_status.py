"""What `status` says of a workflow, as text and as JSON."""

import re
from dataclasses import replace
from pathlib import Path

from dagwarden.config import Settings
from dagwarden.model import Amendment, Ending, Outcome, Place
from dagwarden.pipeline.push import dag_ad
from dagwarden.state.home import Home
from dagwarden.state.registry import Registry
from dagwarden.status import events
from dagwarden.status.units import plain
from tests.support.sketch import HOSTILE, black_hole


def rows(output):
    cells = (re.split(r"  +", line.strip()) for line in output.splitlines())
    return {first: rest for first, *rest in cells}


def keys_in(value):
    if isinstance(value, list):
        return {key for each in value for key in keys_in(each)}
    if not isinstance(value, dict):
        return set()
    return set(value) | keys_in([v for k, v in value.items() if k not in ("numbers", "rejected")])


def test_each_pool_has_a_row_with_the_worst_first(sketch):
    black_hole(sketch)

    output = sketch.text()

    table = rows(output)
    assert "11 of 40 nodes done, 20 queued, 1 failed; 3 pools by Site, 1 excluded" in output
    assert list(table)[-4:] == ["Hole", "Mixed", "sick7", "Good"]
    state, left, *counts = table["Hole"]
    assert (state, left[-3:]) == ("excluded", "min")
    assert counts == ["0", "-", "4", "100%", "0.5 s", "1", "hold 12.2: Transfer failed"]
    assert table["Good"] == ["healthy", "-", "9", "2 s", "1", "10%", "2 s", "0", "exit 1"]
    assert table["sick7"][0] == "excluded"


def test_the_manual_names_every_json_key(sketch):
    black_hole(sketch, settings=Settings(hooks=("mine:hook",)))
    manual = (Path(__file__).parents[3] / "docs/reference/status.md").read_text()

    assert keys_in(sketch.json()) - set(re.findall(r"`(\w+)`", manual)) == set()


def test_what_is_amiss_is_said(sketch):
    dag = sketch.add_dag(settings=Settings(pool_attribute="Site", observe=True, hooks=("a:b",)))
    dag.fail(None, 3)
    dag.note(spared=2, push_error="It is silent.", read_error="It is gone.")
    dag.stand(failing_everywhere=True, trusted=(Place("Mine"),))
    dag.note_hook("a:b", "KeyError: 1")
    sketch.service = replace(sketch.service, rejected={"malformed": 1}, last_rejection="malformed")

    output = sketch.text()

    for words in (
        "Observed only",
        "Jobs fail on every pool",
        "2 queued jobs can run nowhere else",
        "not reaching the schedd. It is silent.",
        "cannot be read. It is gone.",
        "No pool is known for 3 attempts",
        "Hook a:b failed in 1 of 1 call: KeyError: 1",
        "1 record set aside. The last was malformed",
    ):
        assert words in output
    assert rows(output)["Mine"][0] == "trusted"


def test_an_exclusion_past_its_end_shows_as_lapsed(sketch):
    sketch.add_dag().decide("Hole", "excluded", ago=100, seconds=60)
    assert rows(sketch.text())["Hole"][:2] == ["excluded", "lapsed"]


def test_it_names_the_pools_on_which_parked_jobs_have_failed(sketch):
    (dag := black_hole(sketch)).stand(in_doubt=("Good",))
    dag.jobs("parked", jobs=2)

    assert "has parked 2 jobs that failed on Good" in sketch.text()
    pools = sketch.json()["dags"][0]["pools"]
    assert [pool["name"] for pool in pools if pool["in_doubt"]] == ["Good"]


def test_places_that_do_not_fit_in_a_jobs_ad_are_counted(sketch):
    sketch.add_dag().pause(*(Place("Big", f"{number:095}") for number in range(200)))

    assert sketch.json()["dags"][0]["not_avoided"] == 47
    assert "jobs do not avoid the 47 that matter least" in sketch.text()


def test_a_paused_pool_is_shown_with_what_it_waits_for_and_is_healthy_to_scripts(sketch):
    dag = black_hole(sketch)
    dag.fail("New", 2)
    dag.pause("New", "Silent", reason="It waits for a job to run elsewhere.")

    text, value = sketch.text(), sketch.metrics().value

    assert "5 pools by Site, 1 excluded, 2 paused" in text
    assert "Paused: New, Silent. For each: It waits for a job to run elsewhere." in text
    assert list(sketch.table())[:3] == ["Hole", "New", "Silent"]
    assert sketch.table()["New"]["STATE"] == "paused"
    new = sketch.pools()["New"]
    assert (new["state"], new["paused"], new["reason"]) == ("healthy", True, None)
    assert not sketch.pools()["Good"]["paused"]
    assert sketch.json()["dags"][0]["pauses"][0]["reason"] == "It waits for a job to run elsewhere."
    assert value("pool_paused", pool="New") == 1
    assert value("pauses", scope="pool") == 2
    assert not sketch.metrics().named("pool_state", pool="New")
    assert "Now, New: paused. It waits for a job to run elsewhere." in dag.explained("New")
    assert '{"New", "Silent"}' in dag_ad.status(dag.summary.tallies, dag.summary.desired)


def test_a_paused_host_stands_under_its_pool(sketch):
    dag = black_hole(sketch)
    dag.pause(Place("Good", "wn9"))

    assert [sketch.table()[name]["STATE"] for name in ("Good", "wn9")] == ["healthy", "paused"]
    assert (sketch.pools()["Good"]["paused"], sketch.pools()["Good"]["hosts"]) == (False, [])
    assert "Now, wn9 in Good: paused." in dag.explained("wn9")


def test_many_pauses_make_few_notes_and_an_ended_dag_waits_for_nothing(sketch):
    dag = sketch.add_dag()
    dag.pause(*(f"site{n:03}" for n in range(200)))
    assert "site004 and 195 more. For each: It waits" in sketch.text()

    dag.end()

    assert "It waits" not in sketch.text()


def test_run_times_leave_out_overruled_successes_and_those_stored_without_a_time(sketch):
    dag = sketch.add_dag()
    dag.summary.counts["success\tA"] = "90"
    assert sketch.pools()["A"]["seconds_to_success"] is None
    dag.succeed("A", seconds=10)
    (wrong,) = dag.succeed("A", seconds=1)

    overruled = Amendment(wrong, wrong._replace(outcome=Outcome.FAILURE))
    dag.count([overruled])

    assert sketch.pools()["A"]["seconds_to_success"] == 10


def test_text_from_outside_stays_text_and_the_manuals_name_all_that_is_new(sketch):
    dag = sketch.add_dag()
    dag.jobs("held", "3.0", reason=HOSTILE)
    dag.pause(HOSTILE, reason=HOSTILE, kinds=("0badf00d",))
    manual = (Path(__file__).parents[3] / "docs/reference/status.md").read_text()

    for output in (sketch.text(), dag.explained(HOSTILE)):
        assert all(line.isprintable() for line in output.split("\n"))
    assert "<img src=x" not in sketch.page()
    assert sketch.metrics().value("pool_paused", pool=plain(HOSTILE)) == 1
    (hold,), (pause,) = sketch.json()["dags"][0]["holds"], sketch.json()["dags"][0]["pauses"]
    assert {*hold, *pause, *pause["kinds"][0]} <= set(re.findall(r"`(\w+)`", manual))


def test_a_narrow_terminal_loses_lesser_columns_and_keeps_the_cause(sketch):
    black_hole(sketch).jobs("running", "Good")

    narrow, wide = sketch.text(width=80), sketch.text(width=130)

    assert all(words in narrow for words in ("hold 12.2", "OLDEST", "RUN TIME"))
    assert ("SHARE" in narrow, "SHARE" in wide) == (False, True)


def test_an_ended_dag_has_no_jobs(sketch):
    dag = black_hole(sketch)
    dag.jobs("running", "Good")
    dag.jobs("held", "1.0", reason="Stop")

    dag.end()

    assert not re.search("queued|held|running", sketch.text().partition("\n")[2])
    assert sketch.json()["dags"][0]["jobs"] == {"idle": 0, "running": 0, "parked": 0, "held": 0}
    assert sketch.pools()["Good"]["running"] == 0


def test_only_a_pool_that_mostly_succeeds_is_called_healthy(sketch):
    dag = sketch.add_dag()
    for pool, successes, failures in (("Good", 1, 1), ("Mostly", 1, 99), ("Always", 0, 1)):
        dag.succeed(pool, successes)
        dag.fail(pool, failures)
    dag.count([dag.attempt("Fickle", Outcome.NEUTRAL, ending=Ending.EVICT)])
    dag.jobs("running", "New")

    assert {name: row["STATE"] for name, row in sketch.table().items()} == {
        "Good": "healthy",
        "Mostly": "failing",
        "Always": "failing",
        "Fickle": "unproven",
        "New": "unproven",
    }
    assert {pool["state"] for pool in sketch.pools().values()} == {"healthy"}


def test_an_event_does_not_call_a_pool_healthy_that_has_only_returned_to_use(tmp_path):
    event = {"type": "healthy", "time": 0, "dag": 12, "pool": "A", "text": "It is the last one."}

    told = events.described(event, Registry(Home(tmp_path, "ap1"))).plain

    assert told.endswith("DAG 12  in use     A: It is the last one.")
