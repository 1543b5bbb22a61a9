"""Means and ranks: the leaderboard, the paper's Tables 1 and 8 to 10, the multitask gain and the per-dataset tables."""

from collections.abc import Hashable, Iterator

import pandas as pd

from tabpfn_mt.reports.comparison import ALL, MULTI_TARGET, Comparison
from tabpfn_mt.reports.gain import BASELINE, multitask_gain
from tabpfn_mt.reports.metrics import ACCURACY, ECE, F1, R2, RMSE, ROC_AUC, Metric
from tabpfn_mt.reports.ranking import mean_ranks, normalised
from tabpfn_mt.reports.sections.common import (
    BELOW_FLOOR,
    Marks,
    best,
    best_two_marks,
    floor_footnote,
    grouped,
    score_text,
    standing_cells,
)
from tabpfn_mt.reports.table import Table, counted, number

PAPER_TABLES = {ROC_AUC: 8, ACCURACY: 9, F1: 10}
MARKING = "Each cell is the mean (mean rank; 1 is best). Bold marks the best mean and underlining the second best."
RMSE_FOOTNOTE = "RMSE is in each target's own unit, so large units dominate its means; R² has no unit."


def _value_and_rank_cells(columns: dict[str, tuple[Metric, pd.DataFrame]]) -> tuple[pd.DataFrame, Marks, str]:
    marks: Marks = {}
    for label, (metric, standings) in columns.items():
        marks |= best_two_marks(standings.dropna(subset="rank")["mean"], metric.higher_is_better, label)
    cells = pd.DataFrame({label: standing_cells(standings) for label, (_, standings) in columns.items()})
    has_rmse = any(metric == RMSE for metric, _ in columns.values())
    return cells.rename_axis("Model"), marks, f"{floor_footnote(cells)} {RMSE_FOOTNOTE * has_rmse}".strip()


def _by_kind(comparison: Comparison) -> tuple[list[str], dict[Hashable, str]]:
    rows, headings = grouped(comparison.order, comparison.run.models["joint"])
    floor = comparison.run.floor
    if floor is None or floor not in comparison.target_scores:
        return rows, headings
    return [*rows, floor], headings | {floor: "Floor, not ranked"}


def leaderboard_table(comparison: Comparison) -> Table:
    columns = {metric.label: (metric, comparison.standings(metric)) for metric in comparison.metrics if metric != ECE}
    cells, marks, footnote = _value_and_rank_cells(columns)
    if len(comparison.seconds):
        cells["s/fold"] = [number(value, ".2f") for value in comparison.seconds["total"].reindex(cells.index)]
    caption = (
        f"{comparison.task.capitalize()} on {counted(len(comparison.datasets), 'dataset')}, "
        f"ordered by {comparison.metrics[0].label} rank. {MARKING}"
    )
    return Table(f"leaderboard-{comparison.task}", caption, cells, marks, footnote=footnote)


def overall_table(comparison: Comparison) -> Iterator[Table]:
    several = comparison.datasets["targets"] > 1
    views = {"Single-target": several.index[~several], "Multi-target": several.index[several]}
    joint = comparison.run.models["joint"]
    columns, marks = {}, Marks()
    for view, members in views.items():
        for metric in comparison.metrics:
            if metric in PAPER_TABLES and len(comparison.scores(metric, members)):
                column = (f"{view} ({len(members)})", metric.label)
                standings = comparison.standings(metric, members)
                columns[column] = standing_cells(standings, with_rank=False)
                means = standings["mean"][comparison.ranked]
                marks |= {(name, column): "bold" for name in best(means[joint[means.index]], True)}
                marks |= {(name, column): "underline" for name in best(means[~joint[means.index]], True)}
    if columns:
        rows, headings = _by_kind(comparison)
        cells = pd.DataFrame(columns).loc[rows].rename_axis("Model")
        caption = (
            "Means over the datasets with one target and with several (the paper's Table 1). "
            "Bold marks the best multitask model and underlining the best single-task model."
        )
        yield Table("table-1-overall", caption, cells, marks, headings, floor_footnote(cells))


def _views_with(comparison: Comparison, metric: Metric) -> dict[str, pd.Index]:
    views = {view: comparison.scores(metric, members).index for view, members in comparison.views.items()}
    return {view: members for view, members in views.items() if len(members)}


def suite_tables(comparison: Comparison) -> Iterator[Table]:
    rows, headings = _by_kind(comparison)
    for metric in comparison.metrics:
        views = _views_with(comparison, metric)
        columns = {f"{view} ({len(own)})": (metric, comparison.standings(metric, own)) for view, own in views.items()}
        cells, marks, footnote = _value_and_rank_cells(columns)
        in_paper = PAPER_TABLES.get(metric)
        name = f"table-{in_paper}-{metric.name}" if in_paper else f"suites-{metric.name}"
        origin = f" (the paper's Table {in_paper})" if in_paper else ""
        caption = f"{metric.label} by suite{origin}, with the number of datasets. {MARKING}"
        yield Table(name, caption, cells.loc[rows], marks, headings, footnote, folded=not in_paper and metric != R2)


