import time


class ManualClock:
    """Starts at the real time, since daemons and logs keep that, and moves only when told to."""

    def __init__(self):
        self._start, self.elapsed = time.time(), 0.0

    def time(self):
        return self._start + self.elapsed

    def monotonic(self):
        return self.elapsed

    def advance(self, seconds):
        self.elapsed += seconds
