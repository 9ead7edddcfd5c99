"""Narrow questions to the collector."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import astuple
from functools import cached_property
from typing import TypeVar

from dagwarden.condor import tools
from dagwarden.errors import CondorError
from dagwarden.job.expressions import LIVE, Naming, list_of, literal
from dagwarden.model import Place

POOL_ATTRIBUTES = ("GLIDEIN_Site", "GLIDEIN_ResourceName")
FALLBACK_POOL_ATTRIBUTE = "Machine"
SLOTS_AT_ONCE = 64

T = TypeVar("T")


class Collector:
    """The access point's own collector, and those of the pools that it flocks to."""

    def __init__(self, environment: tools.Environment, seconds: float = 10.0) -> None:
        self._environment = environment
        self._seconds = seconds

    @cached_property
    def commands(self) -> list[list[str]]:
        flock = tools.setting(self._environment, "FLOCK_COLLECTOR_HOSTS") or ""
        others = [["condor_status", "-pool", host] for host in re.findall(r"[^,\s]+", flock)]
        return [["condor_status"], *others]

    def slots(self, constraint: str, attributes: Sequence[str], most: int) -> list[tools.Ad]:
        """Live slots only."""
        wanted = f"{LIVE} && ({constraint})"
        return self._gather(
            lambda command: tools.ads(
                self._environment, command, wanted, attributes, self._seconds
            ),
            most,
        )

    def whole_slots(self, constraint: str, most: int) -> list[str]:
        """The ads in full, as text, for matching: a START expression may read any of it."""
        arguments = ["-long", "-constraint", f"{LIVE} && DynamicSlot =!= true && ({constraint})"]

        def ask(command: list[str]) -> list[str]:
            listing = tools.run(self._environment, *command, *arguments, seconds=self._seconds)
            return [ad for ad in listing.split("\n\n") if ad.strip()]

        return self._gather(ask, most)

    def pick_pool_attribute(self) -> str:
        having = (a for a in POOL_ATTRIBUTES if self.slots(f"{a} isnt undefined", ["Name"], 1))
        return next(having, FALLBACK_POOL_ATTRIBUTE)

    def named(self, slots: Sequence[str], naming: Naming) -> list[tools.Ad]:
        constraint = f"member(Name, {list_of(map(literal, slots))})"
        return self.slots(constraint, ["Name", naming.pool, naming.host], len(slots))

    def places_named(self, name: str, naming: Naming) -> set[Place]:
        """Some live hosts of the pool with this name, or the hosts that have it."""
        either = " || ".join(f"string({each}) =?= {literal(name)}" for each in astuple(naming))
        slots = self.slots(either, astuple(naming), SLOTS_AT_ONCE)
        names = ((tools.text_of(s, naming.pool), tools.text_of(s, naming.host)) for s in slots)
        return {Place(pool or "", host) for pool, host in names if pool or host}

    def duty_cycle(self, schedd: str) -> float | None:
        """The share of its time that a schedd has lately spent working."""
        attribute = "RecentDaemonCoreDutyCycle"
        command, constraint = ["condor_status", "-schedd"], f"Name == {literal(schedd)}"
        found = tools.ads(self._environment, command, constraint, [attribute], self._seconds)
        return found[0].get(attribute) if found else None

    def _gather(self, ask: Callable[[list[str]], list[T]], most: int) -> list[T]:
        found: list[T] = []
        errors = []
        for command in self.commands:
            try:
                found += ask([*command, "-limit", str(most - len(found))])
            except CondorError as error:
                errors.append(error)
            if len(found) >= most:
                break
        if len(errors) == len(self.commands):
            raise errors[0]
        return found
