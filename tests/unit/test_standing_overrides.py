"""Which of the user's earlier overrides a run starts with."""

import shutil
from pathlib import Path

import pytest

from dagwarden.errors import ServiceError
from dagwarden.model import Action, Override, Place
from dagwarden.state.home import Home
from dagwarden.state.standing_overrides import MOST_ENTRIES, READMISSION_SECONDS, StandingOverrides

A, B = Path("/data/a.dag"), Path("/data/b\udcff.dag")
SAMPLE = Path(__file__).parents[1] / "data" / "overrides1.json"


@pytest.fixture
def home(tmp_path):
    (home := Home(tmp_path, "ap")).create()
    return home


def give(home, dag, action, pool, time=1.0, until=None):
    StandingOverrides(home).add(dag, Override(Action(action), Place(pool), time, until))


def seen(home, dag, now=10.0):
    return {str(each.place): each.action for each in StandingOverrides(home).of(dag, now)}


def test_a_dag_gets_its_own_and_those_for_all_until_they_end(home):
    give(home, A, "exclude", "x", until=20.0)
    give(home, B, "trust", "y")
    give(home, None, "exclude", "z")

    assert seen(home, A) == {"x": "exclude", "z": "exclude"}
    assert seen(home, A, now=20.0) == {"z": "exclude"}
    assert seen(home, B) == {"y": "trust", "z": "exclude"}


def test_one_dags_exception_lasts_until_the_next_word_for_all(home):
    give(home, None, "exclude", "x")
    give(home, A, "readmit", "x")
    much_later = 2 * READMISSION_SECONDS
    assert (seen(home, A, much_later), seen(home, B)) == ({"x": "readmit"}, {"x": "exclude"})

    give(home, None, "readmit", "x")
    assert seen(home, A) == seen(home, B) == {"x": "readmit"}
    assert seen(home, A, much_later) == {}


def test_one_too_many_is_refused_and_a_readmission_makes_room(home, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    for number in range(MOST_ENTRIES):
        give(home, None, "exclude", f"pool{number}")

    with pytest.raises(ServiceError, match="Readmit some"):
        give(home, A, "exclude", "x")
    give(home, None, "readmit", "pool0")
    give(home, A, "exclude", "x")
    assert seen(home, A)["x"] == "exclude"


def test_a_file_of_a_later_format_is_named_and_not_overwritten(home):
    (file := home.state / "overrides.json").write_text('{"format": 2}')

    with pytest.raises(ServiceError, match=r"overrides\.json: .*Upgrade"):
        give(home, A, "exclude", "x")
    assert file.read_text() == '{"format": 2}'


def test_format_1_opens(home):
    shutil.copy(SAMPLE, home.state / "overrides.json")

    assert seen(home, A) == {"x": "exclude", "wn1 in y": "trust"}
