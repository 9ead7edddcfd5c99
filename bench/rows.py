"""What each benchmark reports."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    measure: str
    figure: str
    baseline: str  # taken in the same run
    target: str
    met: bool
