"""What a user's DAGs tell each other of bad places."""

from dataclasses import replace

import pytest

from dagwarden.model import Cause, Decision, Place, Restriction, State, Trait
from dagwarden.pipeline.decide import sharing
from dagwarden.pipeline.decide.sharing import SharedExclusions
from tests.unit.test_stages import NOW, registration

HOLE = Restriction(Place("A"), State.EXCLUDED, NOW, NOW + 60, "")
FIRST = registration()


def other(**settings):
    return replace(FIRST, key="cd" * 16, settings=replace(FIRST.settings, **settings))


def decide(shared, dag, restriction, cause=Cause.UNKNOWN):
    decision = Decision(
        restriction.since, restriction.place, restriction.state, restriction.until, "", cause=cause
    )
    shared.note(dag, [decision], [restriction], restriction.since)


def places(file, dag=None, now=NOW):
    """As a service that has just started knows them."""
    return [entry.place for entry in SharedExclusions(file).told_to(dag or other(), now)]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "exclusions.json"


def test_an_exclusion_is_told_to_other_dags_until_an_hour_after_its_end(file):
    decide(SharedExclusions(file), FIRST, HOLE)

    assert places(file, now=NOW + 60 + 3599) == [Place("A")]
    assert places(file, now=NOW + 60 + 3601) == []
    assert places(file, FIRST) == []


@pytest.mark.parametrize(
    "change", [{"manual": True}, {"kinds": ("fit",)}, {"state": State.PROBATION, "until": None}]
)
def test_only_automatic_exclusions_for_all_kinds_are_shared(file, change):
    decide(SharedExclusions(file), FIRST, replace(HOLE, **change))
    assert places(file) == []


def test_a_trait_is_not_shared(file):
    decide(SharedExclusions(file), FIRST, replace(HOLE, place=Place("", None, Trait("Arch", "v2"))))

    assert places(file) == []


@pytest.mark.parametrize(
    "settings", [{"observe": True}, {"rule": "threshold"}, {"share_exclusions": False}]
)
def test_some_dags_neither_add_nor_drop_an_entry(file, settings):
    shared, dag = SharedExclusions(file), registration(settings)
    decide(shared, FIRST, HOLE)

    decide(shared, dag, replace(HOLE, place=Place("B")))
    decide(shared, dag, replace(HOLE, state=State.HEALTHY))

    assert places(file) == [Place("A")]


def test_a_name_means_nothing_under_another_attribute(file):
    shared = SharedExclusions(file)
    decide(shared, FIRST, HOLE)
    decide(shared, FIRST, replace(HOLE, place=Place("B", "h")))

    assert places(file, other(pool_attribute="Rack")) == []
    assert places(file, other(pool_attribute="glidein_site", host_attribute="Name")) == [Place("A")]


def test_any_dags_readmission_drops_an_entry_unless_it_is_older(file):
    shared = SharedExclusions(file)
    decide(shared, FIRST, HOLE)

    decide(shared, other(), replace(HOLE, state=State.HEALTHY, since=NOW - 5))
    assert places(file) == [Place("A")]
    decide(shared, other(), replace(HOLE, state=State.HEALTHY, since=NOW + 5))
    assert places(file) == []


@pytest.mark.parametrize(
    ("cause", "left"), [(Cause.UNFOUNDED, [Place("A")]), (Cause.GOOD_PROBE, [])]
)
def test_a_probation_that_ends_with_no_good_probe_drops_nothing(file, cause, left):
    """A DAG whose jobs fail everywhere has learnt nothing of the place."""
    decide(shared := SharedExclusions(file), FIRST, HOLE)

    decide(shared, other(), replace(HOLE, state=State.HEALTHY), cause)

    assert places(file) == left


def test_an_exclusion_that_its_own_dag_takes_back_is_told_no_more(file):
    decide(shared := SharedExclusions(file), FIRST, HOLE)

    decide(shared, FIRST, replace(HOLE, state=State.HEALTHY), Cause.UNFOUNDED)

    assert places(file) == []


def test_the_file_is_bounded_and_keeps_pools_before_hosts(file, monkeypatch):
    monkeypatch.setattr(sharing, "MOST_ENTRIES", 3)
    shared = SharedExclusions(file)
    decide(shared, FIRST, HOLE)
    for n in range(1, 6):
        decide(shared, FIRST, replace(HOLE, place=Place("B", f"h{n}"), since=NOW + n))

    assert places(file) == [Place("A"), Place("B", "h5"), Place("B", "h4")]


@pytest.mark.parametrize("text", ["", "{", '{"format": 2, "entries": []}', "[1]"])
def test_a_file_that_cannot_be_read_tells_nothing(file, text):
    file.write_text(text)
    assert places(file) == []
