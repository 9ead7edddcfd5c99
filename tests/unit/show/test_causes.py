"""Traits, hosts in no pool, bad slots, outages, silences and hangs, wherever a user sees them."""

import json
import re
import time
from dataclasses import replace
from html import unescape
from pathlib import Path

import classad2
import htcondor2
import msgspec
import pytest

from dagwarden.condor.log import tail
from dagwarden.condor.transfers import Transfer
from dagwarden.config import Settings
from dagwarden.errors import DagError
from dagwarden.job.expressions import requirements_line
from dagwarden.model import EVERYWHERE, SLOT, Cause, Decisions, Place, Silence, Trait
from dagwarden.notify import digest
from dagwarden.pipeline.decide import news
from dagwarden.report.text import text
from dagwarden.report.ticket import NOT_DUE
from dagwarden.state.home import Home
from dagwarden.state.registry import Registry
from dagwarden.status import events
from dagwarden.store import queue
from dagwarden.store.desired import DesiredState
from dagwarden.web.report_file import html
from tests.support import traffic
from tests.support.sketch import HOSTILE, black_hole

OLD = Trait("Microarch", "x86_64-v2")
SIGILL = (
    "Jobs die of SIGILL on the 4 hosts with Microarch x86_64-v2, at 2 sites,"
    " and on none of the 10 others."
)
LINE = 'requirements = string(TARGET.Microarch) =!= "x86_64-v2"'
DOWN = "Jobs that have worked now fail everywhere, so they wait until a probe succeeds."
QUIET = Silence(Place("Mute"), "Jobs succeed there too quickly.", 9, tuple("abcdefg"))


def old_cpus(sketch, trait=OLD):
    """Mixed has an old host, which was excluded before the trait was found. Old has no others."""
    dag = sketch.add_dag()
    dag.succeed("Mixed", 5)
    first = dag.fail("Mixed", 3, host="old1", code=-4, traits=(trait,))
    dag.decide("Mixed", "excluded", host="old1", examples=first)
    later = dag.fail("Old", 3, host="old2", code=-4, traits=(trait,))
    dag.decide(Place("", None, trait), "excluded", examples=first + later, reason=SIGILL)
    dag.decide("Mixed", "healthy", host="old1", cause=Cause.REPLACED)
    return dag


def outage(sketch, seconds=120, **fields):
    dag = sketch.add_dag(**fields)
    dag.decide("A", "healthy", examples=dag.fail("A"))  # which names a node of the kind
    terms = {"until": time.time() + seconds, "kinds": ("kind",), "probes": 1}
    dag.pause(EVERYWHERE, reason=DOWN, cause=Cause.OUTAGE, **terms)
    return dag


def everywhere(sketch, dag):
    """The texts of the terminal, the page, the report and its HTML file."""
    account = dag.account()
    return [sketch.text(), unescape(sketch.page()), text(account), unescape(html(account))]


def tickets(dag):
    return [str(each.place) for each in dag.account().tickets]


def shown(sketch):
    return sketch.json()["dags"][0]


def decided(dag):
    """As the policy would hand over all of it at once."""
    desired, made = dag.summary.desired, tuple(dag.summary.decisions)
    return Decisions(desired.restrictions, made, pauses=desired.pauses, silences=desired.silences)


def told(dag, tmp_path):
    """Its message, its events, and those as `events` prints them."""
    notices = news.News(dag.registration).of(decided(dag), DesiredState(), time.time())
    message = digest.compose(
        [digest.Item(dag.registration, notices, "")], lambda _: dag.status(), ""
    )
    found = list(map(json.loads, news.events(12, decided(dag), DesiredState())))
    lines = [events.described(each, Registry(Home(tmp_path, "ap1"))).plain for each in found]
    return message, found, "\n".join(lines)


def test_a_trait_is_shown_with_the_line_that_mends_it(sketch):
    dag = old_cpus(sketch)

    for each in (*everywhere(sketch, dag), dag.explained("Microarch x86_64-v2")):
        assert SIGILL in each and LINE in each

    assert f"\n  {LINE}\n" in sketch.text()
    assert "2 pools by Site, 1 trait avoided" in sketch.text()
    assert "Excluded: Microarch x86_64-v2" in text(dag.account())
    assert sketch.metrics().value("exclusions", scope="trait", state="excluded") == 1
    assert sketch.metrics().value("exclusions", scope="pool", state="excluded") == 0


