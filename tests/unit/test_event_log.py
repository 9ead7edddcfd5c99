"""From a log's bytes to attempts. e2e/test_attempts.py does the same with real logs."""

import json
import time

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from dagwarden.condor.log import events, tail
from dagwarden.condor.log.attempts import Tracker
from dagwarden.condor.log.locator import Locator
from dagwarden.config import Settings
from dagwarden.job.expressions import Naming
from dagwarden.model import Amendment, Attempt, Removal
from dagwarden.pipeline.replay import Replay
from tests.support.traffic import Traffic, event, exited, posted, started, submitted

KEY = "ab" * 16
EVICTED = event(4, 7, "Job was evicted.\n\t(0) CPU times\n\t0  -  Run Bytes Sent By Job")
SHADOW = event(7, 7, "Shadow exception!\n\tError from slot1_4@h: the starter died")
LOST = event(24, 7, "Job reconnection failed\n\tJob disconnected too long")
ABORTED = event(9, 7, "Job was aborted.\n\tThe job attribute PeriodicRemove expression was TRUE")
START = started(7, "A", "h")


def held(code, reason):
    return event(12, 7, f"Job was held.\n\t{reason}\n\tCode {code} Subcode 2")


def parsed(text):
    return [found for block in text.split("\n...\n") if (found := events.parse(block))]


def tracker(stored=None, **options):
    return Tracker(
        Settings(), Locator({}, Naming("GLIDEIN_Site", "Machine"), time), stored, **options
    )


def news_of(text, **options):
    reader = tracker(**options)
    for each in parsed(text):
        reader.feed(each)
    reader.settle(time.time() + 10)
    return reader.take_news()


def ends(text):
    attempts = [each for each in news_of(text) if isinstance(each, Attempt) and each.ended]
    return [(each.run, each.pool, each.ending, each.outcome) for each in attempts]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (START + EVICTED, [(1, "A", "evict", "neutral")]),
        (
            START + event(4, 7, "Job was evicted. Code 1011 Subcode 0") + LOST + EVICTED,
            [(1, "A", "evict", "neutral"), (2, None, "disconnect", "failure")],
        ),
        (START + SHADOW, [(1, "A", "shadow", "failure")]),
        (START + LOST + EVICTED, [(1, "A", "disconnect", ends(START + LOST)[0][3])]),
        (
            START + EVICTED + started(8, "B", "g") + held(12, "failure at execution point slot1@h"),
            [(1, "A", "hold", "failure")],
        ),
        (
            START + EVICTED + SHADOW.replace("007 (", "006 (") + held(1, "via condor_hold"),
            [(1, "A", "hold", "neutral")],
        ),
        (held(1, "via condor_hold"), []),
        (
            START + EVICTED + START + exited(7, 1),
            [(1, "A", "evict", "neutral"), (2, "A", "exit", "failure")],
        ),
        (
            START + started(7, "B", "g") + exited(7, 0),
            [(1, "A", "evict", "neutral"), (2, "B", "exit", "success")],
        ),
        (
            started(8, "A", "h") + SHADOW + SHADOW,
            [(1, "A", "shadow", "failure"), (2, "A", "shadow", "failure")],
        ),
        (exited(7, 1), [(1, None, "exit", "failure")]),
    ],
    ids=lambda _: "",  # the texts hold the time
)
def test_each_run_of_a_job_is_one_attempt(text, expected):
    assert ends(text) == expected


def test_a_removal_says_whether_policy_did_it():
    assert [each.by_policy for each in news_of(ABORTED) if isinstance(each, Removal)] == [True]


def test_a_failed_post_blames_no_proc_that_succeeded_beside_a_removed_one():
    other_proc = ABORTED.replace("(007.000.", "(007.001.")
    for text in (START + exited(7, 0) + other_proc, other_proc + START + exited(7, 0)):
        assert not any(isinstance(each, Amendment) for each in news_of(text + posted(7, 1)))
    assert isinstance(news_of(START + exited(7, 0) + posted(7, 1))[-1], Amendment)


def test_an_earlier_runs_jobs_are_passed_over():
    ours = submitted(3, "wrapped", f"dagwarden {KEY} 0 k") + exited(3, 0)
    earlier = submitted(7, "old", f"dagwarden {'cd' * 16} 0 k") + START + exited(7, 1)

    assert [each.node for each in news_of(earlier + ours, key=KEY, after_cluster=50)] == ["wrapped"]