def rank_rows(comparison: Comparison) -> Iterator[pd.DataFrame]:
    for metric in comparison.metrics:
        for view, members in _views_with(comparison, metric).items():
            standings = comparison.standings(metric, members).sort_values("rank", kind="stable")
            yield standings.rename_axis("model").reset_index().assign(suite=view, metric=metric.name)


def gain_table(comparison: Comparison) -> Iterator[Table]:
    if BASELINE not in comparison.target_scores or MULTI_TARGET not in comparison.views:
        return
    columns: dict[tuple[str, str], pd.Series] = {}
    # R² can be zero or negative, so regression takes the relative fall in RMSE.
    for metric in (metric for metric in comparison.metrics if metric in (*PAPER_TABLES, RMSE)):
        gains = multitask_gain(comparison.target_scores.loc[metric.name], BASELINE, metric.higher_is_better)
        gains = gains[gains.index.isin(comparison.views[MULTI_TARGET])][comparison.order]
        if len(gains):
            group = f"{metric.label} ({len(gains)})"
            columns |= {(group, "mean"): gains.mean(), (group, "median"): gains.median()}
    if columns:
        rows, headings = grouped(comparison.order, comparison.run.models["joint"])
        cells = pd.DataFrame(columns).loc[rows].map(number, spec="+z.1f").rename_axis("Model")
        caption = f"Multitask gain in percent over {BASELINE} (equation 3), on the datasets with several targets."
        footnote = "Positive is better. A baseline score near zero can dominate the mean, so the median is beside it."
        yield Table(f"multitask-gain-{comparison.task}", caption, cells, headings=headings, footnote=footnote)


def normalised_table(comparison: Comparison) -> Table:
    metrics = [metric for metric in comparison.metrics if metric != ECE]
    means = pd.DataFrame({metric.label: normalised(comparison.oriented(metric)).mean() for metric in metrics})
    marks = {cell: mark for label in means for cell, mark in best_two_marks(means[label], True, label).items()}
    caption = "Mean normalised score: on each dataset the best ranked model gets 1 and the worst 0."
    cells = means.loc[comparison.order].map(number).rename_axis("Model")
    return Table(f"normalised-{comparison.task}", caption, cells, marks)


def set_aside_table(comparison: Comparison) -> Iterator[Table]:
    """Each model that is not ranked, against the ranked ones on the datasets that it did finish."""
    metric, rows = comparison.metrics[0], {}
    for model in (model for model in comparison.set_aside if model in comparison.target_scores):
        scores = comparison.scores(metric)[[*comparison.ranked, model]].dropna()
        if len(scores):
            ranks, means = mean_ranks(metric.oriented(scores)), scores.mean()
            leader = ranks.drop(model).index[0]
            own, other = (f"{score_text(means[name])} ({ranks[name]:.2f})" for name in (model, leader))
            rows[model] = {
                "Datasets": str(len(scores)),
                metric.label: own,
                "Best ranked model there": f"{leader}: {other}",
            }
    if rows:
        caption = (
            f"Models that are not in the ranking, each ranked among {len(comparison.ranked) + 1} models on its own "
            "datasets. Rows cannot be compared with each other."
        )
        yield Table(f"set-aside-{comparison.task}", caption, pd.DataFrame(rows).T.rename_axis("Model"))


def per_dataset_table(name: str, metric: Metric, scores: pd.DataFrame, about: pd.DataFrame, floor: str | None) -> Table:
    """`scores` is complete but for the `floor` column; `about` has more columns of text for the same datasets."""
    cells, merit = scores.map(score_text), metric.oriented(scores)
    if floor is not None and metric != ECE:
        cells = cells.mask(merit.lt(merit[floor], axis=0), cells + BELOW_FLOOR)
    ranked = merit.drop(columns=floor or [])
    winners = ranked.eq(ranked.max(axis=1), axis=0).stack()
    marks: Marks = dict.fromkeys(winners.index[winners], "bold")
    caption = f"{metric.label} on each dataset. Bold marks the best model."
    table = pd.concat([about.loc[scores.index], cells], axis=1).rename_axis("Dataset")
    return Table(name, caption, table, marks, footnote=floor_footnote(cells), folded=True)


def per_dataset_tables(comparison: Comparison) -> Iterator[Table]:
    datasets = comparison.datasets
    about = pd.DataFrame({"Suite": datasets["suite"], "Targets": datasets["targets"].map(lambda n: number(n, ".0f"))})
    floor = comparison.run.floor if comparison.run.floor in comparison.target_scores else None
    for metric in (metric for metric in comparison.metrics if metric != ECE):
        scores = comparison.scores(metric, comparison.views[ALL])[[*comparison.order, *filter(None, [floor])]]
        yield per_dataset_table(f"per-dataset-{metric.name}", metric, scores, about, floor)