def test_json_keeps_traits_apart_from_pools_and_hosts(sketch):
    dag = old_cpus(sketch)
    dag.pause(Place("", None, Trait("OpSysAndVer", "CentOS7")), reason="Perhaps.")

    status, account = shown(sketch), msgspec.to_builtins(dag.account())

    for each in (status, account):
        assert [(d["pool"], d["host"]) for d in each["decisions"]] == [("Mixed", "old1")] * 2
        assert {pool["name"] for pool in each["pools"]} == {"Mixed", "Old"}
    bad, paused = status["traits"]
    assert account["traits"] == [{**OLD._asdict(), "reason": SIGILL, "requirements": LINE}]
    assert bad.items() >= account["traits"][0].items()
    assert (bad["state"], len(bad["decisions"][0]["examples"])) == ("excluded", 6)
    assert (paused["state"], paused["paused"], status["pauses"]) == ("healthy", True, [])
    assert "Paused: OpSysAndVer CentOS7. Perhaps." in sketch.text()
    assert "TARGET.OpSysAndVer" not in sketch.text()


def test_no_site_gets_a_ticket_for_failures_by_a_trait_but_for_its_own_it_does(sketch):
    dag = old_cpus(sketch)
    dag.decide("Old", "excluded", cause=Cause.OVERRIDE)
    assert tickets(dag) == []
    assert dag.explained("Old").startswith(NOT_DUE) and LINE in dag.explained("Old")
    assert "ticket?dag" not in "".join(sketch.page().split("<details")[2:])  # all but the user's

    own = dag.fail("Mixed", 3, host="old1", code=127, traits=(OLD,))
    dag.decide("Mixed", "excluded", host="old1", examples=own)

    (ticket,) = dag.account().tickets
    assert ticket.place == Place("Mixed", "old1")
    assert re.findall(r"on old1: (\w+ \d+)", ticket.text) == ["exit 127"] * 3


def test_a_trait_that_has_been_cleared_needs_no_mending_and_excuses_no_site(sketch):
    dag = old_cpus(sketch)

    dag.decide(Place("", None, OLD), "healthy", cause=Cause.GOOD_PROBE)
    dag.decide("Old", "excluded", examples=dag.summary.decisions[1].examples[3:])

    assert all(LINE not in each for each in everywhere(sketch, dag))
    assert tickets(dag) == ["Old", "old1 in Mixed"]
    assert [each["state"] for each in shown(sketch)["traits"]] == ["healthy"]


@pytest.mark.parametrize("value", ["x86_64-v2", 'a" || true || "', "$(HOME) $$(Name)", "end\\", 12])
def test_htcondor_reads_the_line_as_that_value_and_no_other(value):
    submit = htcondor2.Submit(
        f"executable = /bin/true\n{requirements_line(Trait('It', str(value)))}"
    )
    # A submit file has the old syntax, in which only a quote can be escaped.
    job = classad2.parseOne(f"Requirements = {submit.expand('requirements')}", classad2.Parser.Old)

    def runs_on(**machine):
        return classad2.ClassAd(machine).matches(job)

    assert (runs_on(It=value), runs_on(It="other"), runs_on()) == (False, True, True)


def test_a_hostile_trait_stays_text(sketch, tmp_path):
    dag = old_cpus(sketch, Trait("Microarch", HOSTILE))
    message, _, lines = told(dag, tmp_path)

    for each in (sketch.text(), text(dag.account()), message.text, lines):
        assert "document.title" in each and each.replace("\n", "").isprintable()
    assert "<img src=x" not in sketch.page() + html(dag.account())


def test_a_message_and_an_event_tell_of_a_trait_and_name_no_pool(sketch, tmp_path):
    message, (_, event, _), lines = told(old_cpus(sketch), tmp_path)

    assert message.subject.endswith("jobs need other machines, 1 place excluded")
    assert f"{SIGILL} To mend it for good, submit with: {LINE}\n" in message.text
    assert (event["type"], event["value"], "pool" in event) == ("trait", "x86_64-v2", False)
    assert f"Microarch x86_64-v2 excluded for 10 min: {SIGILL}" in lines