@seed(1)
@settings(database=None, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [
                START,
                EVICTED,
                SHADOW,
                LOST,
                ABORTED,
                held(12, "x"),
                exited(7, 0),
                exited(7, 1),
                posted(7, 1),
            ]
        )
    )
)
def test_a_restart_after_any_event_changes_nothing(texts):
    stored, news = {}, []
    for each in parsed("".join(texts)):
        reader = tracker(stored)
        reader.feed(each)
        news += [getattr(item, "after", item) for item in reader.take_news()]
        stored = {name: state for name, state in (stored | reader.take_changes()).items() if state}
    steady = tracker()
    for each in parsed("".join(texts)):
        steady.feed(each)

    def without_place(items):  # a new reader has to look a slot up again
        return [item._replace(pool=None) if isinstance(item, Attempt) else item for item in items]

    assert without_place(news) == without_place(getattr(i, "after", i) for i in steady.take_news())


@seed(2)
@settings(database=None, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 700), min_size=1, max_size=40))
def test_a_log_that_grows_in_any_pieces_gives_each_event_once(tmp_path_factory, sizes):
    log = tmp_path_factory.mktemp("log") / "nodes.log"
    text, cursor, seen, written = Traffic(KEY, log).text(8), tail.Cursor(), [], 0
    for size in [*sizes, len(text)]:
        written += size
        log.write_text(text[:written])
        reading = tail.read(log, tail.Cursor.from_json(cursor.to_json()), time.time())
        cursor = reading.cursor
        seen += [(each.kind, each.cluster) for each in reading.events]

    assert seen == [(each.kind, each.cluster) for each in parsed(text)]


@seed(3)
@settings(database=None, deadline=None)
@given(st.text(), st.integers(0, 200))
def test_no_text_breaks_the_parser(noise, at):
    for text in (START, held(3, "x"), exited(7, 0), EVICTED):
        found = events.parse(text[:at] + noise + text[at:])
        assert found is None or isinstance(found.cluster, int)


def test_debris_longer_than_a_chunk_is_passed_over(tmp_path):
    (log := tmp_path / "nodes.log").write_bytes(b"\0" * 3 * tail.CHUNK + exited(7, 0).encode())
    reading = tail.read(log, tail.Cursor(), time.time())
    while reading.more:
        reading = tail.read(log, reading.cursor, time.time())

    assert [each.cluster for each in reading.events] == [7]


def test_a_log_written_in_another_time_zone_is_read_in_ours(tmp_path):
    now = time.time()
    (log := tmp_path / "nodes.log").write_text(exited(7, 0, when=now - 5.5 * 3600))

    (found,) = tail.read(log, tail.Cursor(), now).events

    assert abs(found.time - now) < 1


def test_replay_falls_back_on_hosts_where_an_old_log_names_no_pool(tmp_path):
    began, lines = time.time() - 9000, []
    for cluster in range(1, 41):
        host, took = (f"10.0.0.{cluster}", 600) if cluster < 9 else ("10.0.0.99", 0)
        when = began + cluster
        lines += [(when, event(1, cluster, f"Job executing on host: <{host}:9618>", when))]
        lines += [(when + took + 0.1, exited(cluster, int(not took), when + took))]
    (log := tmp_path / "old.log").write_text("".join(text for _, text in sorted(lines)))

    replay = Replay(log, Settings())

    assert replay.machines.attribute is None
    assert (replay.decisions[0].place.pool, replay.decisions[0].state) == ("10.0.0.99", "excluded")
    assert replay.avoidable > 15
    assert json.dumps(replay.counts["10.0.0.99"]) == '{"failure": 32}'


def parked(cluster, code):
    how = f"(1) Job terminated and was requeued\n\t(1) Normal termination (return value {code})"
    return event(4, cluster, f"Job was evicted.\n\t{how}")


def test_a_job_that_ends_with_no_further_run_is_one_attempt_that_its_post_can_forgive():
    """As in the logs that an earlier release has left."""
    ended = START + parked(7, 3) + exited(7, 3)
    assert ends(ended) == [(1, "A", "requeue", "failure")]

    (amendment,) = (each for each in news_of(ended + posted(7, 0)) if isinstance(each, Amendment))
    assert (amendment.before.outcome, amendment.after.outcome) == ("failure", "success")


def test_a_parked_exit_code_that_post_scripts_forgive_counts_against_no_pool():
    def job(cluster, code, post):
        start = submitted(cluster, f"n{cluster}", "") + started(cluster, "A", "h")
        return start + parked(cluster, code) + exited(cluster, code) + posted(cluster, post)

    outcomes = [each[3] for each in ends(job(1, 3, 0) + job(2, 4, 1) + job(3, 3, 1) + job(4, 3, 1))]

    assert outcomes == ["failure", "failure", "neutral", "failure"]


def test_a_last_event_that_is_skipped_does_not_shift_the_earlier_ones(tmp_path):
    now = time.time()
    began = now - 3 * 3600
    text = exited(7, 0, when=began) + event(6, 8, "Image size of job updated: 1", now)
    (log := tmp_path / "nodes.log").write_text(text)

    (found,) = tail.read(log, tail.Cursor(), now).events

    assert abs(found.time - began) < 1
