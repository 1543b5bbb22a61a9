"""Friedman and Nemenyi: the paper's Figures 2 and 5, each beside its version with one vote per source table."""

from collections.abc import Iterator

import pandas as pd

from tabpfn_mt.reports.comparison import Comparison
from tabpfn_mt.reports.figures.critical_difference import critical_difference_figure
from tabpfn_mt.reports.figures.style import Looks
from tabpfn_mt.reports.metrics import ACCURACY, ECE, F1, LOG_LOSS, RMSE, ROC_AUC
from tabpfn_mt.reports.page import Block, Note, Picture
from tabpfn_mt.reports.ranking import ALPHA, MIN_DATASETS, friedman, mean_ranks, one_vote_per_source, p_value_text
from tabpfn_mt.reports.sections.common import looks_of
from tabpfn_mt.reports.table import MISSING, Table, counted, number

PAPER_FIGURES = {ACCURACY: "2", F1: "5a", ROC_AUC: "5b"}
READING = (
    f"A thick bar joins models that Nemenyi's test does not tell apart at the {ALPHA:.0%} level, which does not show "
    "that they are equal. One bar joins all if the Friedman test finds no difference."
)
FRIEDMAN_FOOTNOTE = (
    "χ² is Friedman's statistic without a correction for ties, F is Iman and Davenport's, and CD is Nemenyi's critical "
    f"difference. p is that of χ², or of the exact sign test for two models. N below {MIN_DATASETS} is not tested."
)


def friedman_cells(scores: pd.DataFrame) -> dict[str, str]:
    test = friedman(scores)
    return {
        "N": str(test.datasets),
        "χ²": number(test.chi_square, ".2f"),
        "F": number(test.iman_davenport, ".2f"),
        "p": MISSING if pd.isna(test.p_value) else p_value_text(test.p_value),
        "CD": number(test.critical_difference, ".2f"),
    }


def votes(scores: pd.DataFrame, sources: pd.Series) -> dict[str, pd.DataFrame]:
    """The table to test for each unit that can vote; source tables only where datasets share them."""
    return {"dataset": scores} | ({} if sources.is_unique else {"source table": one_vote_per_source(scores, sources)})


def diagrams(
    name: str, caption: str, scores: pd.DataFrame, label: str, sources: pd.Series, looks: Looks
) -> Iterator[Picture]:
    for unit, table in votes(scores, sources).items():
        figure = critical_difference_figure(table, label, unit, looks)
        if table is scores:
            yield Picture(name, caption, figure)
        else:
            yield Picture(f"{name}-by-source", f"{label} again, with one vote per source table.", figure)


def verdict_note(scores: pd.DataFrame, label: str, sources: pd.Series) -> Note:
    results = []
    for unit, table in votes(scores, sources).items():
        test = friedman(table)
        gap = f", critical difference {test.critical_difference:.2f}" if test.significant and test.models > 2 else ""
        results.append(f"on {counted(len(table), unit)}: {test.summary}{gap}")
    return Note(f"{label} {'; '.join(results)}.")


def significance_blocks(comparison: Comparison) -> Iterator[Block]:
    if len(comparison.ranked) < 2:
        return
    sources = comparison.datasets["source"]
    looks = looks_of(comparison.run.models["joint"])
    yield Note(READING)
    if not sources.is_unique:
        yield Note(
            f"These {len(sources)} datasets come from only {sources.nunique()} source tables. The tests assume "
            "independent datasets, so counting each dataset, as the paper does, overstates the evidence. With one "
            "vote per source table, models are ordered within each table by their mean rank over its datasets.",
            warning=True,
        )
    for metric in (metric for metric in comparison.metrics if metric not in (LOG_LOSS, ECE, RMSE)):
        scores, in_paper = comparison.oriented(metric), PAPER_FIGURES.get(metric)
        name = f"figure-{in_paper}-cd-{metric.name}" if in_paper else f"cd-{metric.name}"
        origin = f" (the paper's Figure {in_paper})" if in_paper else ""
        caption = f"Critical differences in {metric.label}{origin}."
        yield from diagrams(name, caption, scores, metric.label, sources, looks)
    yield _friedman_table(comparison)
    if not sources.is_unique:
        yield _ranks_by_source_table(comparison)


def _friedman_table(comparison: Comparison) -> Table:
    rows = []
    for metric in (metric for metric in comparison.metrics if metric != ECE):
        for view, members in comparison.views.items():
            scores = comparison.oriented(metric, members)
            if len(scores):
                by_source = one_vote_per_source(scores, comparison.datasets["source"])
                units = {"One vote per dataset": scores, "One vote per source table": by_source}
                tests = {
                    (unit, name): cell for unit, own in units.items() for name, cell in friedman_cells(own).items()
                }
                rows.append({("", "Metric"): metric.label, ("", "Suite"): view} | tests)
    caption = f"Friedman tests among {len(comparison.ranked)} models."
    return Table(f"friedman-{comparison.task}", caption, pd.DataFrame(rows), footnote=FRIEDMAN_FOOTNOTE)


def _ranks_by_source_table(comparison: Comparison) -> Table:
    columns = {}
    for metric in (metric for metric in comparison.metrics if metric != ECE):
        scores = comparison.oriented(metric)
        columns[metric.label, "by dataset"] = mean_ranks(scores)
        columns[metric.label, "by source"] = mean_ranks(one_vote_per_source(scores, comparison.datasets["source"]))
    cells = pd.DataFrame(columns).loc[comparison.order].map(number, spec=".2f").rename_axis("Model")
    caption = "Mean ranks with one vote per dataset and with one per source table."
    return Table(f"ranks-by-source-{comparison.task}", caption, cells)
