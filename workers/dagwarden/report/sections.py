"""The totals and tables of an account, which its text and its HTML file share."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dagwarden.model import State
from dagwarden.report.account import Account, FailedNode
from dagwarden.status import words
from dagwarden.status.pool import total
from dagwarden.status.spells import Spell
from dagwarden.status.units import counted, hours, moment, some, span

MOST_ROWS = 1000  # of a table; the JSON has them all
FEW_ROWS, MOST_CAUSES = 10, 5  # more failed nodes than that are also summed up by cause
FIGURES = (
    *("Attempts", "OK", "Run time", "Failed", "Fails in"),
    *("Evicted", "Slot hours wasted", "Refunds"),
)


class Table(NamedTuple):
    title: str
    heads: Sequence[str]
    all_rows: Sequence[Sequence[str]]
    numeric: range = range(0)

    @property
    def rows(self) -> Sequence[Sequence[str]]:
        return self.all_rows[:MOST_ROWS]

    @property
    def rest(self) -> str:
        more = len(self.all_rows) - MOST_ROWS
        return f"and {more:,} more; `dagwarden report --json` has them all." if more > 0 else ""


def totals(account: Account) -> Iterator[str]:
    whole = total(account.pools)
    evicted = f", {whole.evictions:,} evicted" if whole.evictions else ""
    yield (
        f"{counted(whole.attempts, 'attempt')}: {whole.successes:,} succeeded, {whole.failures:,}"
        f" failed{evicted}. Slot hours wasted: {hours(whole.wasted_slot_hours)}."
    )
    if account.decisions is not None:
        excluded = [f"{each.attribute} {each.value}" for each in account.traits]
        excluded += _spells(account, State.EXCLUDED)
        tried = some(sorted(_spells(account, State.PROBATION).keys() - excluded))
        yield (
            f"Excluded: {some(excluded) or 'nothing'}.{tried and f' Put on probation: {tried}.'}"
            f" Refunded: {counted(whole.refunds, 'failure')}."
        )
    if len(account.failed_nodes) > FEW_ROWS:
        causes = Counter(each.cause for each in account.failed_nodes).most_common(MOST_CAUSES)
        noun = "job" if account.plain else "node"
        yield from (f"{counted(number, noun)} failed: {cause}" for cause, number in causes)


def failed_nodes(failed: Sequence[FailedNode], plain: bool, ended: float | None) -> Table:
    title = "Failed nodes" if ended else "Nodes whose latest try failed"
    title, first = ("Failed jobs", 1) if plain else (title, 0)
    rows = [
        (each.node, each.job or "-", each.pool or "-", each.host or "-", each.cause)[first:]
        for each in failed
    ]
    return Table(f"{title} ({len(rows):,})", ("Node", "Job", "Pool", "Host", "Cause")[first:], rows)


def silences(account: Account) -> Table:
    rows = []
    for each in account.silences:
        rest = each.successes - len(each.nodes)
        nodes = ", ".join(each.nodes) + f" and {rest:,} more" * (rest > 0)
        rows.append((str(each.place), f"{each.successes:,}", nodes))
    heads = "Place", "Successes", "Jobs" if account.plain else "Nodes"
    return Table("Successes that were too quick", heads, rows, range(1, 2))


def pools(account: Account) -> Table:
    rows = []
    for pool in account.pools:
        figures = words.figures(pool) | ({"Refunds": "?"} if account.decisions is None else {})
        rows.append((pool.name or words.NO_POOL, *(figures[h] for h in FIGURES), pool.cause or ""))
    return Table("Pools", ("Pool", *FIGURES, "Commonest cause"), rows, range(1, len(FIGURES) + 1))


def exclusions(account: Account) -> Table:
    rows = []
    for place, spells in _spells(account, State.EXCLUDED).items():
        first, seconds = spells[0].decision, sum(end - each.time for each, end in spells)
        rows.append((place, moment(first.time), str(len(spells)), span(seconds), first.reason))
    return Table("Exclusions", ("Place", "First", "Times", "In all", "Why"), rows, range(2, 4))


def _spells(account: Account, state: State) -> dict[str, list[Spell]]:
    """By the name of their place."""
    found = defaultdict(list)
    for spell in account.spells():
        if spell.decision.state is state:
            found[spell.decision.place.in_full].append(spell)
    return found
