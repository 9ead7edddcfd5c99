"""Places where jobs succeed far too quickly to have done their work."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from msgspec import Struct

from dagwarden.model import Attempt, Cause, Ending, Place, Silence, State
from dagwarden.policy.comparison import Counts, chance, is_spread, is_whole
from dagwarden.policy.evidence import SUCCESS, duration, put
from dagwarden.policy.places import TRAIT, around, host_of, key, level, places_of
from dagwarden.policy.reasons import reason
from dagwarden.policy.tuning import FAR, PAUSE_PROVEN, SEVERAL, SLOWER
from dagwarden.policy.verdict import Moment, Verdict

MAX_PLACES, MAX_NODES = 64, 200
SHORTEST_LIMIT = 1.5  # a log may have whole seconds only


class Silent(Struct):
    place: Place
    limit: float  # the seconds that runs elsewhere have all lasted
    latest: Attempt
    successes: int
    nodes: list[str]

    @property
    def verdict(self) -> Verdict:
        kind = self.latest.kind
        return Verdict(State.PAUSED, Cause.SILENCE, {}, [self.latest], kind, is_open=True)


class Silences(Struct):
    places: dict[str, Silent] = {}

    def told(self) -> tuple[Silence, ...]:
        return tuple(
            Silence(each.place, reason(each.place, each.verdict), each.successes, tuple(each.nodes))
            for each in self.places.values()
        )

    def note(self, result: Attempt) -> None:
        for name, each in list(self.places.items()):
            if each.place not in places_of(result) or each.latest.kind != result.kind:
                continue
            if result.outcome is SUCCESS and duration(result) < each.limit:
                each.latest, each.successes = result, each.successes + 1
                each.nodes += [result.node] if len(each.nodes) < MAX_NODES else []
            elif (
                result.ending is Ending.POST and result.node in each.nodes
            ):  # its POST script has noticed
                each.nodes.remove(result.node)
                each.successes -= 1
            if not each.successes:
                del self.places[name]

    def review(self, moment: Moment, place: Place) -> Iterator[Verdict]:
        found = self.places.get(key(place))
        if found and moment.now - found.latest.ended < moment.settings.max_wait_seconds:
            results = moment.evidence.kind(found.latest.kind).results
            later = (
                a for a in results if a.started > found.latest.started and a.outcome is SUCCESS
            )
            if not any(duration(a) >= found.limit and place in places_of(a) for a in later):
                yield found.verdict

    def search(self, moment: Moment, kind: str) -> list[Place]:
        """Returns the places that have turned out silent, or not to be."""
        successes = [a for a in moment.evidence.kind(kind).results if a.outcome is SUCCESS]
        runs, changed = [*successes, *moment.evidence.all_running(kind)], []
        for name, each in list(self.places.items()):
            if each.latest.kind == kind and _peers(moment, each.place, runs, each.limit) is None:
                changed.append(self.places.pop(name).place)
        if len(successes) < SEVERAL:
            return changed
        quickest = min(successes[-SEVERAL:], key=duration)
        longest = max((each.ended or moment.now) - each.started for each in runs)
        for place in places_of(quickest) if longest > FAR * duration(quickest) else ():
            if any(key(each) in self.places for each in around(place)):
                break
            if level(place) != TRAIT and (found := _silent(moment, place, runs)):
                changed.append(put(self.places, key(place), found, MAX_PLACES).place)
        return changed


def _silent(moment: Moment, place: Place, runs: list[Attempt]) -> Silent | None:
    here = [each for each in runs if place in places_of(each)]
    latest = [each for each in here if each.ended][-SEVERAL:]
    if len(latest) < SEVERAL or moment.standings.trusts(place):
        return None
    limit = max(SHORTEST_LIMIT, FAR * sorted(map(duration, latest))[1])
    slow = max((a.started for a in here if (a.ended or moment.now) - a.started >= limit), default=0)
    quick = [each for each in here if each.ended and each.started > slow + limit]
    peers = len(quick) >= SEVERAL and _peers(moment, place, runs, limit)
    if not peers or chance(Counts(len(quick), 0), Counts(0, peers)) >= PAUSE_PROVEN:
        return None
    if not is_spread(moment, place, quick) or is_whole(moment, place, quick[0]):
        return None
    # A loaded machine may have taken seconds to start a job that then did nothing.
    full = (duration(a) for a in runs if a.ended and duration(a) >= limit and a not in here)
    enough = max(limit, min(full, default=inf) / SLOWER)
    nodes = [each.node for each in here if each.ended and duration(each) < enough]
    return Silent(place, limit, quick[-1], len(nodes), nodes)


def _peers(moment: Moment, place: Place, runs: list[Attempt], limit: float) -> int | None:
    """How many runs elsewhere have lasted so long. None if sound machines have quick ones too."""
    others = [each for each in runs if place not in places_of(each)]
    slow = [each for each in others if (each.ended or moment.now) - each.started >= limit]
    quick = {host_of(each) for each in others if each.ended and duration(each) < limit}
    sound = set(map(host_of, slow))
    return None if quick & sound or len(quick) > len(sound) else len(slow)
