"""Ranks, the Friedman test and Nemenyi's critical difference, as in Demšar (JMLR 7, 2006).

Every function takes a complete table of datasets (rows) by models (columns) in which higher is better.
"""

from dataclasses import dataclass
from functools import cache
from math import inf, nan, sqrt

import numpy as np
import pandas as pd
from scikit_posthocs import posthoc_nemenyi_friedman
from scipy import stats

from tabpfn_mt.reports.errors import ReportError

ALPHA = 0.05
# With fewer datasets the chi-square approximation is too rough to print a p-value.
MIN_DATASETS = 5


def require_complete(scores: pd.DataFrame) -> None:
    # scikit-posthocs would drop such rows silently, and pandas would rank the rest of them.
    rows, columns = np.nonzero(scores.isna().to_numpy())
    if len(rows):
        raise ReportError(f"model {scores.columns[columns[0]]!r} has no score on dataset {scores.index[rows[0]]!r}")


def ranks(scores: pd.DataFrame) -> pd.DataFrame:
    """Rank 1 is best; tied models share the mean of their ranks."""
    require_complete(scores)
    return scores.rank(axis=1, ascending=False)


def mean_ranks(scores: pd.DataFrame) -> pd.Series:
    """Best first; equal ranks in the order of their names."""
    return ranks(scores).mean().sort_index().sort_values(kind="stable")


def one_vote_per_source(scores: pd.DataFrame, sources: pd.Series) -> pd.DataFrame:
    """One row per source table, on which models are ordered by their mean rank over its datasets."""
    return -ranks(scores).groupby(sources[scores.index]).mean()


def normalised(scores: pd.DataFrame) -> pd.DataFrame:
    """1 for each dataset's best model and 0 for its worst; 1 for all where all tie."""
    require_complete(scores)
    worst, best = scores.min(axis=1), scores.max(axis=1)
    return scores.sub(worst, axis=0).div(best - worst, axis=0).fillna(1.0)


@cache
def nemenyi_q(models: int, alpha: float) -> float:
    return float(stats.studentized_range.ppf(1 - alpha, models, inf)) / sqrt(2)


def critical_difference(models: int, datasets: int, alpha: float = ALPHA) -> float:
    return nemenyi_q(models, alpha) * sqrt(models * (models + 1) / (6 * datasets))


@dataclass(frozen=True)
class Friedman:
    """The statistics are NaN where there are too few datasets or models to test."""

    datasets: int
    models: int
    chi_square: float = nan
    iman_davenport: float = nan
    p_value: float = nan
    critical_difference: float = nan

    @property
    def significant(self) -> bool:
        return self.p_value < ALPHA

    @property
    def summary(self) -> str:
        if self.models < 2:
            return "one model: no test"
        if self.datasets < MIN_DATASETS:
            return f"no test: it needs at least {MIN_DATASETS}"
        result = f"{'sign test' if self.models == 2 else 'Friedman'} {p_value_text(self.p_value, 'p')}"
        return result if self.significant else f"{result}: no difference shown"


def p_value_text(p_value: float, symbol: str = "") -> str:
    if p_value < 0.001:
        return f"{symbol} < 0.001".strip()
    return f"{symbol} = {p_value:.3f}" if symbol else f"{p_value:.3f}"


def friedman(scores: pd.DataFrame) -> Friedman:
    """Demšar's statistic, which unlike SciPy's has no correction for ties. Two models get the exact sign test."""
    datasets, models = scores.shape
    if datasets < MIN_DATASETS or models < 2:
        return Friedman(datasets, models)
    spread = float(((mean_ranks(scores) - (models + 1) / 2) ** 2).sum())
    chi_square = 12 * datasets / (models * (models + 1)) * spread
    headroom = datasets * (models - 1) - chi_square
    iman_davenport = (datasets - 1) * chi_square / headroom if headroom > 1e-9 else inf
    if models == 2:
        return Friedman(datasets, models, chi_square, iman_davenport, _sign_test(scores))
    p_value = float(stats.chi2.sf(chi_square, models - 1))
    return Friedman(datasets, models, chi_square, iman_davenport, p_value, critical_difference(models, datasets))


def _sign_test(scores: pd.DataFrame) -> float:
    first, second = scores.to_numpy().T
    decided = int((first != second).sum())
    return float(stats.binomtest(int((first > second).sum()), decided).pvalue) if decided else 1.0


def nemenyi(scores: pd.DataFrame) -> pd.DataFrame:
    """Pairwise p-values. It is a post-hoc test, so they are all 1 unless the Friedman test rejects."""
    test = friedman(scores)
    if test.significant and test.models > 2:
        return posthoc_nemenyi_friedman(scores)
    p_values = np.where(np.eye(test.models, dtype=bool), 1.0, test.p_value if test.significant else 1.0)
    return pd.DataFrame(p_values, index=scores.columns, columns=scores.columns)
