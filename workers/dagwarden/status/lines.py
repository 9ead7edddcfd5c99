"""Lines and tables of text. All text from outside comes through `line` or `columns`."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from dagwarden.status.units import plain

STYLES = {
    "excluded": "bold red",
    "probation": "yellow",
    "failing": "red",
    "paused": "magenta",
    "healthy": "green",
    "trusted": "cyan",
    "heading": "bold",
    "ours": "magenta",
    "trouble": "yellow",
    "yours": "bold red",
}
WIDEST_COLUMN = 40  # a longer cell is cut, or pushes its own row out of line and no other
Cell = str | tuple[str, str]  # text, or text and style


def line(*cells: Cell) -> Text:
    return Text.assemble(*map(_cleaned, cells))


def columns(
    rows: Sequence[Sequence[Cell]], numeric: Container[int] = (), width: int | None = None
) -> Iterator[Text]:
    """Rich's tables take many seconds over the 11,000 rows that pools of one machine can make."""
    cleaned = [[_cleaned(cell) for cell in row] for row in rows]
    widths = [
        min(max(cell_len(text) for text, _ in column), WIDEST_COLUMN)
        for column in zip(*cleaned, strict=True)
    ]
    for row in cleaned:
        shown = Text()
        for index, (text, style) in enumerate(row):
            if width and index < len(row) - 1 and cell_len(text) > WIDEST_COLUMN:
                text = set_cell_size(text, WIDEST_COLUMN - 1) + "…"
            gap = " " * (widths[index] - cell_len(text))
            shown.append("  " + (gap + text if index in numeric else text + gap), style)
        shown.rstrip()
        if width:
            shown.truncate(width, overflow="ellipsis")
        yield shown


def _cleaned(cell: Cell) -> tuple[str, str]:
    text, style = (cell, "") if isinstance(cell, str) else cell
    return plain(text), style
