"""Waiting for a condition. A wait that fails says what it waited for, and what it last saw."""

import inspect
import reprlib
import sys
import time
from pathlib import Path

TESTS = str(Path(__file__).parents[1])
MOST_SIGHTINGS = 8
shortened = reprlib.Repr()
shortened.maxstring = shortened.maxother = 1500
shortened.maxdict = shortened.maxlist = 40


def wait_until(condition, seconds=150, every=0.1):
    """Return the condition's first true value. The limit only keeps a broken run from hanging."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if value := condition():
            return value
        time.sleep(every)
    value, sightings = _watched(condition)
    assert value, "\n".join([f"waited {seconds} s for: {_source(condition)}", *sightings])
    return value


def _watched(condition):
    """Ask once more, and note what the tests' own functions and the condition's callees return."""
    sightings = []

    def note(frame, event, value):
        is_ours = any(each.f_code.co_filename.startswith(TESTS) for each in (frame, frame.f_back))
        if event == "return" and is_ours:
            sightings.append(f"  {frame.f_code.co_name} gave {shortened.repr(value)}")

    sys.setprofile(note)
    try:
        value = condition()
    finally:
        sys.setprofile(None)
    return value, sightings[-MOST_SIGHTINGS:]


def _source(condition):
    if inspect.isfunction(condition):
        return inspect.getsource(condition).strip()
    return repr(condition)
