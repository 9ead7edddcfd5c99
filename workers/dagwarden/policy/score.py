"""The score: how much worse a place's jobs have done than the same jobs on its working peers."""

from __future__ import annotations

from math import inf, lgamma
from typing import NamedTuple

from dagwarden.policy import tuning


class Counts(NamedTuple):
    bad: int
    good: int

    @property
    def share(self) -> float:
        return self.bad / max(1, self.bad + self.good)


def score(place: Counts, peers: Counts, excess: float = tuning.LEAST_EXCESS) -> float:
    """ln of the Bayes factor for "it has its own, high share of bad runs" over "its peers'"."""
    if not place.bad or place.share < peers.share + excess:
        return -inf
    scale = min(1.0, tuning.PEER_RESULTS / max(1, sum(peers)))
    bad = max(peers.bad, tuning.LEAST_PEER_SHARE * sum(peers)) * scale + tuning.SOUND[0]
    good = peers.good * scale + tuning.SOUND[1]
    return _log_chance(place, *tuning.SICK) - _log_chance(place, bad, good)


def _log_chance(counts: Counts, alpha: float, beta: float) -> float:
    return _log_beta(alpha + counts.bad, beta + counts.good) - _log_beta(alpha, beta)


def _log_beta(alpha: float, beta: float) -> float:
    return lgamma(alpha) + lgamma(beta) - lgamma(alpha + beta)
