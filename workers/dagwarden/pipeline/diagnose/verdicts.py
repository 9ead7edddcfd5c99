"""Whose fault each case is, and which cases go together. Pure."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from dagwarden.model import ACCESS_POINT, Ending, Outcome, Place, try_id
from dagwarden.pipeline.diagnose.cases import Case, Cases, slot_of
from dagwarden.policy.places import host_of, places_of, site_of
from dagwarden.store.failures import Evidence, FailureGroup, Fault

MOST_GROUPS, MOST_NAMED = 20, 5
OTHER_WAYS = {"ending": "in other ways", "reason": "", "stderr_file": None, "stderr_gap": ""}
RUNS_TO_BE_SURE = 3  # after which a job gets no further opinion
# Quoted text, and any word with a digit, a slash or a file's ending.
_NAMES = re.compile(r"""(?<!\w)(['"`]).*?['"`](?!\w)|(?<!\S)(?=\S*(?:[\d/]|\w\.\w))\S+""")

Sign = tuple[str, str, str | None]  # the ending, and masked: HTCondor's reason and the last line


def grouped(cases: Cases, is_outage: bool) -> tuple[list[FailureGroup], dict[str, str]]:
    """The groups, the weightiest first, and the lines to quote for them."""
    found: dict[tuple[Evidence, Sign], list[Case]] = defaultdict(list)
    for case in _cases(cases):
        found[_evidence(case, cases, is_outage), _sign(case)].append(case)
    _add_unread_to_their_like(found)
    _add_undecided_to_their_like(found)
    described = [(*_group(evidence, some, cases), some) for (evidence, _), some in found.items()]
    described.sort(key=lambda each: _weight(each[0]))
    groups = [each[0] for each in described[:MOST_GROUPS]]
    rest: dict[Evidence, list[Case]] = defaultdict(list)
    for group, _, some in described[MOST_GROUPS:]:
        rest[group.evidence] += some
    groups += (replace(_group(*each, cases)[0], **OTHER_WAYS) for each in rest.items())
    return groups, {group.run: line for group, line, _ in described[:MOST_GROUPS] if line}


def masked(text: str, node: str) -> str:
    return _masked(text.replace(node, "0") if len(node) > 2 else text)


@lru_cache(1000)
def _masked(text: str) -> str:
    return _NAMES.sub("*", text)


def _cases(cases: Cases) -> Iterator[Case]:
    """A sub-DAG fails because its own nodes have, and they say more."""
    every = [case for some in cases.jobs.values() for case in some]
    sub_dags = {case.last.node.rpartition("+")[0] for case in every}
    return (case for case in every if case.last.node not in sub_dags)


def _sign(case: Case) -> Sign:
    node = case.last.node
    return case.ending, masked(case.last.reason, node), case.line and masked(case.line, node)


def _evidence(case: Case, cases: Cases, is_outage: bool) -> Evidence:
    last, blamed = case.last, _blamed(case, cases)
    if last.host == ACCESS_POINT:
        return Evidence.PASSING if case.is_saved else Evidence.NO_MACHINE
    if last.outcome is Outcome.NEUTRAL:
        return Evidence.NAMED_CODE
    if blamed and blamed.is_trait:
        return Evidence.TRAIT
    if not (case.is_saved or is_outage) and _fails_anywhere(case, cases):
        return Evidence.ALIKE
    if blamed:
        return Evidence.PLACE
    if case.is_saved:
        has_recovered = cases.recovered.get(slot_of(last), 0) >= int(last.ended)
        return Evidence.PASSING if has_recovered else Evidence.PLACE
    return Evidence.OUTAGE if is_outage else Evidence.ONE_PLACE


def _fails_anywhere(case: Case, cases: Cases) -> bool:
    """If others succeed, and only elsewhere, the job may just have met several holes."""
    unblamed = (each for each in case.hosts if cases.blamed.isdisjoint((each, Place(each.pool))))
    is_fair = any(not cases.working_pools or h.pool in cases.working_pools for h in unblamed)
    is_tried = case.last.ending is not Ending.REQUEUE or case.times >= RUNS_TO_BE_SURE
    return len(case.hosts) > 1 and is_fair and is_tried


def _blamed(case: Case, cases: Cases) -> Place | None:
    found = cases.blamed.intersection(places_of(case.last))
    return max(found, key=lambda place: (place.is_trait, bool(place.host)), default=None)


def _add_unread_to_their_like(found: dict[tuple[Evidence, Sign], list[Case]]) -> None:
    """Stderr is read of some only. The others go with them, if all that were read agree."""

    def kin(evidence: Evidence, sign: Sign) -> object:
        return Evidence.ALIKE if evidence is Evidence.ONE_PLACE else evidence, sign[:2]

    read: dict[object, set[Sign]] = defaultdict(set)
    for evidence, sign in found:
        read[kin(evidence, sign)] |= {sign} if sign[2] is not None else set()
    for evidence, sign in [key for key in found if key[1][2] is None]:
        if len(signs := read[kin(evidence, sign)]) == 1:
            found[evidence, min(signs)] += found.pop((evidence, sign))


def _add_undecided_to_their_like(found: dict[tuple[Evidence, Sign], list[Case]]) -> None:
    """Once a bug is known, the jobs that have it get no second opinion."""
    by_places = {sign for evidence, sign in found if evidence.fault in (Fault.SITE, Fault.TRAIT)}
    for evidence, sign in list(found):
        if evidence is Evidence.ALIKE and sign not in by_places:
            found[evidence, sign] += found.pop((Evidence.ONE_PLACE, sign), [])


def _group(evidence: Evidence, some: Sequence[Case], cases: Cases) -> tuple[FailureGroup, str]:
    example = max(some, key=lambda each: (bool(each.line), not each.is_saved, bool(each.file)))
    nodes = dict.fromkeys(each.last.node for each in (example, *some))
    unsaved = [each for each in some if not each.is_saved]
    places = Counter(place for each in some for place in _places(evidence, each, cases))
    pools = {place.pool for place in places}
    if len(pools) > 1 and evidence.fault in (Fault.YOURS, Fault.UNKNOWN):
        places = Counter(Place(p.pool) if p.pool else p for p in places.elements())
    group = FailureGroup(
        evidence=evidence,
        ending=example.ending,
        nodes=len(nodes),
        examples=list(nodes)[:MOST_NAMED],
        saved=len(nodes) - len({each.last.node for each in unsaved}),
        pending=len({each.last.node for each in unsaved if each.last.ending is Ending.REQUEUE}),
        places=[place.in_full for place, _ in places.most_common(MOST_NAMED)],
        more_places=max(len(places) - MOST_NAMED, 0),
        others_succeed=bool(pools & cases.working_pools),
        run=try_id(*example.last.id) if example.last.cluster else "",
        reason=example.last.reason,
        # Its good run has overwritten the file.
        stderr_file=None if example.is_saved else example.file or None,
        stderr_gap=example.gap.sentence if example.gap and not example.line else "",
    )
    return group, example.line or ""


def _places(evidence: Evidence, case: Case, cases: Cases) -> Sequence[Place]:
    if evidence.fault in (Fault.YOURS, Fault.UNKNOWN):
        return case.hosts
    is_pools = case.last.pool not in cases.working_pools
    return [_blamed(case, cases) or (site_of if is_pools else host_of)(case.last)]


def _weight(group: FailureGroup) -> tuple[bool, int, int]:
    return group.saved == group.nodes, list(Fault).index(group.evidence.fault), -group.nodes
