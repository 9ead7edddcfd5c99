"""Checks of what we need from HTCondor: to edit jobs, and to tell pools apart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dagwarden.condor import tools
from dagwarden.condor.collector import FALLBACK_POOL_ATTRIBUTE, POOL_ATTRIBUTES, Collector
from dagwarden.condor.schedd import Schedd
from dagwarden.doctor.finding import Finding, fail, of_error, ok, warn
from dagwarden.errors import CondorError
from dagwarden.job import expressions
from dagwarden.status.units import counted

NO_JOB = "ClusterId < 0"
SAMPLE_SLOTS = 1000


def check_schedd(schedd: Schedd) -> Iterator[Finding]:
    version = tools.run(schedd.environment, "condor_version").split()[1]
    schedd.query(NO_JOB, ["ClusterId"])
    yield ok(f"It answers. HTCondor's tools here are version {version}.")
    try:
        # This opens the queue for writing, as a push does, and then finds nothing to change.
        schedd.edit(NO_JOB, {expressions.STATUS: "undefined"})
    except CondorError as error:
        yield of_error(error) if _tools_may_write(schedd.environment) else _no_permission()
    else:
        yield ok("You may edit your jobs.")


def check_machines(collector: Collector, attribute: str | None) -> Iterator[Finding]:
    if not collector.slots("true", ["Name"], 1):
        problem = "The collector shows no live machine, so the pool attribute is not checked."
        yield warn(problem, "If pilots start only on demand, set pool_attribute before you submit.")
        return
    picked = attribute or collector.pick_pool_attribute()
    if not attribute and picked == FALLBACK_POOL_ATTRIBUTE:
        problem = f"No machine has {' or '.join(POOL_ATTRIBUTES)}, so each is a pool of its own."
        yield warn(problem, "If another attribute names your pools, set pool_attribute to it.")
        return
    having, lacking = (_sample(collector, picked, test) for test in ("isnt", "is"))
    if not having:
        remedy = "Set pool_attribute to an attribute that `condor_status -long` shows."
        yield fail(f"No machine has {picked}.", remedy)
        return
    pools = counted(len({tools.text_of(slot, picked) for slot in having}), "pool")
    yield ok(f"{picked} is set on {_amount(having)}, and names {pools} there.")
    if lacking:
        example = tools.text_of(lacking[0], "Machine")
        problem = f"{picked} is missing on {_amount(lacking)}, such as {example}."
        remedy = "Failures there blame no pool. Have it added to their STARTD_ATTRS"
        yield warn(problem, f'{remedy}, or set pool_attribute = "Machine".')


def _tools_may_write(environment: tools.Environment) -> bool:
    """condor_qedit says only that it failed to connect, whatever the cause."""
    try:
        tools.run(environment, "condor_ping", "-type", "schedd", "WRITE")
    except CondorError:
        return False
    return True


def _no_permission() -> Finding:
    return fail(
        "Cannot edit jobs: the schedd does not let you write.",
        "`condor_ping -verbose -type schedd WRITE` says why. Ask its admin about ALLOW_WRITE.",
    )


def _sample(collector: Collector, attribute: str, test: str) -> list[tools.Ad]:
    constraint = f"DynamicSlot =!= true && {attribute} {test} undefined"
    return collector.slots(constraint, ["Machine", attribute], SAMPLE_SLOTS)


def _amount(slots: Sequence[tools.Ad]) -> str:
    machines = counted(len({tools.text_of(slot, "Machine") for slot in slots}), "machine")
    if len(slots) >= SAMPLE_SLOTS:
        return f"at least {machines} (the count stops at {SAMPLE_SLOTS:,} slots)"
    return f"{machines} ({counted(len(slots), 'slot')})"
