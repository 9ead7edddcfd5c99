"""The saved state: each format opens.

`released_state.json` has format 1, and the other samples have theirs in their names. Each was saved
by the code of its time, and is meant to stay readable. Never write one anew.
"""

import json
from pathlib import Path

import pytest

from dagwarden.model import Action, Place, State
from dagwarden.policy.policy import Policy
from dagwarden.policy.settings import PolicySettings
from tests.unit.policy.story import Story

RELEASED = (Path(__file__).parent / "released_state.json").read_text()
FORMAT_2, FORMAT_3 = ((Path(__file__).parent / f"format{n}.json").read_text() for n in (2, 3))
OLDEST = Path(__file__).parents[2] / "data/format1/guard/evidence.json"
SETTINGS = PolicySettings()


def changed(part, key, value):
    state = json.loads(FORMAT_3)
    state[part][key] = value
    return json.dumps(state)


def test_what_the_release_saved_opens_whole():
    released = json.loads(RELEASED)
    parts = [part for part in released.values() if isinstance(part, dict)]
    assert all(value for part in parts for value in part.values())

    assert_holds(json.loads(Policy.load(SETTINGS, RELEASED).save()), released)


def test_format_2_opens_whole():
    assert_holds(json.loads(Policy.load(SETTINGS, FORMAT_2).save()), json.loads(FORMAT_2))


def test_format_3_opens_whole():
    sample = json.loads(FORMAT_3)
    assert all(sample["cases"].values())

    assert less_new_fields(json.loads(Policy.load(SETTINGS, FORMAT_3).save()), sample) == sample


def test_a_state_from_before_the_optional_keys_opens_whole():
    _, text = OLDEST.read_bytes().splitlines()

    assert_holds(json.loads(Policy.load(SETTINGS, text).save()), json.loads(text))


def assert_holds(new, old):
    """Only times of reviews are dropped, and what the old rule and its charges alone read."""
    del old["docket"]
    if old.pop("format") == 1:
        del old["agenda"], old["evidence"]["latest_event"]
        old["standings"]["pasts"] = [[place, row[:7]] for place, row in old["standings"]["pasts"]]
    else:
        del old["looks"]

    assert less_new_fields(new, old) == old


def less_new_fields(new, old):
    if isinstance(old, dict):
        return {key: less_new_fields(new[key], old[key]) for key in old}
    return list(map(less_new_fields, new, old)) if isinstance(old, list) else new


def test_the_evidence_that_the_release_gathered_still_convicts():
    story = Story()
    story.policy, story.now = Policy.load(SETTINGS, RELEASED), json.loads(RELEASED)["now"]
    story.wait(30)

    assert story.state("bad") is State.EXCLUDED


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
