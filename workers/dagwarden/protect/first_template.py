"""Jobs may be submitted before the service writes their template, so its first text is ours."""

from __future__ import annotations

import time
from collections.abc import Sequence, Set
from contextlib import suppress

from dagwarden.condor.collector import Collector
from dagwarden.errors import CondorError
from dagwarden.model import EVERYWHERE, Place, Restriction, State
from dagwarden.pipeline.decide.checkpoint import Checkpoint
from dagwarden.pipeline.decide.sharing import SharedExclusions
from dagwarden.pipeline.push.template import Template
from dagwarden.protect.telling import say
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration
from dagwarden.state.registry import Registry
from dagwarden.state.standing_overrides import StandingOverrides
from dagwarden.store.desired import DesiredState

MOST_NAMED = 5


class UnknownMachines:
    def hosts(self, pool: str) -> None:
        return None

    def has_pool_besides(self, pools: Set[str]) -> None:
        return None

    def has_slot_besides(self, slots: Set[str], within: Place = EVERYWHERE) -> None:
        return None


def write_first_template(home: Home, registration: Registration) -> None:
    """And tell the user what is in it."""
    if registration.settings.observe:
        return
    restrictions = refresh_first_template(home, registration)
    _tell_of_the_list(registration)
    _tell("Excluded until you readmit", [r.place for r in restrictions if _is_open_ended(r)])
    _tell("Excluded for now", [r.place for r in restrictions if r.until is not None])
    on_probation = [each.place for each in restrictions if each.state is State.PROBATION]
    _tell("Lately excluded for your DAGs, and so on probation", on_probation)


def refresh_first_template(home: Home, registration: Registration) -> Sequence[Restriction]:
    """It holds what the run's policy will start with."""
    now, folder = time.time(), Registry(home).folder_of(registration.key)
    policy = Checkpoint(registration, folder, time).load(None, StandingOverrides(home))
    for each in SharedExclusions(home.shared_exclusions).told_to(registration, now):
        policy.forewarn(each.place, now)
    restrictions = policy.decide(now, UnknownMachines()).restrictions
    (template := Template(registration, folder)).want(DesiredState(restrictions), now)
    if template.pushed.epoch:
        with suppress(OSError):  # the service's edits then come a moment later
            template.write({})
    return restrictions


def _is_open_ended(restriction: Restriction) -> bool:
    return restriction.manual and restriction.until is None


def _tell_of_the_list(registration: Registration) -> None:
    if not (globs := registration.settings.exclude):
        return
    _tell("Pools that get no job", globs)
    collector, naming = Collector(registration.environment), registration.naming

    def has_slot(constraint: str) -> bool:
        return bool(collector.slots(constraint, ["Name"], 1))

    with suppress(CondorError):
        # Only the last few, which are the flags', since each costs a query.
        unused = [g for g in globs[-MOST_NAMED:] if not has_slot(naming.matching([g]))]
        _tell(f"No machine's {naming.pool} now matches", unused)
        if has_slot("true") and not has_slot(f"!({naming.matching(globs)})"):
            say("That is every pool. Jobs that can run nowhere else run there.")


def _tell(what: str, names: Sequence[Place | str]) -> None:
    if names:
        listed = ", ".join(map(str, names[:MOST_NAMED])) + ", ..." * (len(names) > MOST_NAMED)
        say(f"{what}: {listed}.")
