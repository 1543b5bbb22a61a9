"""Quality against time, and calibration."""

from collections.abc import Iterator

import pandas as pd

from tabpfn_mt.reports.comparison import Comparison
from tabpfn_mt.reports.figures.quality import pareto_figure, pareto_front, reliability_figure
from tabpfn_mt.reports.page import Block, Picture
from tabpfn_mt.reports.ranking import normalised
from tabpfn_mt.reports.sections.common import looks_of
from tabpfn_mt.reports.table import Table, number


def time_blocks(comparison: Comparison) -> Iterator[Block]:
    seconds, metric = comparison.seconds, comparison.metrics[0]
    if seconds.empty:
        return
    quality = normalised(comparison.oriented(metric)).mean()[seconds.index]
    label = f"Normalised {metric.label}"
    footnote = "Times were taken during the run, beside its other jobs."
    if len(seconds) > 1:
        figure = pareto_figure(
            seconds["total"], quality, label, looks_of(comparison.run.models["joint"][seconds.index])
        )
        caption = f"Quality against time. The grey steps join the models that no faster model beats. {footnote}"
        yield Picture(f"pareto-{comparison.task}", caption, figure)
    front = pareto_front(seconds["total"], quality)
    cells = seconds.map(number).set_axis(["Tune", "Fit", "Predict", "Total"], axis=1).rename_axis("Model")
    cells[label] = quality.map(number)
    cells["Pareto-optimal"] = ["yes" if name in front else "no" for name in cells.index]
    caption = "Seconds per outer fold for all targets: the median over datasets of each column."
    yield Table(f"times-{comparison.task}", caption, cells, footnote=footnote)


def pooled_bins(bins: pd.DataFrame) -> pd.DataFrame:
    """Sum each model's confidence bins over datasets, weighting by their counts."""
    bins = bins[bins["count"] > 0]
    sums = bins.assign(confidence=bins["confidence"] * bins["count"], accuracy=bins["accuracy"] * bins["count"])
    sums = sums.groupby(["model", "bin"], as_index=False)[["count", "confidence", "accuracy"]].sum()
    return sums.assign(confidence=sums["confidence"] / sums["count"], accuracy=sums["accuracy"] / sums["count"])


def calibration_blocks(comparison: Comparison) -> Iterator[Block]:
    bins = comparison.run.calibration
    bins = pooled_bins(bins[bins["dataset"].isin(comparison.datasets.index)])
    models = [name for name in comparison.order if name in set(bins["model"])]
    if comparison.task == "classification" and models:
        caption = (
            "Calibration: accuracy against the probability given to the predicted class, over all test predictions. "
            "Below the diagonal a model is overconfident. A dot's area follows its share of the predictions."
        )
        yield Picture(
            "calibration", caption, reliability_figure(bins, models, looks_of(comparison.run.models["joint"]))
        )
