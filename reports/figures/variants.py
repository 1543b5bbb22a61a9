"""R² of the four XGBoost variants on each target: the multi-task XGBoost report's three figures."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tabpfn_mt.reports.figures.style import JOINT, SEPARATE, new_figure, short, styled

VARIANTS = {
    (False, False): "single-task",
    (False, True): "single-task, standardised",
    (True, False): "multi-task",
    (True, True): "multi-task, standardised",
}
SELECTIONS = {"same folds": "Selected on the reported folds (optimistic)", "nested": "Selected on inner folds (nested)"}


@styled()
def variants_figure(scores: pd.DataFrame, dataset: str) -> Figure:
    """A panel per way of selecting, with the mean and standard error over folds."""
    targets, selections = list(scores["target"].unique()), list(scores["selection"].unique())
    figure = new_figure(height=1.5 + 0.6 * len(targets))
    panels = figure.subplots(1, len(selections), sharex=True, sharey=True, squeeze=False)[0]
    summary = scores.groupby(["selection", "joint", "standardised", "target"])["r2"].agg(["mean", "sem"])
    for axes, selection in zip(panels, selections, strict=True):
        for place, ((joint, standardised), label) in enumerate(VARIANTS.items()):
            own, look = summary.loc[selection, joint, standardised].loc[targets], JOINT if joint else SEPARATE
            axes.errorbar(
                own["mean"],
                np.arange(len(targets)) + 0.18 * (place - 1.5),
                xerr=own["sem"],
                fmt=look.marker,
                color=look.colour,
                markerfacecolor="white" if standardised else look.colour,
                markersize=5,
                elinewidth=0.8,
                label=label,
            )
        axes.set(title=SELECTIONS[selection], xlabel=f"R² on {short(dataset)}", ylim=(len(targets) - 0.5, -0.5))
        axes.locator_params("x", nbins=5)
        axes.grid(axis="x")
    panels[0].set_yticks(range(len(targets)), [short(target) for target in targets])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, columnspacing=1)
    return figure
