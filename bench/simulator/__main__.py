"""Run every rule through the scenarios, and print the table of docs/simulation.md."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

import click

from bench.simulator.run import RULES, simulate
from bench.simulator.scenarios import HUGE, REFERENCE, SCENARIOS
from bench.simulator.summary import Summary, details, table
from bench.simulator.world import Scenario

FIRST_REPORTED_SEED = 1000  # the rule was tuned on seeds below this


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=200, show_default=True)
@click.option("--huge-seeds", type=click.IntRange(1), default=5, help=f"For {HUGE.name}.")
@click.option("--first-seed", default=FIRST_REPORTED_SEED, show_default=True)
@click.option("--scenario", "names", multiple=True, type=click.Choice(list(SCENARIOS)))
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Write a PNG.")
def main(
    seeds: int, huge_seeds: int, first_seed: int, names: tuple[str, ...], plot: Path | None
) -> None:
    summaries = {}
    for name in names or SCENARIOS:
        count = min(seeds, huge_seeds) if name == HUGE.name else seeds
        chosen = range(first_seed, first_seed + count)
        summaries[name] = {rule: _summary(SCENARIOS[name], rule, chosen) for rule in RULES}
        print(details(name, summaries[name]), file=sys.stderr)
    _print_calibration(range(first_seed, first_seed + seeds))
    print(table(summaries))
    if plot is not None:
        from bench.simulator.plot import draw  # matplotlib is an optional extra

        draw(summaries, plot)


def _summary(scenario: Scenario, rule: str, seeds: range) -> Summary:
    return Summary.of([simulate(scenario, RULES[rule], seed) for seed in seeds])


def _print_calibration(seeds: range) -> None:
    """The runs that have been measured on a real pool."""
    for rule, scan in (("none", 1.0), ("none", 5.0), ("stock recipe", 1.0)):
        found = _summary(replace(REFERENCE, scan_seconds=scan), rule, seeds)
        figures = f"{found.waste:.1f} wasted, {found.nodes_lost:.1f} nodes lost"
        print(f"reference, {rule}, {scan:.0f} s log scan: {figures}", file=sys.stderr)


if __name__ == "__main__":
    main()
