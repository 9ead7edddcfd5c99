"""`rule = "threshold"`: so many failed nodes, above a share of a pool's recent results."""

from __future__ import annotations

from dagwarden.model import Cause, Place, State
from dagwarden.policy.places import Places
from dagwarden.policy.tuning import GRACE
from dagwarden.policy.verdict import Moment, Verdict
from dagwarden.policy.window import FAILURE, SUCCESS


def review(places: Places, place: Place, moment: Moment) -> Verdict:
    settings, window = places.settings, places.evidence.window(place)
    failures = list(filter(places.counts, window.latest(FAILURE)))
    if place.host is not None or not failures or place in places.states.restricted:
        return Verdict()
    nodes = len({failure.node for failure in failures})
    share = len(failures) / len(window.latest(FAILURE) + window.latest(SUCCESS))
    is_high = share > settings.threshold_share or share == 1
    if (
        nodes < settings.threshold_failures
        or not is_high
        or places.is_last_pool(place, moment.machines)
    ):
        return Verdict(is_near=moment.now - failures[0].ended < GRACE)
    numbers = {
        "failed_nodes": nodes,
        "failure_share": round(share, 3),
        "threshold_failures": settings.threshold_failures,
        "threshold_share": settings.threshold_share,
    }
    return Verdict(State.EXCLUDED, Cause.THRESHOLD, numbers, failures)
