"""`python -m bench [NAME ...]` prints the table of docs/figures.md. Run it on an idle machine."""

import importlib
import os
import sys

BENCHMARKS = (
    "shim",
    "prepare",
    "submit",
    "pipeline",
    "steady",
    "push",
    "many_hosts",
    "footprint",
    "scale",
    "dagman",
    "reference",
    "overhead",
)

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"No benchmark is called {min(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start\n")
print("| measure | figure | baseline | target | met |\n|---|---|---|---|---|")
for name in sys.argv[1:] or BENCHMARKS:
    for row in importlib.import_module(f"bench.{name}").measure():
        met = "yes" if row.met else "**no**"
        print(
            f"| {row.measure} | {row.figure} | {row.baseline} | {row.target} | {met} |", flush=True
        )
