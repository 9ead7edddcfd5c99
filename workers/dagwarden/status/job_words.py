"""What the command line and the page both say of a DAG's jobs, and of what holds them back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from dagwarden.model import Restriction, State
from dagwarden.state.registration import Coverage, Phase
from dagwarden.status.snapshot import DagReport
from dagwarden.status.units import counted

MOST_NAMED = 5  # in a list, and of notes of one sort
STATE_PHRASES = {
    State.HEALTHY: "in full use",
    State.EXCLUDED: "excluded",
    State.PROBATION: "on probation",
    State.PAUSED: "paused",
}
UNLOGGED = {
    Coverage.LATE: (
        "These jobs share no text log, so dagwarden gave them one. A job that had started"
        " by then avoids excluded places, but is neither counted nor refunded."
    ),
    Coverage.NONE: "These jobs share no text log, and --observe adds none, so nothing is counted.",
}


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def jobs(dag: DagReport) -> str:
    """Such as "3 running, 4 held"."""
    return ", ".join(f"{number:,} {state}" for state, number in dag.jobs.items() if number)


def kinds(restriction: Restriction, dag: DagReport) -> str:
    """The jobs that a restriction for some kinds applies to."""
    nodes = [node for kind in restriction.kinds if (node := dag.kinds.get(kind))]
    if not nodes:
        return f"{counted(len(restriction.kinds), 'kind')} of job"
    unnamed = len(restriction.kinds) - len(nodes)
    rest = f" and {counted(unnamed, 'other kind')}" if unnamed else ""
    noun = "" if dag.plain else f"node{'s' * (len(nodes) > 1)} "
    return f"jobs like {noun}{some(nodes)}{rest}"


def notes(dag: DagReport) -> Iterator[str]:
    if dag.exclude and not dag.observing:
        yield f"Pools that get no job: {some(dag.exclude)}."
    if dag.unguarded:
        more = f" So do {len(dag.unguarded) - 1:,} more." if dag.unguarded[1:] else ""
        yield f"Not protected: {dag.unguarded[0]}{more}"
    if dag.coverage in UNLOGGED:
        yield UNLOGGED[dag.coverage]
    yield from _first(_holds(dag), "cause of holds", "causes of holds")
    if dag.phase is Phase.RUNNING:
        yield from _first(_pauses(dag), "reason for a pause", "reasons for pauses")
    yield from _first(_kinds(dag), "such place", "such places")


def _first(lines: Sequence[str], one: str, many: str) -> Iterator[str]:
    yield from lines[:MOST_NAMED]
    if rest := len(lines[MOST_NAMED:]):
        yield f"`dagwarden status --json` has {rest:,} more {one if rest == 1 else many}."


def _holds(dag: DagReport) -> list[str]:
    return [
        f"{counted(hold.jobs, 'job')} held with code {hold.label}: {hold.reason}"
        for hold in dag.holds
    ]


def _pauses(dag: DagReport) -> list[str]:
    by_reason = defaultdict(list)
    for pause in dag.pauses:
        by_reason[pause.reason].append(str(pause.place))
    return [
        f"Paused: {some(sorted(places))}. {'For each: ' * (len(places) > 1)}{reason}"
        for reason, places in by_reason.items()
    ]


def _kinds(dag: DagReport) -> list[str]:
    return [
        f"{each.place} is {STATE_PHRASES[each.state]} only for {kinds(each, dag)}."
        for each in (*dag.restrictions, *dag.pauses)
        if each.kinds
    ]
