"""Heat maps with the value written in each cell: the paper's Figure 4, and win rates."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tabpfn_mt.reports.figures.style import new_figure, short, styled


@styled()
def heat_map(
    frame: pd.DataFrame, value_label: str, spec: str = ".3f", limits: tuple[float, float] | None = None
) -> Figure:
    """The names of the frame's index and columns label the axes. With `limits`, colours diverge from their middle."""
    values = frame.to_numpy(float)
    rows, columns = values.shape
    long_names = max(len(str(name)) for name in frame.columns) > 5
    figure = new_figure(height=max(3, 1.6 + 0.23 * rows), width=max(4.4, 2.2 + 0.26 * columns))
    axes = figure.add_subplot()
    low, high = limits or (None, None)
    mesh = axes.pcolormesh(np.ma.masked_invalid(values), cmap="RdBu" if limits else "cividis", vmin=low, vmax=high)
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            colour = "black" if np.dot(mesh.to_rgba(value)[:3], (0.3, 0.59, 0.11)) > 0.5 else "white"
            size = 7 if columns > 8 else 8.5
            axes.text(
                column + 0.5,
                row + 0.5,
                format(value, spec),
                ha="center",
                va="center",
                color=colour,
                size=size,
                in_layout=False,
            )
    slant: dict = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if long_names else {}
    axes.set_xticks(np.arange(columns) + 0.5, [short(name) for name in frame.columns], **slant)
    axes.set_yticks(np.arange(rows) + 0.5, [short(name) for name in frame.index])
    axes.set(xlabel=frame.columns.name, ylabel=frame.index.name, ylim=(rows, 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, label=value_label, aspect=30)
    return figure
