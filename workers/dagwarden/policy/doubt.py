"""Whether a place looks bad enough that the nodes which failed there should wait for its verdict.

A slow or half-failing hole takes minutes to convict, and a node with no retry left would be lost
by then. Doubt lasts only while jobs that can settle it are running. The DAG must wait for those
anyway, so it ends no later.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from math import inf

from dagwarden.model import Outcome, Place
from dagwarden.policy.case import SAME_WAVE_SECONDS, Case, Stretch
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.odds import log_odds
from dagwarden.policy.standings import Standings
from dagwarden.policy.survey import Question, survey

# ln of the odds that doubt takes, were all the young jobs elsewhere to end well.
BAR = 0.0
BAR_FOR_ONE_FAILURE = 3.0
STRICT_BAR = 6.0  # where the peers fail too, or no job under way will tell more
WITHOUT_GOOD_RECORD = 4.0  # off each of those, for a place with back-off left or no good run
CLEAN_PEER_SHARE = 0.02
OTHER_HOLES = 0.25  # the share of the peers that may be as bad, and as yet unconvicted
MIN_SHARE = 0.05


def fewest_failures(place: Place, standings: Standings) -> int:
    """A host that has failed once is mostly a node that has failed once."""
    return 1 if place.host is None or place in standings.pasts else 2


def doubted_since(
    evidence: Evidence, standings: Standings, place: Place, case: Case, now: float
) -> float:
    """When the earliest failure that is in doubt ended; infinity if none is."""
    clock, fewest = evidence.clock(now), fewest_failures(place, standings)
    stretches = [
        stretch
        for stretch in _stretches(evidence, place, case, clock)
        if stretch.failures >= fewest and stretch.share >= MIN_SHARE
    ]
    if not stretches or not evidence.is_running(case.kind):
        return inf
    question = Question(place, case.kind, case.patient_horizon, clock, inf)
    peers = survey(evidence, standings.restricted, question).without_worst(OTHER_HOLES)
    if not (hoped := peers.good + peers.undecided):
        return inf
    peer_share = peers.failures / (peers.failures + hoped)
    is_new = _is_unproven(evidence, place) and not evidence.nodes.are_culprits(case.failures)
    is_news_due = bool(peers.undecided or evidence.record(Place(place.pool)).running)
    is_strict = peer_share > CLEAN_PEER_SHARE or not is_news_due
    for stretch in reversed(stretches):
        odds = log_odds(stretch.failures, stretch.good, peers.failures, hoped)
        if place in standings.pasts or (is_new and not stretch.good):
            odds += WITHOUT_GOOD_RECORD
        bar = STRICT_BAR if is_strict else BAR if stretch.failures > 1 else BAR_FOR_ONE_FAILURE
        if stretch.share > 2 * peer_share and odds >= bar:
            earliest = case.failures[stretch.failures - 1]
            return -inf if evidence.record(place).has_forgotten_before(earliest) else earliest.ended
    return inf


def _is_unproven(evidence: Evidence, place: Place) -> bool:
    return place.host is None and not evidence.record(place).has_succeeded


def _stretches(evidence: Evidence, place: Place, case: Case, clock: float) -> Iterator[Stretch]:
    """Jobs from before a failure may hold up a verdict, but they do not show that all is well."""
    outlived = 1.05 * case.slowest + SAME_WAVE_SECONDS
    begun_by = clock - (case.horizon if _is_unproven(evidence, place) else outlived)
    successes = [a for a in evidence.record(place).results if a.outcome is Outcome.SUCCESS]
    good = sorted(
        [success.started for success in successes if case.kind in (None, success.kind)]
        + [start for start in case.survivors if start <= begun_by]
    )
    for failures, _, onset in case.stretches():
        yield Stretch(failures, len(good) - bisect_left(good, onset - SAME_WAVE_SECONDS), onset)
