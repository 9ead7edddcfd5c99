"""Names, numbers and times, as people read them."""

from __future__ import annotations

import time
from collections.abc import Sequence

MOST_NAMED = 5


def plain(text: object) -> str:
    """One line that cannot steer a terminal, turn the writing's direction, or fail to encode."""
    line = str(text)
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = MOST_NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def hours(number: float) -> str:
    """Only none is 0."""
    if 0 < number < 0.001:
        return "<0.001"
    return f"{number:,.{3 if number < 1 else 1}f}" if number else "0"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def span(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f} s".replace(".0", "")
    if (whole := round(seconds)) < 120:
        return f"{whole} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{hours // 24} d {hours % 24} h".removesuffix(" 0 h")
    return f"{hours} h {minutes} min".removeprefix("0 h ").removesuffix(" 0 min")


def moment(when: float) -> str:
    """In UTC, since it may go to a site in another zone."""
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(when))


def clock(when: float) -> str:
    return time.strftime("%H:%M:%S", time.gmtime(when))
