import time


def wait_until(condition, seconds=150, every=0.1):
    """Return the condition's first true value. The limit only keeps a broken run from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"never became true: {condition}"
        time.sleep(every)
    return value
