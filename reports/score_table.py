"""Ranks, tests and diagrams for anyone's table of datasets (rows) by models (columns)."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tabpfn_mt.reports import terminal
from tabpfn_mt.reports.errors import ReportError
from tabpfn_mt.reports.metrics import Metric
from tabpfn_mt.reports.page import Block, Note, Section, write_page, write_ranks
from tabpfn_mt.reports.ranking import mean_ranks, normalised
from tabpfn_mt.reports.report import Report
from tabpfn_mt.reports.sections.common import score_text
from tabpfn_mt.reports.sections.head_to_head import head_to_head_blocks
from tabpfn_mt.reports.sections.significance import (
    FRIEDMAN_FOOTNOTE,
    READING,
    diagrams,
    friedman_cells,
    verdict_note,
    votes,
)
from tabpfn_mt.reports.sections.standings import per_dataset_table
from tabpfn_mt.reports.table import Table, counted, number


def write_score_report(
    scores: pd.DataFrame,
    out: Path,
    lower_is_better: bool = False,
    sources: pd.Series | None = None,
    remarks: Sequence[str] = (),
) -> Report:
    """Datasets on which any model has no score are left out and named. `sources` maps datasets to source tables."""
    metric = Metric("score", "Score", higher_is_better=not lower_is_better)
    complete = np.isfinite(scores).all(axis=1)
    if not complete.any():
        raise ReportError(f"no dataset has a score for every model; {scores.count().idxmin()!r} has the fewest")
    notes = [Note(f"{'Lower' if lower_is_better else 'Higher'} scores are taken as better.")]
    notes += [Note(remark, warning=True) for remark in remarks]
    if not complete.all():
        names = ", ".join(map(str, scores.index[~complete]))
        notes.append(Note(f"{counted(int((~complete).sum()), 'dataset')} left out for a missing score: {names}.", True))

    ranks = mean_ranks(metric.oriented(scores[complete]))
    scores = scores.loc[complete, ranks.index]
    merit = metric.oriented(scores)
    sources = scores.index.to_series() if sources is None else sources[scores.index]
    columns = {
        "Mean rank": ranks.map(number),
        "Mean score": scores.mean().map(score_text),
        "Normalised": normalised(merit).mean().map(number),
    }
    caption = f"{counted(len(ranks), 'model')} on {counted(len(scores), 'dataset')}; rank 1 is best."
    leaderboard = Table("leaderboard", caption, pd.DataFrame(columns).rename_axis("Model"))
    sections = [
        Section("Means and ranks", [leaderboard]),
        Section("Significance", [*_significance_blocks(merit, metric, sources)]),
        Section("Head to head", [*head_to_head_blocks(metric.name, "score", merit, sources, {})]),
        Section("Each dataset", [per_dataset_table("per-dataset", metric, scores, scores[[]], floor=None)]),
    ]
    index = write_page(out, "Comparison of models over datasets", notes, sections)
    standings = pd.DataFrame({"mean": scores.mean(), "rank": ranks}).rename_axis("model").reset_index()
    write_ranks(out, standings.assign(suite="all", metric=metric.name))
    return Report(index, terminal.leaderboard([leaderboard], [verdict_note(merit, metric.label, sources), *notes]))


def _significance_blocks(merit: pd.DataFrame, metric: Metric, sources: pd.Series) -> Iterator[Block]:
    yield Note(READING)
    yield from diagrams("cd", f"Critical differences in {metric.name}.", merit, metric.label, sources, {})
    tests = pd.DataFrame({unit: friedman_cells(table) for unit, table in votes(merit, sources).items()})
    yield Table("friedman", "The Friedman test.", tests.T.rename_axis("One vote per"), footnote=FRIEDMAN_FOOTNOTE)
