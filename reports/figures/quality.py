"""Elo ratings, quality against time, and calibration."""

from math import ceil

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from tabpfn_mt.reports.figures.style import PLAIN, WIDTH, Looks, add_legend, label_in_margin, new_figure, short, styled

PANELS_PER_ROW = 5


@styled()
def elo_figure(ratings: pd.DataFrame, label: str, looks: Looks) -> Figure:
    figure = new_figure(height=1 + 0.19 * len(ratings))
    axes = figure.add_subplot()
    for place, (name, rating) in enumerate(ratings.iterrows()):
        look = looks.get(name, PLAIN)
        axes.plot([rating["low"], rating["high"]], [place, place], color=look.colour)
        axes.plot(rating["elo"], place, color=look.colour, marker=look.marker, markersize=5)
    axes.set_yticks(range(len(ratings)), [short(name) for name in ratings.index])
    axes.set(ylim=(len(ratings) - 0.4, -0.6), xlabel=f"Elo by {label}, with 95% interval")
    axes.grid()
    add_legend(axes, looks, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def pareto_front(seconds: pd.Series, quality: pd.Series) -> list[str]:
    """The models, fastest first, that are better than every model that is as fast."""
    ordered = pd.DataFrame({"seconds": seconds, "loss": -quality}).sort_values(["seconds", "loss"])["loss"]
    return list(ordered.index[ordered < ordered.cummin().shift(fill_value=float("inf"))])


@styled()
def pareto_figure(seconds: pd.Series, quality: pd.Series, label: str, looks: Looks) -> Figure:
    figure = new_figure(height=max(3.2, 1 + 0.18 * len(seconds)))
    axes = figure.add_subplot(xscale="log")
    points = pd.DataFrame({"x": seconds.clip(lower=1e-4), "y": quality})
    front = points.loc[pareto_front(seconds, quality)]
    axes.step(front["x"], front["y"], where="post", color="#BBBBBB", linewidth=2.5)
    for name, point in points.iterrows():
        look = looks.get(name, PLAIN)
        axes.plot(point["x"], point["y"], marker=look.marker, color=look.colour, markersize=5)
    axes.set(xlabel="Seconds to tune, fit and predict one fold (median over datasets)", ylabel=label)
    axes.set_xlim(min(points["x"].min() / 2, points["x"].max() / 20), points["x"].max() * 2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    label_in_margin(axes, points, looks)
    add_legend(axes, looks, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


@styled()
def reliability_figure(bins: pd.DataFrame, models: list[str], looks: Looks) -> Figure:
    """A panel per model. `bins` has model, count, confidence and accuracy; a dot's area follows its count."""
    columns = min(PANELS_PER_ROW, len(models))
    rows = ceil(len(models) / columns)
    figure = new_figure(height=0.4 + 1.4 * rows, width=max(4, WIDTH * columns / PANELS_PER_ROW))
    grid = figure.add_gridspec(rows, columns)
    for place, name in enumerate(models):
        axes = figure.add_subplot(grid[place], xlim=(0, 1.05), ylim=(0, 1.05), xticks=[], yticks=[])
        own, colour = bins[bins["model"] == name], looks.get(name, PLAIN).colour
        axes.plot([0, 1], [0, 1], color="#BBBBBB", linewidth=0.8)
        axes.plot(own["confidence"], own["accuracy"], color=colour, linewidth=0.8)
        axes.scatter(own["confidence"], own["accuracy"], s=2 + 90 * own["count"] / own["count"].sum(), color=colour)
        axes.set_title(short(name), fontsize=8, y=1, pad=3)
        if place % columns == 0:
            axes.set_yticks([0, 0.5, 1], ["0", "0.5", "1"])
            axes.set_ylabel("Accuracy")
        if place + columns >= len(models):
            axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
            axes.set_xlabel("Confidence")
    return figure
