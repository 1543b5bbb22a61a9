"""Head-to-head statistics on a complete table of datasets (rows) by models (columns) in which higher is better."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special, stats

from tabpfn_mt.reports.ranking import require_complete

ELO_MEAN = 1000
ELO_PER_LOGIT = 400 / np.log(10)
BOOTSTRAP_ROUNDS = 1000
EXACT_WILCOXON_LIMIT = 50


def _outcomes(scores: pd.DataFrame) -> np.ndarray:
    """(datasets, model, opponent): 1 for a win, 0.5 for a tie, 0 for a loss."""
    require_complete(scores)
    values = scores.to_numpy(float)
    own, other = values[:, :, None], values[:, None, :]
    return (own > other) + 0.5 * (own == other)


def win_rates(scores: pd.DataFrame) -> pd.DataFrame:
    """The share of datasets on which the row's model beats the column's; NaN on the diagonal."""
    rates = _outcomes(scores).mean(axis=0)
    np.fill_diagonal(rates, np.nan)
    return pd.DataFrame(rates, index=scores.columns, columns=scores.columns)


def _bradley_terry(wins: np.ndarray) -> np.ndarray:
    """Maximum-likelihood Elo for each (model, opponent) table in a batch, by Newton's method."""
    models = wins.shape[-1]
    # One extra drawn game per pair keeps an unbeaten model's rating finite.
    wins = (wins + 0.5) * (1 - np.eye(models))
    games = wins + wins.transpose(0, 2, 1)
    strength = np.zeros(wins.shape[:2])
    for _ in range(100):
        expected = special.expit(strength[:, :, None] - strength[:, None, :])
        gradient = (wins - games * expected).sum(axis=2)
        weights = games * expected * (1 - expected)
        # Adding ones pins the mean strength, which the likelihood leaves free.
        curvature = np.eye(models) * weights.sum(axis=2, keepdims=True) - weights + 1
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        strength += step
        if np.abs(step).max() < 1e-9:
            break
    return ELO_MEAN + ELO_PER_LOGIT * strength


def elo(scores: pd.DataFrame, sources: pd.Series) -> pd.DataFrame:
    """Ratings, best first, with 95% intervals from resampling whole source tables; NaN if there is only one."""
    outcomes = _outcomes(scores)
    source_of, names = pd.factorize(sources[scores.index], sort=True)
    wins = np.stack([outcomes[source_of == source].sum(axis=0) for source in range(len(names))])
    ratings = pd.DataFrame({"elo": _bradley_terry(wins.sum(axis=0)[None])[0]}, index=scores.columns)
    ratings["low"] = ratings["high"] = np.nan
    if len(names) > 1:
        draws = np.random.default_rng(0).multinomial(len(names), [1 / len(names)] * len(names), BOOTSTRAP_ROUNDS)
        resampled = _bradley_terry(np.tensordot(draws, wins, axes=1))
        ratings["low"], ratings["high"] = np.percentile(resampled, [2.5, 97.5], axis=0)
    return ratings.round(6).sort_index().sort_values("elo", ascending=False, kind="stable")


def wilcoxon(differences: np.ndarray) -> float:
    """The two-sided signed-rank p-value, with zero differences dropped."""
    # Rounded so that 0.3 - 0.2 ties with 0.2 - 0.1.
    differences = np.round(differences / (np.abs(differences).max() or 1), 9)
    differences = differences[differences != 0]
    if len(differences) > EXACT_WILCOXON_LIMIT:
        return float(stats.wilcoxon(differences).pvalue)
    # SciPy is exact with ties only by listing every sign pattern, which takes seconds a pair.
    doubled_ranks = np.rint(2 * stats.rankdata(np.abs(differences))).astype(int)
    chance_of_sum = np.zeros(doubled_ranks.sum() + 1)
    chance_of_sum[0] = 1
    for rank in doubled_ranks:
        chance_of_sum = (chance_of_sum + np.roll(chance_of_sum, rank)) / 2
    smaller_sum = min(doubled_ranks[differences > 0].sum(), doubled_ranks[differences < 0].sum())
    return min(1.0, 2 * float(chance_of_sum[: smaller_sum + 1].sum()))


def holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def wilcoxon_holm(scores: pd.DataFrame) -> pd.DataFrame:
    """P-values of every pair of models, corrected together; NaN on the diagonal."""
    require_complete(scores)
    values = scores.to_numpy(float)
    pairs = list(combinations(range(scores.shape[1]), 2))
    adjusted = holm(np.array([wilcoxon(values[:, first] - values[:, second]) for first, second in pairs]))
    matrix = np.full((scores.shape[1],) * 2, np.nan)
    for (first, second), p_value in zip(pairs, adjusted, strict=True):
        matrix[first, second] = matrix[second, first] = p_value
    return pd.DataFrame(matrix, index=scores.columns, columns=scores.columns)
