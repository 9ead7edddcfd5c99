import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagwarden.status.units import percent, plain, span


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_becomes_one_printable_line(text):
    assert plain(text).isprintable()


def test_ordinary_names_are_left_alone():
    name = 'Zürich 東京 "T2" \\ [x] <y>'
    assert plain(name) == name


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [
        (-3, "0 s"),
        (0.44, "0.4 s"),
        (9.97, "10 s"),
        (119, "119 s"),
        (600, "10 min"),
        (3599, "1 h"),
        (36_000, "10 h"),
        (4200, "1 h 10 min"),
        (3 * 86_400, "3 d"),
        (3 * 86_400 + 36_000, "3 d 10 h"),
    ],
)
def test_spans(seconds, shown):
    assert span(seconds) == shown


def test_rounding_never_hides_a_failure_or_a_success():
    assert [percent(s) for s in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]
