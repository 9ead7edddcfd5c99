"""`dagwarden replay`."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import click

from dagwarden.config import load_settings
from dagwarden.errors import DagError
from dagwarden.model import Decision, Outcome, Place, State
from dagwarden.pipeline.replay import Replay, SlotTime
from dagwarden.state.home import Home
from dagwarden.status import words
from dagwarden.status.units import hours, span

MOST_POOLS = 5


@click.command("replay")
@click.argument("log", type=click.Path(path_type=Path))
@click.option("--pool-attribute", metavar="NAME", help="The machine attribute that names pools.")
@click.option("--rule", type=click.Choice(["peers", "threshold"]), help="How to tell a bad pool.")
@click.option("--json", "as_json", is_flag=True, help="For scripts.")
def command(log: Path, as_json: bool, **flags: Any) -> None:
    """Tell from an old event log when each pool would have been excluded."""
    settings = load_settings(Home.locate().settings, log, flags)
    try:
        replay = Replay(log, settings)
    except OSError as error:
        problem = f"Cannot read this log ({error.strerror})."
        raise DagError(problem, "Check its name and permissions.", str(log)) from None
    if replay.machines.attribute is None:
        wanted = settings.pool_attribute or "pool names"
        click.echo(f"This log has no {wanted}, so hosts stand in for pools.", err=True)
    if as_json:
        click.echo(json.dumps(_as_data(replay)))
    else:
        for line in _as_lines(replay):
            click.echo("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line))


def _as_data(replay: Replay) -> dict[str, Any]:
    return {
        "pool_attribute": replay.machines.attribute,
        "avoidable_failures": replay.avoidable,
        "avoidable_evictions": replay.wasted_in[State.EXCLUDED, Outcome.NEUTRAL],
        "paused_attempts": _wasted_in(replay, State.PAUSED),
        "slot_hours": asdict(_in_all(replay)),
        "pools": [
            {"name": name, "successes": ends[Outcome.SUCCESS], "failures": ends[Outcome.FAILURE]}
            | {"evictions": replay.evictions[name], "slot_hours": asdict(replay.slot_time[name])}
            for name, ends in sorted(replay.counts.items(), key=lambda item: item[0] or "")
        ],
        "decisions": [_decision(each) for each in replay.decisions if not each.place.is_trait],
        "traits": [_decision(each) for each in replay.decisions if each.place.is_trait],
        "pauses": [
            _place(each.place) | {"time": each.since, "reason": each.reason}
            for each in replay.pauses.values()
        ],
        "silences": [
            _place(each.place) | {"successes": each.successes, "nodes": each.nodes}
            for each in replay.silences
        ],
    }


def _decision(decision: Decision) -> dict[str, Any]:
    names = "time", "state", "until", "reason"
    return _place(decision.place) | {name: getattr(decision, name) for name in names}


def _place(place: Place) -> dict[str, Any]:
    return place.trait._asdict() if place.trait and place.is_trait else place.as_json()


def _as_lines(replay: Replay) -> list[str]:
    changes = [(each.since, each.place, "paused", each.reason) for each in replay.pauses.values()]
    changes += [(each.time, each.place, each.state, each.reason) for each in replay.decisions]
    story = [
        f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(when))}  "
        f"+{span(when - replay.began)}  {place.in_full}: {words.change(state)}. {reason}"
        for when, place, state, reason in sorted(changes, key=lambda change: change[0])
    ]
    return [" ".join(_summary(replay)), *_costliest(replay), *[""] * bool(story), *story]


def _summary(replay: Replay) -> Iterator[str]:
    attempts, in_all = sum(ends.total() for ends in replay.counts.values()), _in_all(replay)
    failures = sum(ends[Outcome.FAILURE] for ends in replay.counts.values())
    evicted = f", {evictions} evicted" if (evictions := replay.evictions.total()) else ""
    yield f"{attempts} attempts, {failures} failed{evicted}."
    if paused := _wasted_in(replay, State.PAUSED):
        yield f"{paused} of those began during a pause."
    if any(each.state is State.EXCLUDED for each in replay.decisions):
        yield f"{_wasted_in(replay, State.EXCLUDED)} of those began during an exclusion."
    else:
        yield "Nothing would have been excluded."
    yield f"Slot hours: {hours(in_all.useful)} useful, {hours(in_all.lost)} lost,"
    yield f"{hours(in_all.avoidable)} of those avoidable."


def _costliest(replay: Replay) -> Iterator[str]:
    pools = [p for p, ends in replay.counts.items() if ends[Outcome.FAILURE] + replay.evictions[p]]
    for pool in sorted(pools, key=lambda pool: -replay.slot_time[pool].lost)[:MOST_POOLS]:
        ends, lost = replay.counts[pool], hours(replay.slot_time[pool].lost)
        yield (
            f"{pool or 'An unknown pool'}: {replay.evictions[pool]} of {ends.total()} attempts "
            f"evicted, {ends[Outcome.FAILURE]} failed, {ends[Outcome.SUCCESS]} succeeded. "
            f"Slot hours lost: {lost}."
        )


def _in_all(replay: Replay) -> SlotTime:
    return SlotTime(*map(sum, zip(*map(astuple, replay.slot_time.values()), strict=True)))


def _wasted_in(replay: Replay, state: State) -> int:
    return replay.wasted_in[state, Outcome.FAILURE] + replay.wasted_in[state, Outcome.NEUTRAL]
