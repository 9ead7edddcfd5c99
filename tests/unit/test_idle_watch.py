"""How often the schedd is asked about idle jobs."""

from concurrent.futures import Future

import pytest

from dagwarden.pipeline.ingest.idle_watch import Desk, Question
from tests.support.clock import ManualClock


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
    desk = Desk(clock)
    desk.thread = asked
    watch = Question(None, None, clock.time() - age, desk)

    for _ in range(125):
        watch.poll(is_wanted=has_idle_jobs, is_urgent=is_urgent)
        clock.advance(1)

    assert len(asked) == expected
