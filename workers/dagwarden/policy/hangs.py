"""Jobs that far outlast every success of their kind. They may only be big, so a hang pauses.

With `vacate_stuck` they are moved, and their place is blamed if one then ends quickly elsewhere.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from msgspec import Struct

from dagwarden.model import Attempt, Cause, Place, State
from dagwarden.policy.comparison import Counts, chance, is_spread, is_whole
from dagwarden.policy.evidence import SUCCESS, job_of, put
from dagwarden.policy.places import TRAIT, key, level, places_of
from dagwarden.policy.tuning import FAR, PAUSE_NEW, PUSH, SETTLING, SLOWER
from dagwarden.policy.verdict import Moment, Verdict

MAX_MOVES = 1024


class Move(Struct):
    place: Place
    run: Attempt
    time: float
    rerun_seconds: float | None = None  # of its success after that

    @property
    def quick_seconds(self) -> float:
        return (self.time - self.run.started) / SLOWER


class Hangs(Struct):
    moves: dict[str, Move] = {}  # by job

    def note_success(self, success: Attempt, seconds: float) -> Place | None:
        """Returns the place that the job was moved from, if it was."""
        if (move := self.moves.get(job_of(success))) is None:
            return None
        move.rerun_seconds = inf if move.place in places_of(success) else seconds
        move.rerun_seconds = min(move.rerun_seconds, move.time - move.run.started)
        return move.place

    def suspects(self, moment: Moment) -> Iterator[Place]:
        for each in self._stuck(moment):
            for place in (place for place in places_of(each) if level(place) != TRAIT):
                yield place
                if key(place) in moment.standings.paused:  # which covers the narrower ones
                    break

    def review(self, moment: Moment, place: Place) -> Iterator[Verdict]:
        yield from self._of_moves(moment, place)
        if level(place) == TRAIT or not any(
            self._is_stuck(moment, each, SLOWER) for each in moment.evidence.running_at(place)
        ):
            return
        everywhere = self._stuck(moment)
        stuck = [each for each in everywhere if place in places_of(each)]
        first = min(stuck, key=lambda each: each.started)
        stuck, results = (
            [a for a in stuck if a.kind == first.kind],
            moment.evidence.kind(first.kind),
        )
        successes = [each for each in results.results if each.outcome is SUCCESS]
        known = *successes, *moment.evidence.record(place).results
        ends = (a for a in known if a.outcome is SUCCESS and place in places_of(a))
        if any(a.kind == first.kind and a.started >= first.started - SETTLING for a in ends):
            return  # its jobs do end
        bad = sum(each.kind == first.kind for each in everywhere) - len(stuck)
        elsewhere = Counts(bad, sum(place not in places_of(each) for each in successes))
        is_probe = key(place) in moment.standings.restricted
        if not is_probe and (
            chance(Counts(len(stuck), 0), elsewhere) >= PAUSE_NEW
            or not is_spread(moment, place, stuck)
            or is_whole(moment, place, first)
        ):
            return
        vacate = moment.settings.vacate_stuck and self._is_stuck(moment, first, FAR)
        for each in moment.evidence.running_at(place) if vacate else ():
            if each.kind == first.kind and job_of(each) not in self.moves:
                put(self.moves, job_of(each), Move(place, each, moment.now), MAX_MOVES)
        yield Verdict(State.PAUSED, Cause.HANG, {}, stuck, first.kind, is_open=True, vacate=vacate)

    def _of_moves(self, moment: Moment, place: Place) -> Iterator[Verdict]:
        since = moment.evidence.record(place).counts_from
        moves = [each for each in self.moves.values() if each.place == place and each.time > since]
        if not moves:
            return
        kind, ended = moves[0].run.kind, [each for each in moves if each.rerun_seconds is not None]
        if quick := [each for each in ended if (each.rerun_seconds or 0) < each.quick_seconds]:
            numbers: dict[str, float] = {
                "stuck_jobs": len(moves),
                "seconds_stuck": round(quick[0].time - quick[0].run.started),
                "seconds_elsewhere": round(quick[0].rerun_seconds or 0),
            }
            yield Verdict(State.EXCLUDED, Cause.HANG, numbers, [m.run for m in quick], kind)
        reruns = (a for a in moment.evidence.all_running(kind) if place not in places_of(a))
        ages = {job_of(each): moment.now - each.started for each in reruns}
        if any(
            ages.get(job_of(each.run), 0.0) < each.quick_seconds
            and moment.now - each.time < moment.settings.max_wait_seconds
            for each in moves
            if each not in ended
        ):
            runs = [each.run for each in moves]
            yield Verdict(State.PAUSED, Cause.HANG, {}, runs, kind, is_open=True, vacate=True)

    def _stuck(self, moment: Moment) -> list[Attempt]:
        if not moment.stuck:
            running = moment.evidence.all_running()
            moment.stuck.extend(each for each in running if self._is_stuck(moment, each, SLOWER))
        return [each for each in moment.stuck if job_of(each) not in self.moves]

    def _is_stuck(self, moment: Moment, run: Attempt, ratio: float) -> bool:
        kind = moment.evidence.kinds.get(run.kind)
        if kind is None or kind.longest is None:
            return False
        is_long = moment.now - run.started >= max(PUSH, ratio * kind.longest)
        return is_long and job_of(run) not in self.moves
