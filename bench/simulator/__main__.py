"""Run the rules through the scenarios, and print the tables of docs/simulation.md."""

from __future__ import annotations

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from bench.simulator import report
from bench.simulator.batch import Batch
from bench.simulator.run import OURS, RULES
from bench.simulator.scenarios import HUGE, SCENARIOS
from bench.simulator.summary import Summaries, Summary

FIRST_REPORTED_SEED = 1000  # tune on seeds below this


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=200, show_default=True)
@click.option(
    "--huge-seeds",
    type=click.IntRange(0),
    default=5,
    show_default=True,
    help=f'The most seeds for "{HUGE.name}". 0 leaves it out.',
)
@click.option("--first-seed", default=FIRST_REPORTED_SEED, show_default=True)
@click.option("--scenario", "names", multiple=True, type=click.Choice(list(SCENARIOS)))
@click.option("--rule", "rules", multiple=True, type=click.Choice(list(RULES)))
@click.option("--compact", is_flag=True, help="Print one line for each scenario, and no tables.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Write a PNG.")
@click.option(
    "--runs",
    type=click.Path(file_okay=False, path_type=Path),
    default=".tools/simulation",
    show_default=True,
    help="Where finished runs are kept.",
)
def main(
    *,
    seeds: int,
    huge_seeds: int,
    first_seed: int,
    names: tuple[str, ...],
    rules: tuple[str, ...],
    compact: bool,
    plot: Path | None,
    runs: Path,
) -> None:
    counts = {name: min(seeds, huge_seeds) if name == HUGE.name else seeds for name in SCENARIOS}
    chosen = {n: range(first_seed, first_seed + counts[n]) for n in names or counts if counts[n]}
    if not chosen:
        raise click.UsageError("--huge-seeds 0 leaves no scenario to run.")
    summaries = _run(chosen, rules or tuple(RULES), runs, compact)
    if not compact:
        _print_tables(summaries, seeds)
    if plot is not None:
        from bench.simulator.plot import draw  # matplotlib is an optional extra

        draw(summaries, plot)


def _run(chosen: dict[str, range], rules: tuple[str, ...], runs: Path, compact: bool) -> Summaries:
    summaries: dict[str, dict[str, Summary]] = {}
    describe, stream = (report.line, sys.stdout) if compact else (report.details, sys.stderr)
    with ProcessPoolExecutor() as workers:
        batch = Batch(workers, runs)
        for name, seeds in chosen.items():
            scenario = SCENARIOS[name]
            by_rule = {rule: Summary.of(batch.results(scenario, rule, seeds)) for rule in rules}
            if not summaries:
                print(
                    f"Figures are of {'/'.join(report.compared_rules(by_rule))}.", file=sys.stderr
                )
            print(describe(scenario, by_rule), file=stream, flush=True)
            summaries[name] = by_rule
    return summaries


def _print_tables(summaries: Summaries, seeds: int) -> None:
    print(report.table(summaries))
    if OURS in next(iter(summaries.values())):
        print(f"\n{report.our_table(summaries)}")
    for name, by_rule in summaries.items():
        if (fewer := next(iter(by_rule.values())).seeds) < seeds:
            print(f'\n"{name}" took {fewer} seeds, and the others {seeds}.')


if __name__ == "__main__":
    main()
