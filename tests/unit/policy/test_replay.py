"""Replay reviews the policy at the times that it asks for."""

import pytest

from dagwarden.config import Settings
from dagwarden.model import State
from dagwarden.pipeline.replay import Replay


def started(cluster, when, host):
    return f"001 ({cluster}.000.000) {when} Job executing on host: <{host}:9618>\n...\n"


def failed(cluster, when):
    ending = "\t(1) Normal termination (return value 1)"
    return f"005 ({cluster}.000.000) {when} Job terminated.\n{ending}\n...\n"


@pytest.mark.timeout(30)
@pytest.mark.parametrize("last_event", ["2025-03-01 13:00:00", "2925-03-01 13:00:00"])
def test_decisions_fall_in_the_quiet_between_events_however_long(tmp_path, last_event):
    events = [started(number, "2025-03-01 12:00:00", f"10.0.0.{number}") for number in range(1, 9)]
    for cluster in range(10, 16):
        events += [started(cluster, "2025-03-01 12:00:01", "10.0.0.99")]
        events += [failed(cluster, "2025-03-01 12:00:01")]
    (log := tmp_path / "quiet.log").write_text("".join([*events, failed(1, last_event)]))

    replay = Replay(log, Settings())

    excluded, probation, *_ = replay.decisions
    assert (excluded.state, probation.state) == (State.EXCLUDED, State.PROBATION)
    assert excluded.time < replay.began + 10
    assert probation.time == excluded.until


def test_an_eviction_whose_write_was_cut_short_still_ends_its_run(tmp_path):
    stump = "004 (1.000.000) 2025-03-01 14:00:00 Job was evicted.\n\t0  -  Run Bytes Sent By"
    removals = [f"009 ({n}.000.000) 2025-03-31 14:00:00 Job was aborted.\n...\n" for n in (2, 1)]
    events = started(1, "2025-03-01 12:00:00", "10.0.0.1"), stump, *removals
    (log := tmp_path / "torn.log").write_text("".join(events))

    assert Replay(log, Settings()).slot_time["10.0.0.1"].lost == 2
