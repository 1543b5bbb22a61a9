"""One look for all figures, and files that are the same bytes each time."""

import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image
from scipy.optimize import isotonic_regression

WIDTH = 7.0
DPI = 160
# From Okabe and Ito's palette. No figure relies on colour alone: each also has labels, markers or hatching.
BLUE, VERMILION, GREEN, ORANGE, SKY, GREY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#444444"
_SETTINGS = {
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#E5E5E5",
    "axes.axisbelow": True,
    "legend.frameon": False,
    "text.parse_math": False,
    # Publishers refuse the default Type 3 fonts.
    "pdf.fonttype": 42,
}


class Look(NamedTuple):
    label: str
    colour: str
    marker: str
    line: str


SUBJECT = Look("TabPFN-MT", VERMILION, "D", "-")
JOINT = Look("other multitask", BLUE, "o", "-")
SEPARATE = Look("single-task", GREY, "s", "--")
PLAIN = Look("", GREY, "o", "-")
Looks = Mapping[str, Look]


@contextmanager
def styled() -> Iterator[None]:
    """Also a decorator. It ignores the user's matplotlibrc."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def new_figure(height: float, width: float = WIDTH) -> Figure:
    return Figure(figsize=(width, height), dpi=DPI, layout="constrained")


def short(name: object) -> str:
    return text if len(text := str(name)) <= 32 else f"{text[:19]}…{text[-12:]}"


def add_legend(axes: Axes, looks: Looks, **placement: Any) -> None:
    used = [look for look in (SUBJECT, JOINT, SEPARATE) if look in looks.values()]
    if len(used) > 1:
        handles = [Line2D([], [], color=look.colour, marker=look.marker, ms=4, ls="") for look in used]
        axes.legend(handles, [look.label for look in used], ncols=3, handletextpad=0, columnspacing=1, **placement)


def label_in_margin(axes: Axes, points: pd.DataFrame, looks: Looks) -> None:
    """Name each (x, y) row of `points` in the right margin, spread so that no names overlap."""
    axes.autoscale_view()
    to_fraction = axes.transScale + axes.transLimits
    heights = pd.Series(to_fraction.transform(points[["x", "y"]].to_numpy(float))[:, 1], points.index).sort_values()
    offsets = np.arange(len(heights)) * min(0.14 / (axes.figure.bbox.height / DPI - 0.9), 1 / len(heights))
    spread = isotonic_regression(heights.to_numpy() - offsets).x.clip(0, 1 - offsets[-1]) + offsets
    for name, height in zip(heights.index, spread, strict=True):
        colour = looks.get(name, PLAIN).colour
        leader = {"arrowstyle": "-", "color": colour, "lw": 0.4, "alpha": 0.6, "ls": ":", "relpos": (0, 0.5)}
        axes.annotate(
            short(name),
            (points.at[name, "x"], points.at[name, "y"]),
            (1.04, height),
            textcoords="axes fraction",
            va="center",
            color=colour,
            arrowprops=leader | {"patchA": None},
        )


@styled()
def save(figure: Figure, stem: Path, footnote: str = "") -> list[Path]:
    """Write `stem`.png and `stem`.pdf."""
    if footnote:
        lines = textwrap.wrap(footnote, int(figure.get_figwidth() * 19))
        figure.supxlabel("\n".join(lines), fontsize=6.5, color=GREY)
        figure.set_figheight(figure.get_figheight() + 0.11 * len(lines))
    stem.parent.mkdir(parents=True, exist_ok=True)
    png, pdf = (stem.with_name(f"{stem.name}.{suffix}") for suffix in ("png", "pdf"))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    # A palette makes the file, and the page that embeds it, a third of the size.
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(png, dpi=(DPI, DPI))
    figure.set_layout_engine("none")
    with pdf.open("wb") as file:
        figure.canvas.print_figure(file, format="pdf", metadata={"CreationDate": None})
    return [png, pdf]
