"""An account as plain text, for a terminal or a file."""

from __future__ import annotations

from collections.abc import Iterator

from dagwarden.report import account_words
from dagwarden.report.account import Account
from dagwarden.report.account_words import Table
from dagwarden.status import words
from dagwarden.status.units import moment, plain

WIDEST_COLUMN = 40  # a longer cell pushes its own row out of line, and no other


def text(account: Account) -> str:
    return "".join(plain(line) + "\n" for line in _lines(account))


def _lines(account: Account) -> Iterator[str]:
    yield f"{words.title(account.id, account.plain)}: {account.summary}"
    yield f"{account.file}, on {account.access_point}"
    until = f"to {moment(account.ended)}" if account.ended else f"until {moment(account.time)}"
    yield from (f"From {moment(account.started)} {until}", "")
    yield from account_words.totals(account)
    yield from account.notes
    yield from _table(account_words.failed_nodes(account))
    if account.stderr:
        yield from ("", *account.stderr.split("\n"))
    yield from _table(account_words.pools(account))
    yield from _table(account_words.exclusions(account))
    for ticket in account.tickets:
        yield from ("", f"---- Ticket for {ticket.place} ----")
        yield from ticket.text.split("\n")


def _table(table: Table) -> Iterator[str]:
    if not table.rows:
        return
    rows = [[head.upper() for head in table.heads], *(list(map(plain, r)) for r in table.rows)]
    widths = [min(max(map(len, column)), WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    yield from ("", table.title)
    for row in rows:
        cells = (
            cell.rjust(width) if index in table.numeric else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield ("  " + "  ".join(cells)).rstrip()
    if table.unlisted:
        yield f"  {table.rest}"
