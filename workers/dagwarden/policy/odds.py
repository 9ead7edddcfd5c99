"""The arithmetic of comparing a place with its peers."""

from __future__ import annotations

from collections.abc import Sequence
from math import lgamma

from dagwarden.model import Attempt

MIN_HORIZON = 0.5
MAX_PEER_WEIGHT = 200.0  # pools are never quite alike, however much we have seen of them
MIN_PEER_SHARE = 0.01  # and no pool is flawless
# Beta priors on a failure share, as (failures, good runs).
_SOUND = (0.5, 1.0)
_SICK = (1.5, 0.5)


def duration(attempt: Attempt) -> float:
    return max(0.0, attempt.ended - attempt.started)


def horizon(failures: Sequence[Attempt]) -> float:
    """The age at which a running job is well past these failures: machines differ in speed."""
    seconds = list(map(duration, failures))
    age = max(MIN_HORIZON, 0.2 + max(2 * sum(seconds) / len(seconds), 1.25 * max(seconds)))
    in_whole_seconds = failures[0].started % 1 == 0 and failures[0].ended % 1 == 0
    return age + 2 * in_whole_seconds  # an old log can be a second out on each side


def log_odds(failures: float, good: float, peer_failures: float, peer_good: float) -> float:
    """ln of the Bayes factor for "this place has its own, high failure share" over "its peers'"."""
    total = peer_failures + peer_good
    scale = min(1.0, MAX_PEER_WEIGHT / total) if total else 1.0
    bad = max(peer_failures, MIN_PEER_SHARE * total) * scale + _SOUND[0]
    fine = peer_good * scale + _SOUND[1]
    return _log_chance(failures, good, *_SICK) - _log_chance(failures, good, bad, fine)


def _log_chance(failures: float, good: float, alpha: float, beta: float) -> float:
    return _log_beta(alpha + failures, beta + good) - _log_beta(alpha, beta)


def _log_beta(alpha: float, beta: float) -> float:
    return lgamma(alpha) + lgamma(beta) - lgamma(alpha + beta)
