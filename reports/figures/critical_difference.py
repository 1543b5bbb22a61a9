"""Critical-difference diagrams: Figures 2 and 5 of the paper."""

import pandas as pd
from matplotlib.figure import Figure
from scikit_posthocs import critical_difference_diagram

from tabpfn_mt.reports.figures.style import PLAIN, Looks, add_legend, new_figure, short, styled
from tabpfn_mt.reports.ranking import ALPHA, friedman, mean_ranks, nemenyi
from tabpfn_mt.reports.table import counted

BAR_WIDTH = 2.5


@styled()
def critical_difference_figure(scores: pd.DataFrame, label: str, unit: str, looks: Looks) -> Figure:
    """`scores` has a row per `unit`, higher being better. A bar joins models that the tests cannot tell apart."""
    test, ranks = friedman(scores), mean_ranks(scores)
    figure = new_figure(height=3)
    axes = figure.add_subplot()
    artists = critical_difference_diagram(
        ranks,
        nemenyi(scores),
        alpha=ALPHA,
        ax=axes,
        color_palette={name: looks.get(name, PLAIN).colour for name in ranks.index},
        elbow_props={"linewidth": 0.8},
        marker_props={"s": 0},
        crossbar_props={"linewidth": BAR_WIDTH, "marker": "|", "markersize": 4, "solid_capstyle": "projecting"},
    )
    # The library ends the lines at the outermost ranks. They go to the ends of the whole scale here.
    left = (len(ranks) + 1) // 2
    names = [*ranks.index[:left], *ranks.index[left:][::-1]]
    margin = 0.02 * max(len(ranks) - 1, 1)
    for place, (name, elbow, text) in enumerate(zip(names, artists["elbows"], artists["labels"], strict=True)):
        edge, outwards = (1 - margin, -1) if place < left else (len(ranks) + margin, 1)
        elbow.set_xdata([edge, ranks[name], ranks[name]])
        text.set(x=edge + outwards * margin / 2, text=f"{short(name)} ({ranks[name]:.2f})")
        look = looks.get(name, PLAIN)
        axes.plot(ranks[name], 0, marker=look.marker, color=look.colour, markersize=4, zorder=4, clip_on=False)

    depth = -min(text.get_position()[1] for text in artists["labels"])
    if test.critical_difference <= len(ranks) - 1:
        axes.plot([1, 1 + test.critical_difference], [2, 2], color="black", linewidth=1, marker="|")
        axes.text(1, 2.35, f"CD = {test.critical_difference:.2f}", va="bottom")
    axes.set(xlim=(1 - margin, len(ranks) + margin), ylim=(-depth - 0.6, 3.4))
    axes.set_xticks(range(1, len(ranks) + 1, 1 + len(ranks) // 22))
    axes.spines["top"].set(visible=True, bounds=(1, len(ranks)))
    add_legend(
        axes, {name: looks[name] for name in names if name in looks}, loc="upper center", bbox_to_anchor=(0.5, 0)
    )
    figure.suptitle(f"{label}: mean rank on {counted(len(scores), unit)} ({test.summary})", fontsize=9.5)
    figure.set_figheight(1.25 + 0.165 * depth)
    return figure
