"""Redraws the paper's Figure 2 from an experiment's runs."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, PercentFormatter, ScalarFormatter

# Okabe and Ito's colours, and a marker for each so that gray print works too.
_LINES = {
    "iastaple-plus": ("iastaple-plus", "#0072b2", "o"),
    "iastaple": ("iastaple", "#009e73", "s"),
    "staple": ("staple", "#d55e00", "^"),
    "staple-clean": ("staple, specks removed", "#e69f00", "v"),
    "vote": ("vote", "#888888", "x"),
}
_PANELS = {
    "accuracy": "Pixel accuracy",
    "f1": "F1",
    "under_percent": "Under-segmented cells (%)",
    "over_percent": "Over-segmented cells (%)",
    "voi": "Variation of information (bits)",
}


def draw_figure(runs: pd.DataFrame, title: str) -> Figure:
    """The mean over the draws, in a band from their lowest to their highest value."""
    figure = Figure(figsize=(13, 8.5), dpi=100, layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = iter(figure.subplots(3, 4).flat)
    for name, caption in _PANELS.items():
        _plot(next(panels), runs, name, f"{caption}\nwhole image")
        _plot(next(panels), runs, f"{name}_c", f"{caption}\nannotated area (-c)")
    ranking, key = panels
    _plot(ranking, runs, "rank_difference", "Mean rank difference\nof the workers")
    key.set_axis_off()
    key.legend(
        *ranking.get_legend_handles_labels(),
        loc="center",
        frameon=False,
        title="Lines are means, and\nbands span the draws.\n",
    )
    return figure


def _plot(axes: Axes, runs: pd.DataFrame, name: str, title: str) -> None:
    for order, (method, (label, colour, marker)) in enumerate(_LINES.items()):
        values = runs[runs.method == method].groupby("fraction")[name]
        if values.ngroups:
            mean = values.mean()
            axes.plot(mean, color=colour, marker=marker, ms=4, label=label, zorder=10 - order)
            axes.fill_between(mean.index, values.min(), values.max(), fc=colour, alpha=0.13)
    if "percent" in name and runs[name].max() > 10:
        # Linear below 1% and logarithmic above, since the methods lie decades apart.
        axes.set_yscale("symlog", linthresh=1, linscale=0.5)
        axes.yaxis.set_major_locator(FixedLocator([0, 1, 2, 5, 10, 20, 50, 100, 200, 500]))
        axes.yaxis.set_major_formatter(ScalarFormatter())
    if not name.startswith(("accuracy", "f1")):
        axes.set_ylim(bottom=0)
    axes.set_title(title, fontsize=10)
    axes.set_xlabel("Share of the tasks", fontsize=9)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.tick_params(labelsize=9)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