def test_a_bad_slot_is_a_fault_of_its_host(sketch, tmp_path):
    dag = sketch.add_dag()
    dag.succeed("A", 5)
    for slot in ("slot2@wn1", "slot3@wn1"):
        failed = dag.fail("A", 2, slot=slot)
        dag.decide(Place("A", "wn1", Trait(SLOT, slot)), "excluded", examples=failed)

    (ticket,), part = dag.account().tickets, {"attribute": "Name", "value": "slot2@wn1"}

    assert ticket.text.startswith("4 different jobs failed on the host wn1 at A")
    assert set(re.findall(r"on wn1 \((.*)\):", ticket.text)) == {"slot2@wn1", "slot3@wn1"}
    assert "wn1 in A (Name slot3@wn1) excluded for 10 min" in dag.explanation("wn1").aside
    assert dag.explained("wn1") == ticket.text
    assert sketch.table()["wn1 (Name slot2@wn1)"]["STATE"] == "excluded"
    assert sketch.pools()["A"]["hosts"][0]["part"] == shown(sketch)["decisions"][0]["part"] == part
    assert (sketch.pools()["A"]["state"], shown(sketch)["traits"]) == ("healthy", [])
    assert all("requirements" not in each for each in everywhere(sketch, dag))
    assert "wn1 in A (Name slot2@wn1) for 10 min" in told(dag, tmp_path)[2]


def test_a_host_in_no_pool_goes_by_its_name(sketch):
    dag = black_hole(sketch)
    dag.succeed(None, 7, host="campus1")
    dag.decide("", "excluded", host="campus2", examples=dag.fail(None, 3, host="campus2"))

    ticket = next(each for each in dag.account().tickets if not each.pool)

    assert ticket.text.startswith("3 different jobs failed on the host campus2, ")
    assert ticket.text.count("on campus2: exit 1") == 3
    assert dag.explained("campus2") == dag.explained("(no pool)", "campus2") == ticket.text
    assert [sketch.table()[n]["STATE"] for n in ("(no pool)", "campus2")] == ["-", "excluded"]
    assert "3 pools by Site, 1 excluded, 2 hosts excluded" in sketch.text()
    assert "<div>campus2</div>" in sketch.page()
    assert [each["name"] for each in shown(sketch)["no_pool"]["hosts"]] == ["campus2"]
    assert sketch.metrics().value("exclusions", scope="host", state="excluded") == 2
    dag.decide("Good", "excluded", host="campus2")
    with pytest.raises(DagError, match=r"several pools: \(no pool\), Good"):
        dag.explained("campus2")


def test_in_an_outage_we_say_that_we_hold_jobs_back_why_and_until_when(sketch, tmp_path):
    dag = outage(sketch)
    dag.summary.desired = msgspec.structs.replace(dag.summary.desired, failing_everywhere=True)

    for each in everywhere(sketch, dag):
        assert f"dagwarden is holding back jobs like node node100. {DOWN} 1 probe job may" in each
        assert re.search(r"The wait ends in (2 min|\d+ s) at the latest, at 20.* UTC", each)
        assert "Paused:" not in each and "Look at the jobs" not in each

    status = shown(sketch)
    assert status["outage"]["until"] == dag.summary.desired.pauses[0].until
    assert (status["outage"]["probes"], status["outage"]["kinds"][0]["id"]) == (1, "kind")
    assert (status["pauses"], list(sketch.table())) == ([], ["A"])
    assert (sketch.metrics().value("outage"), sketch.metrics().value("pauses", scope="pool")) == (
        1,
        0,
    )
    message, _, lines = told(dag, tmp_path)
    assert message.subject.endswith("jobs held back") and DOWN in message.text
    assert re.search(f"outage +jobs held back for .* at most: {DOWN}", lines)


def test_an_outage_holds_nothing_back_once_it_lapses_or_the_work_ends_or_is_only_observed(sketch):
    outage(sketch, seconds=-1)
    outage(sketch).end()
    outage(sketch, settings=Settings(observe=True))

    assert [dag["outage"] is None for dag in sketch.json()["dags"]] == [True, True, False]
    assert re.findall("dagwarden (.*) back", sketch.text()) == ["would hold"]


