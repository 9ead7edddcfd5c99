"""Keeping the end of stderr: what is read, whose text it is, and how much stays."""

import os
import threading
from math import inf
from pathlib import Path

import pytest
from msgspec.structs import replace

from dagwarden.clock import Every
from dagwarden.condor.stderr_files import Writer
from dagwarden.model import Attempt, Decision, Ending, Outcome, Place, State
from dagwarden.pipeline.ingest import stderr_reader
from dagwarden.pipeline.ingest.stderr_keeper import HOLD_BACK_SECONDS, StderrKeeper
from dagwarden.pipeline.ingest.stderr_reader import Tail, gap_in, read_tail
from dagwarden.state import stderr_samples
from dagwarden.state.stderr_samples import MOST_PLACES, SAMPLE_BYTES, Gap, StderrSample, of_place
from dagwarden.store.records import AttemptRecord
from tests.support.clock import ManualClock
from tests.support.waiting import wait_until


def failure(cluster=7, pool="A", host="h", ended=110.5):
    how = Outcome.FAILURE, Ending.REQUEUE, 127
    return Attempt(cluster, 0, 1, f"n{cluster}", "k", pool, host, 100.2, ended, *how)


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"\xef\xbb\xbfone\r\ntwo\r\n", "one\ntwo"),
        (b"\x1b[31mred\x1b[0m \x1b]0;title\x07", "red \ufffd]0;title\ufffd"),
        (b"\x00\xff\tcaf\xc3\xa9", "\ufffd\ufffd\tcafé"),
    ],
)
def test_stderr_becomes_plain_text(tmp_path, data, text):
    (path := tmp_path / "err").write_bytes(data)
    assert read_tail(str(path))[:2] == (text, False)


def test_only_the_last_whole_lines_of_a_huge_file_are_read(tmp_path):
    with (path := tmp_path / "err").open("wb") as file:
        file.seek(2**40)
        file.write(b"".join(b"line %d\n" % n for n in range(1000)))

    tail = read_tail(str(path))

    assert tail.is_cut and SAMPLE_BYTES - 20 < len(tail.text) <= SAMPLE_BYTES
    assert tail.text.startswith("line ") and tail.text.endswith("line 999")


def test_what_is_no_ordinary_file_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    paths = tmp_path / "fifo", tmp_path, "/dev/zero", "/dev/stderr", "/dev/null", tmp_path / "none"
    gaps = [Gap.UNREADABLE] * 4 + [Gap.NO_FILE, Gap.NOT_RETURNED]
    assert [read_tail(str(path)) for path in paths] == gaps


OWN = Writer((7, 0), 1, 100, 100, 110)
EVICTED_AGAIN = failure()._replace(run=2, ending=Ending.EVICT)


@pytest.mark.parametrize(
    ("attempt", "written", "writers", "gap"),
    [
        (failure(), 110.4, [OWN], None),
        (failure(), 110.9, [Writer((7, 0), 2, 100, 110, inf)], Gap.OVERWRITTEN),
        (failure(), 110.4, [Writer((7, 0), 2, 90, 100, 110)], None),  # after a start that failed
        (failure(), 120.0, [OWN], Gap.OVERWRITTEN),
        (failure(), 99.0, [OWN], Gap.NOT_RETURNED),
        (EVICTED_AGAIN, 100.1, [OWN._replace(runs=2)], Gap.NOT_RETURNED),
        (failure(), 110.4, [OWN, Writer((8, 0), 1, 50, 50, inf)], Gap.SHARED),
        (failure(), 110.9, [OWN, Writer((8, 0), 1, 110, 110, 110)], Gap.SHARED),
        (failure(), 110.4, [OWN, Writer((6, 0), 1, 80, 80, 90)], None),  # the node's last try
        (failure(), 110.4, [OWN, Writer((8, 0), 1, 115, 115, inf)], None),  # and its next
    ],
)
def test_text_is_kept_only_if_it_is_the_attempts_own(attempt, written, writers, gap):
    assert gap_in(Tail("text", False, written), attempt, writers) is gap


