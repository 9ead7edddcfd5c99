"""`dagwarden doctor`."""

from __future__ import annotations

from collections import Counter

import click

from dagwarden.doctor.checkup import examine
from dagwarden.doctor.finding import Grade
from dagwarden.state.home import Home
from dagwarden.status.lines import line
from dagwarden.status.terminal import Terminal
from dagwarden.status.units import counted

STYLES = {Grade.OK: "green", Grade.WARN: "yellow", Grade.FAIL: "bold red"}


@click.command("doctor")
@click.option("--pool-attribute", metavar="NAME", help="Check this attribute, not the settings'.")
def command(pool_attribute: str | None) -> None:
    """Check the set-up, and name the remedy for each fault."""
    terminal, grades = Terminal(), Counter[Grade]()
    for topic, (grade, text, remedy) in examine(Home.locate(), pool_attribute):
        grades[grade] += 1
        terminal.show([line((f"{grade:<6}", STYLES[grade]), (f"{topic:<10}", "bold"), text)])
        if remedy:
            terminal.show([line(f"{'':<16}{remedy}")])
    faults, warnings = counted(grades[Grade.FAIL], "fault"), counted(grades[Grade.WARN], "warning")
    click.echo(f"\n{faults}, {warnings}.")
    if grades[Grade.FAIL]:
        raise SystemExit(1)
