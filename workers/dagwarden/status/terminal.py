"""Writes lines to a terminal or a pipe."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from dagwarden.status.lines import line


class Terminal:
    def __init__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a locale may be narrower than names
        self._console = Console(markup=False, emoji=False, highlight=False)

    @property
    def width(self) -> int | None:
        """A pipe has none."""
        return self._console.width if self._console.is_terminal else None

    def show(self, lines: Iterable[Text] | str) -> None:
        lines = map(line, lines.splitlines()) if isinstance(lines, str) else lines
        if self._console.is_terminal:
            for each in lines:
                self._console.print(each, soft_wrap=True)
        else:
            self._console.file.writelines(each.plain + "\n" for each in lines)
            self._console.file.flush()

    def show_each(self, frames: Iterable[Iterable[Text]], in_place: bool) -> None:
        if in_place and self._console.is_interactive:
            with Live(console=self._console, auto_refresh=False) as live:
                for frame in frames:
                    live.update(Group(*frame), refresh=True)
        else:
            for number, frame in enumerate(frames):
                self.show([Text(), *frame] if number else frame)
