"""The table as a picture: a panel for each figure, a row for each scenario."""

from __future__ import annotations

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from bench.simulator.run import ALONE, OURS
from bench.simulator.summary import Summaries

# Marker, colour, and an offset within the row so that equal values all show.
STYLES = {
    "none": ("x", "#777777", -0.36),
    "stock recipe": ("s", "#56b4e9", -0.26),
    "threshold": ("^", "#e69f00", -0.16),
    "Envoy": ("v", "#009e73", 0.2),
    "Spark": ("D", "#cc79a7", 0.33),
    ALONE: ("o", "#0072b2", 0.1),
    OURS: ("o", "#000000", 0.0),
}
# The figure, its title, and the value below which its axis is linear.
PANELS = (
    ("waste", "Wasted attempts", 10.0),
    ("blocked_percent", "Healthy slot time lost (%)", 1.0),
    ("nodes_lost", "Nodes lost to bad pools", 1.0),
)


def draw(summaries: Summaries, path: Path) -> None:
    figure = Figure(figsize=(13, 1.5 + 0.36 * len(summaries)), layout="constrained")
    panels = figure.subplots(1, len(PANELS), sharey=True, width_ratios=(5, 3, 4))
    for axes, (name, title, linear_below) in zip(panels, PANELS, strict=True):
        _draw_panel(axes, summaries, name)
        axes.set_xscale("symlog", linthresh=linear_below, linscale=0.6)
        axes.set_xlim(left=-0.2 * linear_below)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_title(title)
    panels[0].set_yticks(range(len(summaries)), list(summaries))
    panels[0].set_ylim(len(summaries) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=7)
    figure.supxlabel("Means over the seeds; further left is better", fontsize="medium")
    figure.savefig(path, dpi=100)


def _draw_panel(axes: Axes, summaries: Summaries, name: str) -> None:
    for row in range(0, len(summaries), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f1f1f1", zorder=0)
    for rule, (marker, color, offset) in STYLES.items():
        if rule not in next(iter(summaries.values())):
            continue
        values = [getattr(by_rule[rule], name) for by_rule in summaries.values()]
        rows = [row + offset for row in range(len(values))]
        axes.scatter(values, rows, 42 if rule == OURS else 22, color, marker=marker, label=rule)
    axes.grid(axis="x", color="#dddddd")
    axes.set_axisbelow(True)
