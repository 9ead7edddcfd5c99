"""Lines for a terminal or a pipe. All text from outside comes through `line` or `columns`."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Iterator, Sequence, Set

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from dagwarden.status.units import plain

STYLES = {
    "excluded": "bold red",
    "probation": "yellow",
    "paused": "magenta",
    "healthy": "green",
    "trusted": "cyan",
}
WIDEST_COLUMN = 40  # a longer cell is cut, or pushes its own row out of line and no other
Cell = str | tuple[str, str]  # text, or text and style


def console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may be narrower than names
    return Console(markup=False, emoji=False, highlight=False)


def line(*cells: Cell) -> Text:
    return Text.assemble(*map(_cleaned, cells))


def columns(rows: Sequence[Sequence[Cell]], numeric: Set[int], cut: bool = False) -> Iterator[Text]:
    """Rich's tables take many seconds over the 11,000 rows that pools of one machine can make."""
    cleaned = [[_cleaned(cell) for cell in row] for row in rows]
    widths = [
        min(max(cell_len(text) for text, _ in column), WIDEST_COLUMN)
        for column in zip(*cleaned, strict=True)
    ]
    for row in cleaned:
        shown = Text(no_wrap=True, overflow="ellipsis")
        for index, (text, style) in enumerate(row):
            if cut and index < len(row) - 1 and cell_len(text) > WIDEST_COLUMN:
                text = set_cell_size(text, WIDEST_COLUMN - 1) + "…"
            gap = " " * (widths[index] - cell_len(text))
            shown.append("  " + (gap + text if index in numeric else text + gap), style)
        shown.rstrip()
        yield shown


def show(output: Console, lines: Iterable[Text], crop: bool = False) -> None:
    """With `crop`, a terminal gets rows cut to its width. A pipe always gets them whole."""
    if not output.is_terminal:
        output.file.writelines(each.plain + "\n" for each in lines)
        output.file.flush()
        return
    for each in lines:
        if crop and each.no_wrap:
            each.truncate(output.width, overflow="ellipsis")
        output.print(each, soft_wrap=True)


def _cleaned(cell: Cell) -> tuple[str, str]:
    text, style = (cell, "") if isinstance(cell, str) else cell
    return plain(text), style
