"""The saved state: each format opens.

The first release saved `released_state.json`, with something under every key. Never write it anew.
"""

import json
from pathlib import Path

import pytest

from dagwarden.model import Action, Place, RetryDecision, State
from dagwarden.policy.policy import Policy
from dagwarden.policy.settings import PolicySettings
from tests.unit.policy.story import Story

RELEASED = (Path(__file__).parent / "released_state.json").read_text()
OLDEST = Path(__file__).parents[2] / "data/format1/guard/evidence.json"
SETTINGS = PolicySettings()


def changed(part, key, value):
    state = json.loads(RELEASED)
    state[part][key] = value
    return json.dumps(state)


def test_what_the_release_saved_opens_whole():
    released = json.loads(RELEASED)
    parts = [part for part in released.values() if isinstance(part, dict)]
    assert all(value for part in parts for value in part.values())

    assert_holds(json.loads(Policy.load(SETTINGS, RELEASED).save()), released)


def test_a_state_from_before_the_optional_keys_opens_whole():
    _, text = OLDEST.read_bytes().splitlines()

    assert_holds(json.loads(Policy.load(SETTINGS, text).save()), json.loads(text))


def assert_holds(new, old):
    """Only times of reviews are dropped, and fields that the old rule alone read."""
    del old["format"], old["agenda"], old["evidence"]["latest_event"]
    tries = old["docket"]
    tries["waiting"] += tries.pop("in_doubt", [])
    del tries["next_look"]
    tries.pop("next_doubt_look", None)
    old["standings"]["pasts"] = [[place, row[:7]] for place, row in old["standings"]["pasts"]]

    def less_new_fields(new, old):
        if isinstance(old, dict):
            return {key: less_new_fields(new[key], old[key]) for key in old}
        return list(map(less_new_fields, new, old)) if isinstance(old, list) else new

    assert less_new_fields(new, old) == old


def test_the_tries_that_waited_under_the_release_wait_on_and_are_refunded():
    story = Story()
    story.policy, story.now = Policy.load(SETTINGS, RELEASED), json.loads(RELEASED)["now"]
    story.wait(30)
    assert not story.retries.keys() & {9, 10, 11}
    assert story.state("bad") is State.EXCLUDED

    story.do_well(rounds=3)
    assert {story.retries[cluster].decision for cluster in (9, 10, 11)} == {RetryDecision.REFUND}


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
    "a time that is text": changed("docket", "waiting", [[19, "soon"]]),
    "a table that is a number": changed("evidence", "pools", 7),
    "an empty row": changed("docket", "setbacks", [[]]),
    "a short row": changed("standings", "restricted", [[["bad", None], "excluded"]]),
    "an unknown decision": changed("docket", "rulings", [[1, "perhaps", "bad"]]),
}


@pytest.mark.parametrize("text", DAMAGED.values(), ids=DAMAGED)
def test_a_damaged_state_is_refused(text):
    with pytest.raises(ValueError, match="cannot be read"):
        Policy.load(SETTINGS, text)
    with pytest.raises(ValueError, match="cannot be read"):
        Policy.inherit(SETTINGS, text, 0.0)
