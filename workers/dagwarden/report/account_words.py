"""What the text and the HTML file both say of an account. Each escapes it in its own way."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from dagwarden.model import Place, State
from dagwarden.report.account import Account, Change, FailedNode, PoolAccount
from dagwarden.status.job_words import some
from dagwarden.status.units import counted, moment, span

MOST_ROWS = 1000  # of a table; the JSON has them all
FEW_ROWS, MOST_CAUSES = 10, 5  # more failed nodes than that are also summed up by cause
UNKNOWN = "(unknown)"


class Table(NamedTuple):
    title: str
    heads: tuple[str, ...]
    numeric: range
    rows: list[tuple[str, ...]]
    unlisted: int

    @property
    def rest(self) -> str:
        return f"and {self.unlisted:,} more; `dagwarden report --json` has them all."


def totals(account: Account) -> Iterator[str]:
    def total(name: str) -> int:
        return sum(getattr(pool, name) for pool in account.pools)

    evicted = f", {total('evictions'):,} evicted" if total("evictions") else ""
    wasted = hours(sum(pool.wasted_slot_hours for pool in account.pools))
    yield (
        f"{counted(total('attempts'), 'attempt')}: {total('successes'):,} succeeded,"
        f" {total('failures'):,} failed{evicted}. Slot hours wasted: {wasted}."
    )
    if account.decisions is not None:
        yield f"{_restricted(account)} Refunded: {counted(total('refunds'), 'failure')}."
    if len(account.failed_nodes) > FEW_ROWS:
        causes = Counter(each.cause for each in account.failed_nodes).most_common(MOST_CAUSES)
        noun = "job" if account.plain else "node"
        yield from (f"{counted(number, noun)} failed: {cause}" for cause, number in causes)


def _restricted(account: Account) -> str:
    excluded = list(map(str, _exclusions(account)))
    tried = {str(each.place) for each in account.decisions or () if each.state is State.PROBATION}
    rest = some(sorted(tried.difference(excluded)))
    return f"Excluded: {some(excluded) or 'nothing'}.{rest and f' Put on probation: {rest}.'}"


def hours(number: float) -> str:
    """Only none is 0."""
    if 0 < number < 0.001:
        return "<0.001"
    return f"{number:,.{3 if number < 1 else 1}f}" if number else "0"


def failed_nodes(account: Account) -> Table:
    nodes = account.failed_nodes
    title = "Failed nodes" if account.ended else "Nodes whose latest try failed"
    title, first = ("Failed jobs", 1) if account.plain else (title, 0)
    heads = ("Node", "Job", "Pool", "Host", "Cause")[first:]
    rows = [_failed_node(each)[first:] for each in nodes[:MOST_ROWS]]
    return Table(f"{title} ({len(nodes):,})", heads, range(0), rows, len(nodes) - len(rows))


def _failed_node(each: FailedNode) -> tuple[str, ...]:
    return each.node, each.job or "-", each.pool or "-", each.host or "-", each.cause


def pools(account: Account) -> Table:
    heads = (
        *("Pool", "Attempts", "OK", "Run time", "Failed", "Fails in", "Evicted"),
        *("Slot hours wasted", "Refunds", "Commonest cause"),
    )
    rows = [_pool(each, account) for each in account.pools[:MOST_ROWS]]
    return Table("Pools", heads, range(1, len(heads) - 1), rows, len(account.pools) - len(rows))


def _pool(pool: PoolAccount, account: Account) -> tuple[str, ...]:
    def mean(seconds: float | None) -> str:
        return "-" if seconds is None else span(seconds)

    return (
        pool.name or UNKNOWN,
        f"{pool.attempts:,}",
        f"{pool.successes:,}",
        mean(pool.seconds_to_success),
        f"{pool.failures:,}",
        mean(pool.seconds_to_failure),
        f"{pool.evictions:,}",
        hours(pool.wasted_slot_hours),
        "?" if account.decisions is None else f"{pool.refunds:,}",
        pool.cause or "",
    )


def exclusions(account: Account) -> Table:
    rows: list[tuple[str, ...]] = []
    for place, spells in _exclusions(account).items():
        first, seconds = spells[0][0], sum(seconds for _, seconds in spells)
        rows.append((str(place), moment(first.time), str(len(spells)), span(seconds), first.reason))
    return Table("Exclusions", ("Place", "First", "Times", "In all", "Why"), range(2, 4), rows, 0)


def _exclusions(account: Account) -> dict[Place, list[tuple[Change, float]]]:
    """Each with its length: until it lapsed, the next decision came, or the DAG ended."""
    histories = defaultdict(list)
    for change in account.decisions or ():
        histories[change.place].append(change)
    found = defaultdict(list)
    for place, history in histories.items():
        ends = [*(each.time for each in history[1:]), account.ended or account.time]
        for change, end in zip(history, ends, strict=True):
            if change.state is State.EXCLUDED:
                found[place].append((change, max(min(end, change.until or end) - change.time, 0)))
    return found