def test_the_file_is_bounded_and_private_and_a_blamed_place_stays(tmp_path):
    blamed = StderrSample(failure(1, "bad", ended=1), Place("bad", "h"), "x", is_evidence=True)
    rest = [
        StderrSample(failure(n, f"p{n % 500}", ended=n), Place(f"p{n % 500}"), "x" * SAMPLE_BYTES)
        for n in range(2, 5002)
    ]
    late_gap = StderrSample(failure(9000, "p1", ended=9000), Place("p1"), gap=Gap.SHARED)

    stderr_samples.save(tmp_path, [blamed, *rest, late_gap])

    kept, found = stderr_samples.load(tmp_path), (tmp_path / stderr_samples.FILE).stat()
    assert len({each.place for each in kept}) == MOST_PLACES
    assert of_place(kept, Place("bad")) == of_place(kept, Place("bad", "h")) == [blamed]
    assert of_place(kept, Place("bad", "another")) == []
    assert [each.attempt.cluster for each in of_place(kept, Place("p1"))] == [5001, 4501, 4001]
    assert found.st_size < 700_000 and found.st_mode & 0o777 == 0o600


def test_format_1_opens():
    samples = stderr_samples.load(Path(__file__).parents[1] / "data/story1")

    kept = of_place(samples, Place("pool0"))
    assert {each.attempt.code for each in kept} == {127}
    assert sorted(each.text.split()[-1] for each in kept) == ["direct", "sent", "streamed"]


class Rounds:
    """In the place of the schedd and the file system, which here can be made to hang."""

    def __init__(self, folder, monkeypatch):
        self.clock, self.asked, self.gap = ManualClock(), [], None
        self.keeper = StderrKeeper(folder, None, self.clock, Every(self.clock, 1.0))
        self.may_end = threading.Event()
        monkeypatch.setattr(stderr_reader, "filled", self.filled)

    def filled(self, wanted, _):
        self.asked.append([each.attempt.cluster for each in wanted])
        self.may_end.wait()
        return [replace(each, text="" if self.gap else "x", gap=self.gap) for each in wanted]

    def fail(self, clusters):
        self.keeper.note_failures(AttemptRecord(1, "", failure(n, ended=n)) for n in clusters)

    def finish(self):
        self.may_end.set()

        def is_idle():
            self.clock.advance(1)
            self.keeper.advance()
            return not self.keeper.is_busy

        wait_until(is_idle, every=0.005)


@pytest.fixture
def rounds(tmp_path, monkeypatch):
    yield (made := Rounds(tmp_path, monkeypatch))
    made.may_end.set()


def test_a_storm_costs_one_round_and_a_decision_one_more(rounds, tmp_path):
    for first in range(0, 5000, 500):
        rounds.fail(range(first, first + 500))
        rounds.finish()
    cited = tuple(failure(n, ended=n) for n in range(4999, 4994, -1))
    for _ in range(2):
        rounds.keeper.note_decisions([Decision(0, Place("A"), State.EXCLUDED, None, "", {}, cited)])
        rounds.finish()

    assert rounds.asked == [[0, 1, 2], [4999, 4998, 4997]]
    assert [each.attempt for each in stderr_samples.load(tmp_path)] == list(cited[:3])


def test_text_that_was_overwritten_is_made_up_for_a_few_times(rounds):
    rounds.gap = Gap.OVERWRITTEN
    for cluster in range(20):
        rounds.fail([cluster])
        rounds.finish()

    assert rounds.asked == [[n] for n in range(9)]


def test_a_miss_is_made_up_for_with_the_latest_failures_that_were_passed_over(rounds):
    rounds.gap = Gap.OVERWRITTEN
    rounds.fail(range(100))

    rounds.finish()

    assert rounds.asked == [[0, 1, 2], [99, 98, 97]]


def test_failures_that_a_restart_takes_in_again_use_up_no_sample(rounds, tmp_path):
    rounds.fail([1, 2])
    rounds.finish()

    rounds.keeper = StderrKeeper(tmp_path, None, rounds.clock, Every(rounds.clock, 1.0))
    rounds.fail([1, 2, 3, 4])
    rounds.finish()

    assert rounds.asked == [[1, 2], [3]]


def test_a_hung_file_system_holds_jobs_back_for_a_moment_and_the_monitor_not_at_all(rounds):
    rounds.fail([1])
    assert rounds.keeper.advance() == {"1.0.1": rounds.clock.time() + HOLD_BACK_SECONDS}
    wait_until(lambda: rounds.asked)

    rounds.clock.advance(3600)
    rounds.fail([2])

    assert rounds.keeper.advance()["1.0.1"] < rounds.clock.time()
    assert rounds.asked == [[1]]
