"""The ClassAd and submit text that we write.

Submit files, edits and command lines all use HTCondor's old string syntax: a backslash stands for
itself, unless a quote follows it.
"""

from __future__ import annotations

import fnmatch
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil

from dagwarden.model import EVERYWHERE, GPUS, SLOT, OwnResult, Place, Restriction, Trait

# Job attributes
DAG = "DagwardenDag"
AVOID = "DagwardenAvoid"
DETOUR = "DagwardenDetour"
KIND = "DagwardenKind"  # a digest, which no ClassAd can work out: it comes by an edit, if needed
MOVED = "DagwardenMoved"  # when we last vacated it
PROBE = "DagwardenProbe"
PROBE_FIRST = "DagwardenProbeFirstUntil"
SHUNS = "DagwardenShuns"  # the machines that a parked job keeps away from
SPARED = "DagwardenSpared"
FOR_ONE_RUN = (PROBE, PROBE_FIRST, SPARED)
CLAUSE = f"(MY.{AVOID} =!= true)"
SPARED_DETOUR, SPARED_ALL, SPARED_PAUSES, SPARED_LIST = 1, 2, 3, 4
GOES_FIRST = f"time() < (MY.{PROBE_FIRST} ?: 0)"
PRIORITY, HIGHEST_PRIORITY = "PreJobPrio1", 2**31 - 1  # it outranks JobPrio, which we leave alone
# The DAGMan job's attribute
STATUS = "DagwardenStatus"

LIVE = "Absent =!= true && Offline =!= true"
# A busy partitionable slot advertises what is free. With this prefix, it says what it has in all.
IN_ALL = "TotalSlot"
LEASE_SECONDS = 120
LONGEST_LEASE_SECONDS = 3840


def literal(text: str) -> str:
    """An expression whose value is this text, whatever it holds. Line breaks become blanks."""
    # The schedd expands $$( anywhere in a job's ad, and submit expands $(.
    pieces = [_string(piece) for piece in re.split(r"(?<=\$)(?=.)", text, flags=re.DOTALL)]
    return pieces[0] if len(pieces) == 1 else f"strcat({', '.join(pieces)})"


def _string(text: str) -> str:
    escaped = re.sub(r"[\x00\n\r]", " ", text).replace('"', '\\"')
    # A last backslash would swallow the closing quote.
    return f'substr("{escaped} ", 0, -1)' if text.endswith("\\") else f'"{escaped}"'


def any_of(terms: Sequence[str]) -> str:
    """Balanced, because HTCondor evaluates a long chain by deep recursion."""
    if len(terms) <= 1:
        return terms[0] if terms else "false"
    half = len(terms) // 2
    return f"({any_of(terms[:half])} || {any_of(terms[half:])})"


def parent_slot(name: str) -> str:
    """A dynamic slot comes and goes with its job."""
    return f'replace("_[0-9]+@", {name}, "@")'


def is_among(parts: Sequence[str], names: Iterable[str]) -> str:
    """Whether these values, joined by slashes, make one of the names. Never undefined.

    In one string, since a list costs the schedd a node for each name, in each job.
    """
    plain, odd = list[str](), list[str]()
    for name in names:
        (plain if name and name == name.strip() and "|" not in name else odd).append(name)
    value = "strcat({})".format(', "/", '.join(parts))
    terms = [f'stringListMember({value}, {literal("|".join(plain))}, "|") =?= true'] * bool(plain)
    return any_of(terms + [f"identicalMember({value}, {list_of(map(literal, odd))})"] * bool(odd))


def on_slots(slots: Iterable[str], scope: str = "") -> str:
    return is_among([parent_slot(f"{scope}Name")], slots)


def of_dag(key: str) -> str:
    return f"{DAG} =?= {literal(key)}"


def behind(epoch: int) -> str:
    """The jobs that have not had this push. So a late or repeated one undoes no newer one."""
    return f"({AVOID} < {epoch}) =!= false"


def requirements_line(trait: Trait) -> str:
    """For the user's own submit file, to keep its jobs off the machines with this trait."""
    return f"requirements = string(TARGET.{trait.attribute}) =!= {literal(trait.value)}"


def is_listable(place: Place) -> bool:
    """Its name can stand in one list with others."""
    return place != EVERYWHERE and not (place.trait and place.trait.attribute == GPUS)


