"""An account as plain text, for a terminal or a file."""

from __future__ import annotations

from collections.abc import Iterator

from dagwarden.report import sections
from dagwarden.report.account import Account
from dagwarden.status import words
from dagwarden.status.answers import lines
from dagwarden.status.lines import columns
from dagwarden.status.units import moment, plain


def text(account: Account) -> str:
    return "".join(plain(line) + "\n" for line in _lines(account))


def _lines(account: Account) -> Iterator[str]:
    yield f"{words.title(account.id, account.plain)}: {account.summary}"
    yield f"{account.file}, on {account.access_point}"
    until = f"to {moment(account.ended)}" if account.ended else f"until {moment(account.time)}"
    yield from (f"From {moment(account.started)} {until}", "")
    if account.answers:
        yield from (*(text for text, _ in lines(account.answers)), "")
    yield from sections.totals(account)
    yield from account.notes
    yield from _table(sections.failed_nodes(account.failed_nodes, account.plain, account.ended))
    if account.stderr:
        yield from ("", *account.stderr.split("\n"))
    yield from _table(sections.silences(account))
    yield from _table(sections.pools(account))
    yield from _table(sections.exclusions(account))
    for ticket in account.tickets:
        yield from ("", f"---- Ticket for {ticket.place} ----", *ticket.text.split("\n"))


def _table(table: sections.Table) -> Iterator[str]:
    if table.rows:
        rows = [[head.upper() for head in table.heads], *table.rows]
        yield from ("", table.title, *(row.plain for row in columns(rows, table.numeric)))
    if table.rest:
        yield f"  {table.rest}"