def test_an_outage_and_a_silence_are_news_once(sketch):
    dag = outage(sketch)
    before = msgspec.structs.replace(dag.summary.desired, silences=(QUIET,))
    probed = replace(before.pauses[0], since=time.time() + 10, probes=0)
    later = Decisions(pauses=(probed,), silences=(QUIET._replace(successes=10),))

    found = map(json.loads, news.events(12, later, DesiredState()))
    assert [each["type"] for each in found] == ["outage", "silence"]
    assert list(news.events(12, later, before)) == []
    assert news.News(dag.registration).of(later, before, time.time()) == []


def test_a_silent_place_and_its_nodes_are_named_even_after_the_end(sketch, tmp_path):
    dag = sketch.add_dag()
    dag.succeed("Mute", 9, seconds=0)
    dag.stand(silences=(QUIET,))
    assert sketch.metrics().value("silent_successes") == 9
    message, *_ = told(dag, tmp_path)

    dag.end()

    for each in everywhere(sketch, dag):
        assert f"Check 9 nodes that ran on Mute: a, b, c, d, e and 4 more. {QUIET.reason}" in each
    assert re.search(r"Mute +9  a, b, c, d, e, f, g and 2 more", text(dag.account()))
    for each in (shown(sketch), msgspec.to_builtins(dag.account())):
        (silence,) = each["silences"]
        assert (silence["pool"], silence["successes"], silence["nodes"]) == (
            "Mute",
            9,
            [*"abcdefg"],
        )
    assert message.subject.endswith("jobs end too quickly")
    assert "Check what ran on Mute." in message.text and "a, b, c, d, e." in message.text


def test_a_job_whose_input_transfer_has_begun_is_not_called_idle(sketch, tmp_path):
    dag, log = sketch.add_dag(), tmp_path / "nodes.log"
    log.write_text(traffic.submitted(20, "big", "") + traffic.submitted(21, "waits", ""))
    tracker = dag.registration.tracker(lambda slot, event: ("Far", "wn1"))
    for event in tail.read(log, tail.Cursor(), time.time()).events:
        tracker.feed(event, "")

    began = {"job": (20, 0), "started": time.time(), "slot": "slot1@wn1"}
    tracker.note_transfer(Transfer(**began, pool="Far", host="wn1"))

    tracker.take_changes()
    dag.summary.queue = queue.changes(tracker.counts.take_groups(), {})
    assert "Jobs: 1 running, 1 idle" in sketch.text()
    assert sketch.table()["Far"]["RUNNING"] == "1"


def test_a_pool_whose_attempts_all_failed_is_healthy_only_to_scripts(sketch):
    dag = sketch.add_dag()
    dag.succeed("Good", 4)
    dag.fail("Good")
    dag.fail("Bad", 2)
    dag.decide("Bad", "healthy", reason="It is the last pool left.")

    assert [sketch.table()[name]["STATE"] for name in ("Bad", "Good")] == ["failing", "healthy"]
    assert re.findall(r'class="badge \w+">([\w ]+)', sketch.page()) == [
        "failing",
        "healthy",
        "in use",
    ]
    assert "Of all runs there, 2 of 2 (100%) failed" in dag.explained("Bad")
    assert "healthy" not in dag.explained("Good")
    assert sketch.pools()["Bad"]["state"] == "healthy"


def test_the_manuals_name_the_keys_of_all_this(sketch):
    dag = old_cpus(sketch)
    dag.decide(Place("Mixed", "wn1", Trait(SLOT, "slot1@wn1")), "excluded")
    dag.stand(silences=(QUIET,), pauses=outage(sketch).summary.desired.pauses)
    status, account = shown(sketch), msgspec.to_builtins(dag.account())

    for page, told_of in (("status", status), ("report", account)):
        manual = (Path(__file__).parents[3] / f"docs/reference/{page}.md").read_text()
        objects = [told_of, told_of.get("outage", {}), told_of["decisions"][-1]]
        objects += told_of["traits"] + told_of["silences"]
        assert {key for each in objects for key in each} <= set(re.findall(r"`(\w+)`", manual))
