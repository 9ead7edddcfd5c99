"""One schedd and its collector, with what we know of how they are doing."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from dagwarden.clock import Clock, Every
from dagwarden.condor import tools
from dagwarden.condor.bindings import Bindings
from dagwarden.condor.collector import Collector
from dagwarden.condor.rate_limit import RateLimit, Urgency
from dagwarden.condor.schedd import Schedd
from dagwarden.errors import CondorError

COLLECTOR_SECONDS = 5.0
DUTY_CYCLE_SECONDS = 15.0
log = logging.getLogger(__name__)


class Session:
    def __init__(self, schedd: Schedd, clock: Clock) -> None:
        self.schedd, self.clock = schedd, clock
        self.bindings = Bindings(schedd.environment)
        self.collector = Collector(schedd.environment, COLLECTOR_SECONDS)
        self.limit = RateLimit(clock)
        self._name = ""  # the schedd's, once a job has told it
        self._duty_cycle_due = Every(clock, DUTY_CYCLE_SECONDS)

    @contextmanager
    def calling(self, urgency: Urgency) -> Iterator[None]:
        """Book these calls. The caller has asked the limit."""
        calls, seconds = self.schedd.calls, self.schedd.seconds
        try:
            yield
        except CondorError:
            self.limit.note(urgency, has_failed=True)
            raise
        else:
            if self.schedd.calls > calls:
                self.limit.note(urgency, has_failed=False)
        finally:
            self.limit.book(urgency, self.schedd.calls - calls, self.schedd.seconds - seconds)

    def take_name(self, job: tools.Ad) -> None:
        self._name = job.get("GlobalJobId", "").rsplit("#", 2)[0]

    def learn_duty_cycle(self) -> None:
        """From the collector, so that asking adds nothing to it."""
        if self._name and self._duty_cycle_due():
            try:
                self.limit.duty_cycle = self.collector.duty_cycle(self._name) or 0.0
                self._duty_cycle_due.seconds = DUTY_CYCLE_SECONDS
            except CondorError as error:
                self._duty_cycle_due.seconds = 10 * DUTY_CYCLE_SECONDS  # exclusions wait meanwhile
                log.warning("Cannot learn how busy the schedd is: %s", error)
