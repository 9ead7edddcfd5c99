"""`rule = "threshold"`: so many failed nodes, above a share of a pool's recent results."""

from __future__ import annotations

from dagwarden.model import Attempt, Cause, Place, State
from dagwarden.policy.evidence import FAILURE, SUCCESS
from dagwarden.policy.places import POOL, key, level, part_of
from dagwarden.policy.verdict import Moment, Verdict


def review(moment: Moment, place: Place) -> Verdict:
    settings, failed = moment.settings, failures(moment, place)
    if level(place) != POOL or not failed or key(place) in moment.standings.restricted:
        return Verdict()
    successes = sum(each.outcome is SUCCESS for each in moment.evidence.record(place).results)
    nodes, share = len({each.node for each in failed}), len(failed) / (len(failed) + successes)
    is_high = share > settings.threshold_share or share == 1
    if nodes < settings.threshold_failures or not is_high or is_last_pool(moment, place):
        return Verdict()
    numbers = {
        "failed_nodes": nodes,
        "failure_share": round(share, 3),
        "threshold_failures": settings.threshold_failures,
        "threshold_share": settings.threshold_share,
    }
    return Verdict(State.EXCLUDED, Cause.THRESHOLD, numbers, failed)


def failures(moment: Moment, place: Place) -> list[Attempt]:
    """Newest first."""
    failed = (a for a in reversed(moment.evidence.record(place).results) if a.outcome is FAILURE)
    return [each for each in failed if not moment.standings.trusts(part_of(each))]


def is_last_pool(moment: Moment, place: Place) -> bool:
    restricted = (each.place for each in moment.standings.restricted.values())
    closed = {each.pool for each in (place, *restricted) if level(each) == POOL}
    has_another = moment.machines.has_pool_besides(closed)
    return moment.evidence.running.keys() <= closed if has_another is None else not has_another