@dataclass(frozen=True)
class Naming:
    """The machine attributes that name a pool and a host."""

    pool: str
    host: str

    @property
    def last(self) -> Naming:
        """The job attributes that name where it runs, or last ran."""
        return Naming(f"MachineAttr{self.pool}0", f"MachineAttr{self.host}0")

    def at(self, place: Place, scope: str = "") -> str:
        """True on the place's machines, and false, not undefined, on one that lacks a name."""
        tests = [f"string({value}) =?= {literal(text)}" for value, text in self.parts(place, scope)]
        if place.trait and place.trait.attribute == GPUS:
            # A partitionable slot would hand the card to any job, so all of it is avoided.
            tests[-1] = f"stringListMember({literal(place.trait.value)}, {scope}{GPUS}) =?= true"
        return " && ".join(tests) or "true"

    def within(self, places: Iterable[Place], scope: str = "") -> str:
        """As `at`, for many. Those that are named by the same attributes share one term."""
        names: dict[tuple[str, ...], list[str]] = defaultdict(list)
        terms = []
        for place in places:
            if is_listable(place):
                values, texts = zip(*self.parts(place, scope), strict=True)
                names[values].append("/".join(texts))
            else:
                terms.append(self.at(place, scope))
        return f"({any_of(terms + [is_among(*each) for each in names.items()])})"

    def parts(self, place: Place, scope: str = "") -> list[tuple[str, str]]:
        """What a machine must have to be in the place: each expression, with its text."""
        parts = [(scope + self.pool, place.pool)] if place.pool else []
        if place.host:
            parts = [(f'({scope}{self.pool} ?: "")', place.pool), (scope + self.host, place.host)]
        if place.trait:
            value = scope + place.trait.attribute
            parts.append(
                (parent_slot(value) if place.trait.attribute == SLOT else value, place.trait.value)
            )
        return parts

    def matching(self, globs: Sequence[str], scope: str = "") -> str:
        """True on the pools whose whole names match any of these."""
        pattern = literal(f"^(?:{'|'.join(map(fnmatch.translate, globs))})")
        return f"regexp({pattern}, string({scope}{self.pool})) =?= true" if globs else "false"


def ticket(restriction: Restriction) -> int:
    """What a job shows to be let into a place on probation. It is good for this one probation."""
    return zlib.crc32(repr((restriction.place, restriction.since)).encode())


def lease_end(since: float, now: float) -> int:
    """When a probation or a pause lapses. Leases double, since a renewal costs an edit."""
    end = since + LEASE_SECONDS
    while end < now + LEASE_SECONDS / 2:
        end += min(end - since, LONGEST_LEASE_SECONDS)
    return ceil(end)


def probe(restriction: Restriction, priority: str, first_until: int) -> dict[str, str]:
    """The attributes that make a job a probe. `priority` is its own PreJobPrio1, if any.

    Until the given time, and only while it is idle, it stands first in its owner's queue.
    """
    values = {PROBE: str(ticket(restriction)), PROBE_FIRST: str(first_until or "undefined")}
    if first_until and PROBE_FIRST not in priority:
        first = f"MY.JobStatus == 1 && {GOES_FIRST}"
        values[PRIORITY] = f"ifThenElse({first}, {HIGHEST_PRIORITY}, {priority})"
    return values


def own_results(marked: Iterable[OwnResult]) -> str:
    """A text with a comma before each result that is marked for the job's kind."""
    parts = (f'{is_of([kind])} ? ",{result}" : ""' for kind, result in marked)
    return f"strcat({', '.join(parts)})"


def is_of(kinds: Iterable[str]) -> str:
    """A job that has yet to be given its kind may be of any."""
    return f"member(MY.{KIND}, {list_of(map(literal, sorted(kinds)))}) =!= false"


def binds(restriction: Restriction, kind: str | None) -> bool:
    """Whether a job of this kind avoids the place, as the expression has it."""
    return not kind or restriction.binds(kind)


def avoid(epoch: int, places: str, listed: str = "false") -> str:
    """The value of DagwardenAvoid. With no machine in sight it is the epoch, which `behind`
    reads: one attribute makes one edit, so no job can hold an epoch without its expression."""
    detour = f"(MY.{SPARED} ?: MY.{PROBE}) is undefined && MY.{DETOUR} =?= true"
    wanted = f"MY.{SPARED} =!= {SPARED_ALL} && ({places} || {detour})"
    if listed != "false":  # the user's standing list outlasts every other sparing
        wanted = f"MY.{SPARED} =!= {SPARED_LIST} && ({listed} || {wanted})"
    return f"ifThenElse(TARGET.MyType is undefined, {epoch}, MY.{SHUNS} =?= true || {wanted})"


def submit_lines(attributes: Mapping[str, str]) -> str:
    lines = (f"MY.{name} = {value}\n" for name, value in attributes.items())
    return "".join(lines).replace("$", "$(DOLLAR)")


def template(epoch: int, attributes: Mapping[str, str]) -> str:
    """The text that each node's submit description includes."""
    return (
        "# Written by dagwarden, which replaces this file at each change.\n"
        f"DagwardenEpoch = {epoch}\n"
        + submit_lines(attributes)
        + "include ifexist : $(DagwardenFolder)/retry/$(DagwardenScope)$(JOB).sub\n"
    )


def away_from(pool: str, naming: Naming, until: int) -> str:
    """The value of DagwardenDetour."""
    return f"{naming.at(Place(pool), 'TARGET.')} && time() < {until}"


def detour(pool: str, naming: Naming, until: int) -> str:
    return submit_lines({DETOUR: away_from(pool, naming, until)})


def record(**fields: str | int) -> str:
    """A nested ad, from expressions."""
    return "[" + "; ".join(f"{name} = {value}" for name, value in fields.items()) + "]"


def list_of(items: Iterable[str | int]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"
