"""One schedd and its collector, with what we know of how they are doing."""

from __future__ import annotations

import logging

from dagwarden.clock import Clock, Cooldown, Every
from dagwarden.condor import tools
from dagwarden.condor.bindings import Bindings
from dagwarden.condor.collector import Collector
from dagwarden.condor.schedd import Schedd
from dagwarden.errors import CondorError
from dagwarden.pipeline.push.load import Load
from dagwarden.state.service_plan import ServicePlan

COLLECTOR_SECONDS = 5.0
DUTY_CYCLE_SECONDS = 15.0
log = logging.getLogger(__name__)


class ScheddSession:
    def __init__(self, environment: tools.Environment, plan: ServicePlan, clock: Clock) -> None:
        self.schedd = Schedd(environment, plan.settings.schedd_seconds, plan.home.schedd_turn)
        self.bindings = Bindings(environment)
        self.collector = Collector(environment, COLLECTOR_SECONDS)
        self.load = Load(clock)
        self.clock = clock
        self.name = ""  # the schedd's, once a job has told it
        self.urgent_cooldown = Cooldown(clock, 1.0, 8.0)
        self.parked_cooldown = Cooldown(clock, 1.0, 8.0)
        self.routine_cooldown = Cooldown(clock, 2.0, 30.0)
        self.discovery_due, self.routine_due = Every(clock, 5.0), Every(clock, 0.9)
        self.adoption_due, self.rest_due = Every(clock, 2.0), Every(clock, 60.0)
        self._duty_cycle_due = Every(clock, DUTY_CYCLE_SECONDS)

    def take_name(self, job: tools.Ad) -> None:
        self.name = job.get("GlobalJobId", "").rsplit("#", 2)[0]

    def learn_duty_cycle(self) -> None:
        """From the collector, so that asking adds nothing to it."""
        if self.name and self._duty_cycle_due():
            try:
                self.load.duty_cycle = self.collector.duty_cycle(self.name) or 0.0
                self._duty_cycle_due.seconds = DUTY_CYCLE_SECONDS
            except CondorError as error:
                self._duty_cycle_due.seconds = 10 * DUTY_CYCLE_SECONDS  # exclusions wait meanwhile
                log.warning("Cannot learn how busy the schedd is: %s", error)
