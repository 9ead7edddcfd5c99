"""The last line of stderr of the job that speaks for each group of failures. It is private."""

from __future__ import annotations

from pathlib import Path

import msgspec

from dagwarden.state.stored import Stored

FILE = "quotes.json"


class Quotes(msgspec.Struct):
    lines: dict[str, str] = {}  # by `FailureGroup.run`


def load(folder: Path) -> dict[str, str]:
    return (Stored(folder / FILE, Quotes).load_if_sound() or Quotes()).lines


def save(folder: Path, lines: dict[str, str]) -> None:
    Stored(folder / FILE, Quotes, sync=False).save(Quotes(lines))
