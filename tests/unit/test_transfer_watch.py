"""How often the schedd is asked about transfers."""

from concurrent.futures import Future
from dataclasses import replace

import pytest

from dagwarden.pipeline.ingest.transfer_watch import TransferWatch
from tests.support.clock import ManualClock
from tests.unit.test_stages import registration


class Questions(list):
    def submit(self, ask):
        self.append(ask)
        answer = Future()
        answer.set_result([])
        return answer


@pytest.mark.parametrize(
    ("age", "has_idle_jobs", "is_urgent", "expected"),
    [(0, True, False, 11), (0, False, False, 0), (9000, True, False, 1), (9000, True, True, 11)],
)
def test_questions_thin_out_with_age_unless_a_job_is_to_fetch_again(
    age, has_idle_jobs, is_urgent, expected
):
    clock, asked = ManualClock(), Questions()
    run = replace(registration(), created=clock.time() - age)
    watch = TransferWatch(run, None, asked, clock)

    for _ in range(125):
        watch.poll(has_idle_jobs=has_idle_jobs, is_urgent=is_urgent)
        clock.advance(1)

    assert len(asked) == expected
