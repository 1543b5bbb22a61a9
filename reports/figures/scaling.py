"""Cost and gain against the number of targets: the paper's Figures 3, 6 and 7."""

from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from tabpfn_mt.reports.figures.style import (
    BLUE,
    GREEN,
    GREY,
    PLAIN,
    VERMILION,
    Looks,
    add_legend,
    label_in_margin,
    new_figure,
    short,
    styled,
)

_SERIES = ((VERMILION, "v", ":"), (GREY, "s", "-."), (GREEN, "o", "--"), (BLUE, "^", "-"))


@styled()
def scaling_figure(costs: pd.Series, label: str, unit: str, looks: Looks) -> Figure:
    """`costs` is indexed by (model, targets). Each line is named at its end, so that twenty can be told apart."""
    lines = costs[costs > 0].unstack("model")
    figure = new_figure(height=max(3.4, 1.2 + 0.18 * lines.shape[1]))
    axes = figure.add_subplot(yscale="log")
    ends = {}
    for name in lines:
        line, look = lines[name].dropna(), looks.get(name, PLAIN)
        axes.plot(line, color=look.colour, marker=look.marker, linestyle=look.line, markersize=3.5, linewidth=1.1)
        ends[name] = {"x": line.index[-1], "y": line.iloc[-1]}
    axes.set(xlabel="Targets", ylabel=label, xticks=lines.index)
    narrow = lines.max(axis=None) < 30 * lines.min(axis=None)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,), numticks=12))
    axes.yaxis.set_major_formatter(EngFormatter(unit) if unit else "{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(axis="y")
    label_in_margin(axes, pd.DataFrame(ends).T, looks)
    add_legend(axes, {name: looks[name] for name in ends}, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


@styled()
def gain_figure(gains: pd.DataFrame, baseline: str) -> Figure:
    """A panel per model and a line per correlation; the bars are standard errors over the synthetic tables."""
    models = sorted(gains["model"].unique())
    figure = new_figure(height=3.2)
    panels = figure.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for axes, model in zip(panels, models, strict=True):
        by_correlation = gains[gains["model"] == model].groupby("correlation")
        axes.axhline(0, color="#BBBBBB", linewidth=0.8)
        for place, ((correlation, own), (colour, marker, line)) in enumerate(zip(by_correlation, cycle(_SERIES))):
            summary = own.groupby("targets")["gain"].agg(["mean", "sem"])
            dodged = summary.index + 0.06 * (place - (len(by_correlation) - 1) / 2)
            style = {"color": colour, "marker": marker, "linestyle": line, "markersize": 4, "elinewidth": 0.7}
            axes.errorbar(dodged, summary["mean"], summary["sem"].fillna(0), label=f"{correlation:g}", **style)
        axes.set(title=short(model), xlabel="Targets", xticks=sorted(gains["targets"].unique()))
    panels[0].set_ylabel(f"ROC AUC gain over {baseline} (%)")
    panels[-1].legend(title="Correlation", loc="center left", bbox_to_anchor=(1, 0.5), handlelength=3)
    return figure
