"""Run every rule through the scenarios, and print the table of docs/simulation.md."""

from __future__ import annotations

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import click

from bench.simulator.batch import Batch
from bench.simulator.run import RULES
from bench.simulator.scenarios import REFERENCE, SCENARIOS
from bench.simulator.summary import Summary, details, table

FIRST_REPORTED_SEED = 1000  # the rule was tuned on seeds below this


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=200, show_default=True)
@click.option("--first-seed", default=FIRST_REPORTED_SEED, show_default=True)
@click.option("--scenario", "names", multiple=True, type=click.Choice(list(SCENARIOS)))
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Write a PNG.")
@click.option(
    "--runs",
    type=click.Path(file_okay=False, path_type=Path),
    default=".tools/simulation",
    show_default=True,
    help="Where finished runs are kept.",
)
def main(
    seeds: int, first_seed: int, names: tuple[str, ...], plot: Path | None, runs: Path
) -> None:
    chosen = range(first_seed, first_seed + seeds)
    summaries = {}
    with ProcessPoolExecutor() as workers:
        batch = Batch(workers, runs)
        for name in names or SCENARIOS:
            summaries[name] = {
                rule: Summary.of(batch.results(SCENARIOS[name], rule, chosen)) for rule in RULES
            }
            print(details(name, summaries[name]), file=sys.stderr)
        _print_calibration(batch, chosen)
    print(table(summaries))
    if plot is not None:
        from bench.simulator.plot import draw  # matplotlib is an optional extra

        draw(summaries, plot)


def _print_calibration(batch: Batch, seeds: range) -> None:
    """The runs that have been measured on a real pool."""
    for rule, scan in (("none", 1.0), ("none", 5.0), ("stock recipe", 1.0)):
        found = Summary.of(batch.results(replace(REFERENCE, scan_seconds=scan), rule, seeds))
        figures = f"{found.waste:.1f} wasted, {found.nodes_lost:.1f} nodes lost"
        print(f"reference, {rule}, {scan:.0f} s log scan: {figures}", file=sys.stderr)


if __name__ == "__main__":
    main()
