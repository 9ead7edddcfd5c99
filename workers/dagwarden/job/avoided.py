"""The expression that keeps jobs off restricted places, in a bounded size.

The schedd parses it for each job that it edits, and writes it to its log as often. So names go in
strings, which cost one node, and places that can share a term do.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

from dagwarden.job.expressions import (
    GOES_FIRST,
    PROBE,
    SPARED,
    SPARED_PAUSES,
    Naming,
    any_of,
    is_listable,
    is_of,
    lease_end,
    literal,
    ticket,
)
from dagwarden.model import Cause, Restriction, State

GRACE_SECONDS = 5  # for us to turn an exclusion into probation before it lapses
LATENESS = 8  # and it may lapse later by one such part of its length
MOST_BYTES = 16_000  # of names
MOST_TERMS = 12
_EACH_NAME, _EACH_TERM = 3, 160  # bytes that go with it

Group = tuple[object, ...]


class Fitting(NamedTuple):
    kept: list[Restriction]
    left_out: list[Restriction]


def fit(restrictions: Iterable[Restriction]) -> Fitting:
    """The user's word comes first, then an outage, pools before hosts, blame, and the newest."""
    fitting, groups, size = Fitting([], []), set[Group](), 0
    for each in sorted(restrictions, key=_usefulness):
        cost = len(literal(_name(each)).encode(errors="replace"))
        cost += _EACH_NAME if is_listable(each.place) else _EACH_TERM
        cost += 0 if _group(each) in groups else sum(len(kind) + _EACH_NAME for kind in each.kinds)
        if size + cost <= MOST_BYTES and len(groups | {_group(each)}) <= MOST_TERMS:
            size, groups = size + cost, groups | {_group(each)}
            fitting.kept.append(each)
        else:
            fitting.left_out.append(each)
    return fitting


def restricted(restrictions: Iterable[Restriction], naming: Naming, now: float) -> str:
    """True on the machines that the DAG's jobs avoid."""
    kept = fit(restrictions).kept
    terms = _terms(kept, now, is_exact=True)
    if len(terms) > MOST_TERMS:
        terms = _terms(kept, now, is_exact=False)
    places = any_of(
        [
            " && ".join([naming.within((r.place for r in some), "TARGET."), *when])
            for when, some in terms
        ]
    )
    # A probe that goes first waits for its place, or it would take the next free slot anywhere.
    probed = [each for each in kept if each.state is State.PROBATION][:MOST_TERMS]
    elsewhere = [
        f"MY.{PROBE} =?= {ticket(r)} && !({naming.at(r.place, 'TARGET.')})" for r in probed
    ]
    return f"({places} || {GOES_FIRST} && {any_of(elsewhere)})" if elsewhere else places


def _usefulness(each: Restriction) -> tuple[object, ...]:
    is_host, is_doubt = each.place.host is not None, each.state is not State.EXCLUDED
    return (
        not each.manual,
        each.cause is not Cause.OUTAGE,
        is_host,
        is_doubt,
        -each.since,
        _name(each),
    )


def _name(each: Restriction) -> str:
    return "/".join(filter(None, (*each.place[:2], *(each.place.trait or ()))))


def _group(each: Restriction) -> Group:
    _, host, trait = each.place
    named_by = bool(host), trait and trait.attribute, each.cause is Cause.OUTAGE
    return named_by, tuple(sorted(each.kinds)), each.state, bool(each.until)


def _terms(
    kept: Sequence[Restriction], now: float, *, is_exact: bool
) -> list[tuple[list[str], list[Restriction]]]:
    """If not exact, a group lapses with its last member, and a probe gets into any probation."""
    groups: dict[object, list[Restriction]] = defaultdict(list)
    for each in kept:
        own = _lapse(each, now), each.takes_probes and ticket(each)
        groups[_group(each), is_exact and own].append(each)
    return [(_conditions(some, now), some) for some in groups.values()]


def _conditions(some: Sequence[Restriction], now: float) -> list[str]:
    first, lapse = some[0], max(_lapse(each, now) for each in some)
    conditions = [is_of(first.kinds)] if first.kinds else []
    if first.takes_probes:
        conditions += [f"MY.{PROBE} " + ("is undefined" if some[1:] else f"=!= {ticket(first)}")]
    elif first.state is State.PAUSED:
        conditions += [f"MY.{SPARED} =!= {SPARED_PAUSES}"]
    return conditions + [f"time() < {lapse}"] * bool(lapse)


def _lapse(each: Restriction, now: float) -> int:
    """0: never."""
    if each.cause is Cause.OUTAGE and each.until:
        return ceil(each.until)
    if each.state is not State.EXCLUDED:
        return lease_end(each.since, now)
    if each.manual or each.until is None:
        return ceil(each.until or 0)
    # We end an exclusion on time. This only does it without us, so it may be a little late.
    step: int = 2 ** int(max((each.until - each.since) / LATENESS, 1)).bit_length() // 2
    return ceil((each.until + GRACE_SECONDS) / step) * step
