"""Whether a DAG has a job that has yet to start, by its log alone."""

import pytest

from dagwarden.pipeline.ingest.log_reader import IDLE_LINGER_SECONDS, LogReader
from tests.support import traffic
from tests.support.clock import ManualClock
from tests.unit.test_stages import KEY, registration

SUBMITTED = traffic.submitted(7, "fit", f"dagwarden {KEY} 0 shim:0 work")
ON_HOLD = traffic.submitted(7, "fit", f"dagwarden {KEY} 0 shim:0:held work")
STARTED = traffic.started(7, "A", "h")
HELD = traffic.event(12, 7, "Job was held.\n\tvia condor_hold\n\tCode 1 Subcode 0")
RELEASED = traffic.event(13, 7, "Job was released.\n\tvia condor_release")
REMOVED = traffic.event(9, 7, "Job was aborted.\n\tvia condor_rm")
LOGS = {
    "submitted": (SUBMITTED, True),
    "started": (SUBMITTED + STARTED, False),
    "held": (SUBMITTED + HELD, False),
    "released": (SUBMITTED + HELD + RELEASED, True),
    "submitted on hold": (ON_HOLD, False),
    "submitted on hold and released": (ON_HOLD + RELEASED, True),
    "released after a run": (SUBMITTED + STARTED + HELD + RELEASED, False),
    "removed": (SUBMITTED + REMOVED, False),
}


@pytest.mark.parametrize("name", LOGS)
def test_only_a_job_that_waits_for_its_first_run_is_idle_and_a_restart_knows_it(tmp_path, name):
    (text, expected), clock, log = LOGS[name], ManualClock(), tmp_path / "nodes.log"
    log.write_text(text)
    reader = LogReader(registration(log=log), {}, {}, None, clock)

    reader.read()
    progress = reader.take_progress()
    clock.advance(IDLE_LINGER_SECONDS + 1)

    jobs = {name: state for name, state in progress.jobs.items() if state}
    restarted = LogReader(registration(log=log), progress.cursors, jobs, None, clock)
    assert (reader.has_idle_jobs, restarted.has_idle_jobs) == (expected, expected)


def test_the_last_job_counts_as_idle_while_the_news_of_its_start_is_on_its_way(tmp_path):
    clock, log = ManualClock(), tmp_path / "nodes.log"
    log.write_text(SUBMITTED)
    reader = LogReader(registration(log=log), {}, {}, None, clock)
    reader.read()
    clock.advance(600)
    log.write_text(SUBMITTED + STARTED)

    reader.read()

    assert reader.has_idle_jobs
