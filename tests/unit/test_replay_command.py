"""What `replay` tells of a log, and what it asks of the policy."""

import json
import time

import pytest
from click.testing import CliRunner

from dagwarden.cli import main
from dagwarden.config import Settings
from dagwarden.model import Decisions, Place, Restriction, State
from dagwarden.pipeline.replay import Replay
from tests.support.traffic import evicted, exited, started, submitted

BEGAN = time.mktime((2025, 3, 1, 12, 0, 0, 0, 0, -1))
HOUR = 3600


@pytest.fixture
def log(tmp_path):
    return tmp_path / "old.log"


def replayed(log, *options):
    env = {"DAGWARDEN_HOME": str(log.parent / "home")}
    return CliRunner().invoke(main, ["replay", str(log), *options], env=env).stdout


class Restless:
    """A policy that wants a review each second, as one does that waits on running jobs."""

    def __init__(self):
        self.next_review, self.asked, self.pauses = 0.0, [], ()

    def observe(self, attempt):
        self.next_review = 0.0

    def wants_review(self, now):
        return now >= self.next_review

    def decide(self, now, machines, *, has_idle_jobs=False):
        self.next_review = now + 1
        self.asked.append((now - BEGAN, has_idle_jobs))
        return Decisions(pauses=self.pauses)


@pytest.fixture
def policy(monkeypatch):
    restless = Restless()
    monkeypatch.setattr("dagwarden.pipeline.replay.Policy", lambda settings: restless)
    return restless


def test_evictions_are_counted_for_each_pool(log):
    events = [started(1, "Good", "g", BEGAN)]
    for run in range(3):
        events += [started(2, "Fickle", "f", BEGAN + 10 * run), evicted(2, BEGAN + 10 * run + 4)]
    log.write_text("".join([*events, exited(1, 0, BEGAN + 60)]))

    text, data = replayed(log), json.loads(replayed(log, "--json"))

    assert "4 attempts, 0 failed, 3 evicted." in text
    assert "Fickle: 3 of 3 attempts evicted" in text
    assert {pool["name"]: pool["evictions"] for pool in data["pools"]} == {"Fickle": 3, "Good": 0}


def test_the_summary_comes_first_with_the_slot_hours(log):
    events = [started(number, f"Good{number}", "g", BEGAN) for number in range(1, 9)]
    events.append(started(10, "Hole", "h", BEGAN))
    for number in range(10, 16):  # each fails after a quarter of an hour
        ended = BEGAN + (number - 9) * HOUR / 4
        events += [exited(number, 1, ended), started(number + 1, "Hole", "h", ended + 2)]
    events += [exited(number, 0, BEGAN + 2 * HOUR) for number in range(1, 9)]
    log.write_text("".join(events))

    summary, pool, *_ = replayed(log).splitlines()
    hours = json.loads(replayed(log, "--json"))["slot_hours"]

    assert "Slot hours: 16.0 useful, 1.5 lost" in summary
    assert pool.startswith("Hole: 0 of 6 attempts evicted, 6 failed")
    assert 0 < hours["avoidable"] < hours["lost"] == pytest.approx(1.5, abs=0.01)


def test_the_policy_hears_whether_a_job_has_yet_to_start(log, policy):
    events = [submitted(1, "a", "", BEGAN), started(1, "A", "h", BEGAN + 10)]
    log.write_text("".join([*events, evicted(1, BEGAN + 20), exited(1, 0, BEGAN + 30)]))

    Replay(log, Settings())

    assert {is_idle for at, is_idle in policy.asked if at < 10} == {True}
    assert {is_idle for at, is_idle in policy.asked if at > 10} == {False}


def test_a_pause_is_told_of_once_and_is_no_decision(log, policy):
    policy.pauses = (Restriction(Place("A"), State.PAUSED, BEGAN, None, "It waits."),)
    log.write_text(started(1, "A", "h", BEGAN + 1) + exited(1, 1, BEGAN + 30))

    text, data = replayed(log), json.loads(replayed(log, "--json"))

    assert text.count("A: paused. It waits.") == 1
    assert "1 of those began during a pause" in text
    assert (data["decisions"], data["avoidable_failures"], data["paused_attempts"]) == ([], 0, 1)
    assert data["pauses"] == [
        {"pool": "A", "host": None, "part": None, "time": BEGAN, "reason": "It waits."}
    ]


def test_long_quiet_spells_cost_few_reviews(log, policy):
    log.write_text("".join(started(n + 1, "A", "h", BEGAN + n * 20 * HOUR) for n in range(11)))

    Replay(log, Settings())

    assert len(policy.asked) < 10 * 250


def test_the_review_that_the_last_event_asks_for_is_made(log, policy):
    log.write_text(started(1, "A", "h", BEGAN) + exited(1, 0, BEGAN + 30))

    Replay(log, Settings())

    assert 31 <= policy.asked[-1][0] < 40
