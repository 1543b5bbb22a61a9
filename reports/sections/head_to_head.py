"""Elo ratings, win rates and Wilcoxon tests, for any complete table of scores."""

from collections.abc import Iterator

import pandas as pd

from tabpfn_mt.reports.figures.grid import heat_map
from tabpfn_mt.reports.figures.quality import elo_figure
from tabpfn_mt.reports.figures.style import Looks
from tabpfn_mt.reports.page import Block, Picture
from tabpfn_mt.reports.pairwise import BOOTSTRAP_ROUNDS, ELO_MEAN, elo, wilcoxon_holm, win_rates
from tabpfn_mt.reports.ranking import ALPHA, p_value_text
from tabpfn_mt.reports.sections.common import Marks
from tabpfn_mt.reports.table import Table, counted, number


def head_to_head_blocks(
    name: str, label: str, scores: pd.DataFrame, sources: pd.Series, looks: Looks
) -> Iterator[Block]:
    """Higher `scores` are better, and their columns are in the order to show."""
    if scores.shape[1] < 2:
        return
    sources = sources[scores.index]
    units = counted(sources.nunique(), "dataset" if sources.is_unique else "source table")

    ratings = elo(scores, sources)
    method = (
        f"Elo by {label}: a Bradley-Terry fit to one game per dataset and pair, with a mean of {ELO_MEAN}. "
        f"The 95% intervals come from {BOOTSTRAP_ROUNDS:,} resamples of the {units}."
    )
    yield Picture(f"elo-{name}", method, elo_figure(ratings, label, {m: looks[m] for m in scores if m in looks}))
    cells = ratings.map(number, spec=".0f").set_axis(["Elo", "2.5%", "97.5%"], axis=1).rename_axis("Model")
    yield Table(f"elo-{name}", f"Elo by {label}, with its 95% interval.", cells, folded=True)

    rates = 100 * win_rates(scores)
    caption = f"Percent of datasets on which the row's model beats the column's by {label}; a tie counts half."
    figure = heat_map(rates.rename_axis(index=None, columns=None), f"Row beats column by {label} (%)", ".0f", (0, 100))
    yield Picture(f"win-rates-{name}", caption, figure)
    cells = rates.map(lambda rate: "" if pd.isna(rate) else f"{rate:.1f}").rename_axis("Model")
    yield Table(f"win-rates-{name}", caption, cells, folded=True)

    p_values = wilcoxon_holm(scores.groupby(sources).mean())
    differs = (p_values < ALPHA).stack()
    marks: Marks = dict.fromkeys(differs.index[differs], "bold")
    cells = p_values.map(lambda p: "" if pd.isna(p) else p_value_text(p)).rename_axis("Model")
    caption = (
        f"Two-sided Wilcoxon signed-rank p-values for {label} over {units}, with Holm's correction for all pairs. "
        f"Bold marks p < {ALPHA}."
    )
    yield Table(f"wilcoxon-holm-{name}", caption, cells, marks)
