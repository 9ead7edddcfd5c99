import pytest

from dagwarden.condor.rate_limit import ROUTINE_CALLS_A_SECOND, SHARE, SLOWEST, RateLimit, Urgency
from tests.support.clock import ManualClock


def slowdown(duty_cycle):
    limit = RateLimit(ManualClock())
    limit.duty_cycle = duty_cycle
    return limit.slowdown


def allowed(limit):
    return [urgency for urgency in Urgency if limit.allows(urgency)]


def test_intervals_grow_with_the_duty_cycle():
    assert 1 == slowdown(0.5) < slowdown(0.7) < slowdown(0.9) < slowdown(1.0) == SLOWEST


@pytest.mark.parametrize("urgency", Urgency)
@pytest.mark.parametrize("seconds", [0.01, 0.2, 2.0])
def test_endless_work_takes_a_bounded_share_of_the_schedd(urgency, seconds):
    limit, calls = RateLimit(clock := ManualClock()), 0
    end = clock.monotonic() + 3000
    while clock.monotonic() < end:
        may_call = limit.allows(urgency)
        clock.advance(seconds if may_call else 0.5)
        if may_call:
            limit.book(urgency, 1, seconds)
            calls += 1

    most = ROUTINE_CALLS_A_SECOND if urgency is Urgency.ROUTINE else 1000
    assert calls == pytest.approx(3000 * min(most, SHARE / seconds), rel=0.05)


def test_routine_work_stops_first_and_exclusions_last():
    limit, seen = RateLimit(ManualClock()), []
    while may := allowed(limit):
        seen.append(len(may))
        assert may[-1] is Urgency.EXCLUSION
        limit.book(may[-1], 1, 0.1)

    assert list(dict.fromkeys(seen)) == [3, 2, 1]


def test_a_failure_holds_back_no_more_urgent_call():
    limit = RateLimit(clock := ManualClock())
    limit.note(Urgency.WAITING, has_failed=True)
    assert allowed(limit) == [Urgency.EXCLUSION]

    clock.advance(1)

    assert allowed(limit) == list(Urgency)


def test_a_call_that_hung_holds_up_no_other():
    limit = RateLimit(ManualClock())

    limit.book(Urgency.EXCLUSION, 1, 60.0)

    assert allowed(limit) == list(Urgency)
