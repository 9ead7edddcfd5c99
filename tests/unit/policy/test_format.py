"""The saved state: each format opens.

`released_state.json` has format 1, and the other samples have theirs in their names. Each was saved
by the code of its time, and is meant to stay readable. Never write one anew.
"""

import json
from pathlib import Path

import pytest

from dagwarden.model import Action, OwnResult, Place, State
from dagwarden.policy.policy import Policy
from dagwarden.policy.settings import PolicySettings
from tests.unit.policy.story import Story

RELEASED = (Path(__file__).parent / "released_state.json").read_text()
FORMAT_2, FORMAT_3 = ((Path(__file__).parent / f"format{n}.json").read_text() for n in (2, 3))
DATA = Path(__file__).parents[2] / "data"
SAMPLES = {
    "1, of a real run": (DATA / "format1/guard/evidence.json").read_text().splitlines()[1],
    "1": RELEASED,
    "2, of a real run": (DATA / "format2/guard/evidence.json").read_text().splitlines()[1],
    "2": FORMAT_2,
    "3, of a real run": json.loads((DATA / "record1/running/policy.json").read_text())["policy"],
    "3": FORMAT_3,
}
SETTINGS = PolicySettings()


def changed(part, key, value):
    state = json.loads(FORMAT_3)
    state[part][key] = value
    return json.dumps(state)


def opened(text):
    story = Story()
    story.policy, story.now = Policy.load(SETTINGS, text), json.loads(text)["now"]
    story.policy = Policy.load(SETTINGS, story.policy.save())
    story.decide()
    return story


@pytest.mark.parametrize("text", SAMPLES.values(), ids=SAMPLES)
def test_each_format_keeps_its_restrictions_and_trust_and_tells_only_what_was_untold(text):
    old, story = json.loads(text)["standings"], opened(text)

    kept = [[list(r.place[:2]), r.state, r.since, r.until, r.reason] for r in story.restrictions]
    assert all(row[:5] in kept for row in old["restricted"])
    assert [list(each[:2]) for each in story.latest.trusted] == [at for at, _ in old["trusted"]]
    decided = [row[0] for row in old["restricted"]]
    told = {each.reason for each in story.decisions if list(each.place[:2]) in decided}
    assert told <= {row[4] for row in old["decisions"]}


@pytest.mark.parametrize("text", [RELEASED, FORMAT_2, FORMAT_3], ids=["1", "2", "3"])
def test_each_format_keeps_its_back_off(text):
    story = opened(text)
    story.end_exclusion()
    story.fail("bad", node="probe")

    assert story.restriction().until == pytest.approx(story.now + 240, abs=0.01)


def test_the_users_exclusion_stays_the_users():
    assert opened(RELEASED).restriction(Place("c")).manual


def test_format_3_keeps_its_parked_jobs_and_refunds_none_twice():
    story = opened(FORMAT_3)

    assert [each.cluster for each in story.refunds] == [26]
    jobs = {job.cluster: job.refunds for job in story.latest.advice[0].jobs}
    assert jobs == {17: 1, 18: 1, 19: 1, 20: 1, 25: 0, 26: 1}
    assert OwnResult("fit", 3) in story.latest.own_results
    assert story.detours == {"n26": "bad"}


def test_the_evidence_that_the_release_gathered_brings_its_pauses_back():
    assert opened(RELEASED).paused == {"slow", "new", "a"}


@pytest.mark.parametrize("name", ["größe", "line\u2028break\n", "not utf-8 \udcff", "\U0001f600"])
def test_any_text_survives(story, name):
    story.keep_busy()
    story.fail(name, 4, host=name, kind="fit")
    story.is_deciding = False
    story.fail(name, node=name, kind=name)
    story.override(Action.TRUST, Place("good0", name))
    text = story.policy.save()
    loaded = Policy.load(SETTINGS, text.encode("ascii"))

    assert json.loads(loaded.save()) == json.loads(text)
    assert loaded.decide(story.now, story.machines).detours == {name: name}


def test_a_large_threshold_keeps_its_long_window():
    story = Story(rule="threshold", threshold_failures=50)
    story.fail("bad", 49)
    story.policy = Policy.load(story.settings, story.policy.save())
    story.fail("bad")

    assert story.state("bad") is State.EXCLUDED


DAMAGED = {
    "empty": "",
    "not UTF-8": b"\xff\xfe\xfd",
    "cut short": RELEASED[:900],
    "a list": "[]",
    "no format": "{}",
    "no parts": '{"format": 1}',
    "too deep": "[" * 100_000,
    "a time that is text": changed("cases", "parked", [[["n1", 0], "soon"]]),
    "a table that is a number": changed("evidence", "pools", 7),
    "an empty row": changed("cases", "open", [[]]),
    "a short row": changed("standings", "restricted", [[["bad", None], "excluded"]]),
    "a parked job with no failure": changed("cases", "open", []),
    "an unknown outcome": FORMAT_3.replace('"failure"', '"perhaps"'),
}


@pytest.mark.parametrize("text", DAMAGED.values(), ids=DAMAGED)
def test_a_damaged_state_is_refused(text):
    with pytest.raises(ValueError, match="cannot be read"):
        Policy.load(SETTINGS, text)
    with pytest.raises(ValueError, match="cannot be read"):
        Policy.inherit(SETTINGS, text, 0.0)
