from dagwarden.pipeline.push.load import SLOWEST, Load
from tests.support.clock import ManualClock


def slowdown(duty_cycle=0.0, call_seconds=0.0):
    load = Load(ManualClock())
    load.duty_cycle = duty_cycle
    for _ in range(20):
        load.note_routine(call_seconds)
    return load.slowdown


def test_routine_calls_slow_down_as_the_duty_cycle_or_the_latency_rises():
    assert 1 == slowdown(0.5, 0.05) < slowdown(0.7) < slowdown(0.9) < slowdown(1.0) == SLOWEST
    assert 1 < slowdown(call_seconds=0.5) < slowdown(call_seconds=2) < slowdown(call_seconds=9)


def test_a_busy_schedd_still_gets_exclusions_until_they_are_its_load():
    load = Load(ManualClock())
    load.duty_cycle = 1.0
    assert load.allows_urgent
    for _ in range(100):
        load.note_urgent(2.0)
    assert not load.allows_urgent
