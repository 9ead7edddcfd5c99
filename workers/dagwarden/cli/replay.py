"""`dagwarden replay`."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from dagwarden.config import load_settings
from dagwarden.errors import DagError
from dagwarden.model import Outcome, State
from dagwarden.pipeline.replay import Replay
from dagwarden.state.home import Home

MOST_EVICTING_POOLS = 5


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
        "pools": [
            {"name": name, "successes": ends[Outcome.SUCCESS], "failures": ends[Outcome.FAILURE]}
            | {"evictions": replay.evictions[name]}
            for name, ends in sorted(replay.counts.items(), key=lambda item: item[0] or "")
        ],
        "decisions": [
            each.place._asdict()
            | {"time": each.time, "state": each.state, "until": each.until, "reason": each.reason}
            for each in replay.decisions
        ],
        "pauses": [
            each.place._asdict() | {"time": each.since, "reason": each.reason}
            for each in replay.pauses.values()
        ],
    }


def _as_lines(replay: Replay) -> list[str]:
    changes = [(each.since, each.place, each.state, each.reason) for each in replay.pauses.values()]
    changes += [(each.time, each.place, each.state, each.reason) for each in replay.decisions]
    lines = [
        f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(when))}  "
        f"+{when - replay.began:.0f} s  {place}: {state}. {reason}"
        for when, place, state, reason in sorted(changes, key=lambda change: change[0])
    ]
    lines += [
        f"{pool or 'An unknown pool'}: {count} of {replay.counts[pool].total()} attempts evicted."
        for pool, count in (+replay.evictions).most_common(MOST_EVICTING_POOLS)
    ]
    return [*lines, " ".join(_summary(replay))]


def _summary(replay: Replay) -> Iterator[str]:
    attempts = sum(ends.total() for ends in replay.counts.values())
    failures = sum(ends[Outcome.FAILURE] for ends in replay.counts.values())
    evicted = f", {evictions} evicted" if (evictions := replay.evictions.total()) else ""
    yield f"{attempts} attempts, {failures} failed{evicted}."
    if paused := _wasted_in(replay, State.PAUSED):
        yield f"{paused} of those began during a pause."
    if any(each.state is State.EXCLUDED for each in replay.decisions):
        yield f"{_wasted_in(replay, State.EXCLUDED)} of those began during an exclusion."
    else:
        yield "Nothing would have been excluded."


def _wasted_in(replay: Replay, state: State) -> int:
    return replay.wasted_in[state, Outcome.FAILURE] + replay.wasted_in[state, Outcome.NEUTRAL]
