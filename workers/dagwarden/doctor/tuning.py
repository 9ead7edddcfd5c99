"""Warnings of HTCondor settings that are known to hurt. Only the pool's admin can change them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, suppress

from dagwarden.condor import tools
from dagwarden.condor.bindings import Bindings
from dagwarden.condor.collector import Collector
from dagwarden.doctor.finding import Finding, ok, warn
from dagwarden.errors import CondorError
from dagwarden.status.units import percent

# The defaults in HTCondor's manual, which 23.9 to 25.14 share.
DEFAULT_ACCEPTS = 8
DEFAULT_WORKLIFE = 3600
SATURATED = 0.95
HIBERNATING = 'Offline = true\nState = "Unclaimed"\nHibernationState = "S3"\nHibernationLevel = 3'


def check_schedd(environment: tools.Environment, collector: Collector) -> Iterator[Finding]:
    yield _load(environment, collector)
    worklife = _number(environment, "SHADOW_WORKLIFE", DEFAULT_WORKLIFE, "-subsystem", "SHADOW")
    if 0 <= worklife < DEFAULT_WORKLIFE:
        problem = f"SHADOW_WORKLIFE is {worklife} s, so the schedd keeps starting new shadows."
        yield warn(problem, f"Ask the admin for the default of {DEFAULT_WORKLIFE}, or more.")
    else:
        yield ok(f"Shadows are reused (SHADOW_WORKLIFE is {worklife} s).")


def check_collector(environment: tools.Environment, collector: Collector) -> Iterator[Finding]:
    if not _number(environment, "UPDATE_COLLECTOR_WITH_TCP", True, "-schedd"):
        problem = "UPDATE_COLLECTOR_WITH_TCP is off. UDP loses updates, so live machines vanish."
        yield warn(problem, "Ask the admin to leave it at its default, True, on every machine.")
    else:
        yield ok("This access point updates the collector over TCP.")
    absent = _value(environment, "ABSENT_REQUIREMENTS", "-collector")
    if absent and _is_true_when_hibernating(absent, environment, collector):
        problem = (
            f"ABSENT_REQUIREMENTS ({absent}) also catches hibernating machines. "
            "One whose ad expires is marked absent, and is then neither matched nor woken."
        )
        yield warn(problem, f"Ask the admin for: ({absent}) && Offline =!= true")
    else:
        yield ok("ABSENT_REQUIREMENTS catches no hibernating machine.")


def _load(environment: tools.Environment, collector: Collector) -> Finding:
    accepts = _number(environment, "MAX_ACCEPTS_PER_CYCLE", DEFAULT_ACCEPTS, "-schedd")
    duty = _duty_cycle(environment, collector)
    busy = "load is not known" if duty is None else f"duty cycle is {percent(duty)}"
    said = f"The schedd's {busy}, and MAX_ACCEPTS_PER_CYCLE is {accepts}."
    is_saturated = duty is not None and duty >= SATURATED
    if is_saturated and 0 < accepts <= DEFAULT_ACCEPTS:
        problem = f"{said} It is saturated, and its own shadows may wait in vain to connect."
        return warn(
            problem, f"Ask the admin to raise it well above the default of {DEFAULT_ACCEPTS}."
        )
    if is_saturated:
        return warn(f"{said} It is saturated.", "Run condor_q less often, or queue fewer jobs.")
    if 0 < accepts < DEFAULT_ACCEPTS:
        problem = f"{said} Under load, its own shadows may wait in vain to connect."
        return warn(problem, f"Ask the admin for the default of {DEFAULT_ACCEPTS}, or more.")
    return ok(said)


def _duty_cycle(environment: tools.Environment, collector: Collector) -> float | None:
    with suppress(CondorError):
        heading = tools.run(environment, "condor_q", "-totals", "0")
        if name := re.search(r"-- Schedd: (\S+)", heading):
            return collector.duty_cycle(name[1])
    return None


def _is_true_when_hibernating(
    expression: str, environment: tools.Environment, collector: Collector
) -> bool:
    """Tried on a real machine's ad, put to sleep, as the condition for it to take any job."""
    machine = "".join(collector.whole_slots("true", 1)).strip()
    asleep = f"{machine}\n{HIBERNATING}\nRequirements = {expression}\n".lstrip()
    with closing(Bindings(environment)) as bindings:
        is_valid = bindings.is_expression(expression)
        return is_valid and bindings.first_match({"Requirements": "true"}, [asleep]) is not None


def _number(environment: tools.Environment, name: str, default: int, *whose: str) -> int:
    """A setting may be an expression, such as 60 * 60, or a truth value. HTCondor works it out."""
    if value := _value(environment, name, *whose):
        given = {**environment, "_CONDOR_DAGWARDEN_VALUE": value}
        with suppress(CondorError, ValueError):
            return int(tools.run(given, "condor_config_val", "-macro", "$INT(DAGWARDEN_VALUE)"))
    return default


def _value(environment: tools.Environment, name: str, *whose: str) -> str | None:
    """As that daemon has it, or else as this machine's files do."""
    return tools.daemon_setting(environment, name, *whose) or tools.setting(environment, name)
