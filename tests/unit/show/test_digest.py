"""The words of a message."""

from dagwarden.notify import digest
from dagwarden.notify.digest import Item
from dagwarden.state.notices import Notice
from tests.support.sketch import HOSTILE, black_hole


def excluded(pool):
    return Notice(pool, "excluded", 0.0, f"{pool} is excluded.", pool)


def ended(exit_code):
    return Notice("end", "ended", 0.0, "It has ended.", exit_code=exit_code)


def message(sketch, *notices, report=""):
    """Each DAG of the sketch has its list of notices."""
    pairs = zip(sketch.dags, notices, strict=True)
    items = [Item(dag.registration, own, report) for dag, own in pairs]
    statuses = {dag.key: dag.status() for dag in sketch.dags}
    return digest.compose(items, lambda run: statuses[run.key], "ap1")


def test_an_end_is_told_in_the_words_of_status(sketch):
    black_hole(sketch).end(exit_code=1)

    subject, text = message(sketch, [excluded("Hole"), ended(1)], report="/data/r.txt")

    phase = "failed after 5 min with exit code 1"
    assert subject == f"dagwarden: DAG 12 (work.dag): {phase}, 1 place excluded"
    for words in ("after 5 min with exit code 1", "11 of 40 nodes done", "3 pools by Site"):
        assert words in text and words in sketch.text()
    assert text.endswith("- Hole is excluded.\nThe report is in /data/r.txt\n")


def test_of_many_runs_those_with_bad_news_are_named(sketch):
    codes = [0] * 14 + [2]
    for cluster, code in enumerate(codes, 1):
        sketch.add_dag(cluster).end(code)

    subject, text = message(sketch, *([ended(code)] for code in codes))

    assert subject == "dagwarden: 15 runs: 15 ended (1 failed)"
    assert text.startswith("DAG 15 on ap1")
    assert text.endswith("And 5 more, which `dagwarden status` lists.\n")


def test_text_from_outside_starts_no_line_and_no_header(sketch):
    sketch.add_dag(name="a\nBcc: you\udcff.dag")

    subject, text = message(sketch, [excluded(HOSTILE + "\n~!id")])

    assert subject.isprintable()
    assert [line[:2] for line in text.splitlines()] == ["DA", "- ", "Fo"]
    assert text.replace("\n", "").isprintable()
