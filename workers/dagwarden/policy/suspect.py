"""Whether a place is suspect: so bad that the nodes which failed there should wait for a decision.

A slow or half-failing hole takes minutes to exclude, and a node with no retry left would be lost
by then. A place is suspect only while jobs that can settle it are running. The DAG must wait for
those anyway, so it ends no later.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from math import inf

from dagwarden.model import Outcome, Place
from dagwarden.policy.baseline import BaselineQuery, take_baseline
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.odds import log_odds
from dagwarden.policy.sample import SAME_WAVE_SECONDS, Sample, Tail
from dagwarden.policy.states import PlaceStates

# ln of the odds that make a place suspect, were all the young jobs elsewhere to end well.
BAR = 0.0
BAR_FOR_ONE_FAILURE = 3.0
STRICT_BAR = 6.0  # where the peers fail too, or no job under way will tell more
UNPROVEN_DISCOUNT = 4.0  # off each of those, for a place with back-off left or no good run
CLEAN_PEER_SHARE = 0.02
OTHER_HOLES = 0.25  # the share of the peers that may be as bad, and not yet excluded
MIN_SHARE = 0.05


def fewest_failures(place: Place, states: PlaceStates) -> int:
    """A host that has failed once is mostly a node that has failed once."""
    return 1 if place.host is None or place in states.backoffs else 2


def suspect_since(
    evidence: Evidence, states: PlaceStates, place: Place, sample: Sample, now: float
) -> float:
    """When the earliest failure that makes the place suspect ended; else infinity."""
    clock, fewest = evidence.clock(now), fewest_failures(place, states)
    tails = [
        tail
        for tail in _tails(evidence, place, sample, clock)
        if tail.failures >= fewest and tail.share >= MIN_SHARE
    ]
    if not tails or not evidence.is_running(sample.kind):
        return inf
    query = BaselineQuery(place, sample.kind, sample.patient_horizon, clock, inf)
    peers = take_baseline(evidence, states.restricted, query).without_worst(OTHER_HOLES)
    if not (hoped := peers.good + peers.undecided):
        return inf
    peer_share = peers.failures / (peers.failures + hoped)
    is_new = evidence.is_unproven(place) and not evidence.nodes.are_broken(sample.failures)
    is_news_due = bool(peers.undecided or evidence.window(Place(place.pool)).running)
    is_strict = peer_share > CLEAN_PEER_SHARE or not is_news_due
    for tail in reversed(tails):
        odds = log_odds(tail.failures, tail.good, peers.failures, hoped)
        if place in states.backoffs or (is_new and not tail.good):
            odds += UNPROVEN_DISCOUNT
        bar = STRICT_BAR if is_strict else BAR if tail.failures > 1 else BAR_FOR_ONE_FAILURE
        if tail.share > 2 * peer_share and odds >= bar:
            earliest = sample.failures[tail.failures - 1]
            return -inf if evidence.window(place).has_forgotten_before(earliest) else earliest.ended
    return inf


def _tails(evidence: Evidence, place: Place, sample: Sample, clock: float) -> Iterator[Tail]:
    """Jobs from before a failure may delay an exclusion, but do not show that all is well."""
    outlived = 1.05 * sample.slowest + SAME_WAVE_SECONDS
    begun_by = clock - (sample.horizon if evidence.is_unproven(place) else outlived)
    successes = [a for a in evidence.window(place).results if a.outcome is Outcome.SUCCESS]
    good = sorted(
        [success.started for success in successes if sample.kind in (None, success.kind)]
        + [start for start in sample.survivors if start <= begun_by]
    )
    for failures, _, onset in sample.tails():
        yield Tail(failures, len(good) - bisect_left(good, onset - SAME_WAVE_SECONDS), onset)
