from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from tabpfn_mt.reports.errors import ReportError
from tabpfn_mt.reports.figures.critical_difference import critical_difference_figure
from tabpfn_mt.reports.figures.quality import pareto_front
from tabpfn_mt.reports.gain import multitask_gain
from tabpfn_mt.reports.pairwise import elo, holm, wilcoxon, wilcoxon_holm, win_rates
from tabpfn_mt.reports.ranking import (
    critical_difference,
    friedman,
    mean_ranks,
    nemenyi,
    nemenyi_q,
    normalised,
    one_vote_per_source,
)
from tabpfn_mt.reports.sections.trade_offs import pooled_bins

# The ranks of Table 6 in Demšar, JMLR 7 (2006), negated so that higher is better.
DEMSAR = -pd.DataFrame(
    {
        "C4.5": [4, 1, 4, 4, 4, 1, 3, 2.5, 4, 2.5, 4, 3, 4, 3],
        "C4.5+m": [3, 2, 1, 1, 2, 2.5, 2, 2.5, 3, 2.5, 2.5, 2, 1, 1],
        "C4.5+cf": [2, 3, 2, 3, 3, 4, 4, 4, 2, 2.5, 1, 4, 2, 4],
        "C4.5+m+cf": [1, 4, 3, 2, 1, 2.5, 1, 1, 1, 2.5, 2.5, 1, 3, 2],
    }
)


def random_scores(seed, datasets=12, models=5):
    values = np.random.default_rng(seed).normal(size=(datasets, models)) - 0.5 * np.arange(models)
    return pd.DataFrame(values, columns=list("abcdefghijklmnopqrst")[:models])


def ordered_scores(datasets, models):
    return pd.DataFrame([-np.arange(models)] * datasets, columns=list("abcdefgh")[:models])


def own_sources(scores):
    return scores.index.to_series()


def test_demsars_worked_example():
    test = friedman(DEMSAR)
    assert list(mean_ranks(DEMSAR)[DEMSAR.columns].round(3)) == [3.143, 2.0, 2.893, 1.964]
    assert (round(test.chi_square, 2), round(test.iman_davenport, 2)) == (9.28, 3.69)
    assert round(test.critical_difference, 2) == 1.25
    assert round(critical_difference(4, 14, alpha=0.10), 2) == 1.12
    # As he concludes: the omnibus test rejects, and Nemenyi's test separates no pair at the 5% level.
    assert test.significant and (nemenyi(DEMSAR) > 0.05).all(axis=None)


def test_critical_values_match_demsars_table_5():
    published = [1.960, 2.343, 2.569, 2.728, 2.850, 2.949, 3.031, 3.102, 3.164]
    assert [nemenyi_q(models, 0.05) for models in range(2, 11)] == pytest.approx(published, abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_friedman_is_scipys_without_ties_and_nemenyi_agrees_with_the_critical_difference(seed):
    scores = random_scores(seed, datasets=30)
    test, ranks, p_values = friedman(scores), mean_ranks(scores), nemenyi(scores)
    assert (test.chi_square, test.p_value) == pytest.approx(tuple(stats.friedmanchisquare(*scores.to_numpy().T)))
    for first, second in combinations(scores, 2):
        assert (p_values.at[first, second] < 0.05) == (abs(ranks[first] - ranks[second]) > test.critical_difference)


def test_two_models_get_the_exact_sign_test():
    assert friedman(ordered_scores(5, 2)).p_value == 2 / 2**5
    assert friedman(ordered_scores(6, 2)).significant


def test_all_tied_is_no_difference():
    assert friedman(ordered_scores(8, 3) * 0).p_value == friedman(ordered_scores(8, 2) * 0).p_value == 1


@pytest.mark.parametrize("statistic", [mean_ranks, friedman, nemenyi, normalised, win_rates, wilcoxon_holm])
def test_an_incomplete_table_is_refused(statistic):
    scores = random_scores(0)
    scores.loc[3, "b"] = np.nan
    with pytest.raises(ReportError, match="'b' has no score"):
        statistic(scores)


@pytest.mark.parametrize(
    ("scores", "groups", "title"),
    [
        (ordered_scores(40, 3), [], "Friedman p < 0.001"),
        (DEMSAR, [[1.96, 2.0, 2.89, 3.14]], "Friedman p = 0.026"),
        (ordered_scores(8, 3) * 0, [[2, 2, 2]], "no difference shown"),
        (ordered_scores(8, 4), [[1, 2], [2, 3], [3, 4]], "Friedman p < 0.001"),
        (ordered_scores(2, 4), [[1, 2, 3, 4]], "no test"),
        (ordered_scores(10, 2), [], "sign test p = 0.002"),
        (ordered_scores(5, 2), [[1, 2]], "no difference shown"),
    ],
    ids=["all differ", "no pair differs", "all tie", "overlap", "too few datasets", "two differ", "two do not"],
)
def test_the_diagram_joins_exactly_the_models_that_do_not_differ(scores, groups, title):
    figure = critical_difference_figure(scores, "Score", "dataset", {})
    bars = [list(np.round(line.get_xdata(), 2)) for line in figure.axes[0].lines if line.get_linewidth() > 2]
    assert sorted(bars) == groups
    assert title in figure.get_suptitle()
    labels = {text.get_text() for text in figure.axes[0].texts}
    assert {f"{name} ({rank:.2f})" for name, rank in mean_ranks(scores).items()} <= labels


def test_copies_of_a_dataset_add_no_votes():
    scores = random_scores(1, datasets=6)
    copied = pd.concat([scores, *[scores.iloc[:1]] * 20])
    sources = pd.Series(copied.index)
    assert friedman(one_vote_per_source(copied.reset_index(drop=True), sources)) == friedman(scores)


def test_normalised_scores():
    scores = pd.DataFrame([[0.5, 0.6, 0.9], [0.7, 0.7, 0.7]])
    assert normalised(scores).to_numpy() == pytest.approx(np.array([[0, 0.25, 1], [1, 1, 1]]))


def test_win_rates_give_the_mean_ranks():
    expected = DEMSAR.shape[1] - win_rates(DEMSAR).sum(axis=1)
    assert expected.to_dict() == pytest.approx(mean_ranks(DEMSAR).to_dict())
    assert win_rates(DEMSAR).at["C4.5+m", "C4.5"] == 11 / 14


def test_elo_is_a_logistic_regression_on_the_games():
    scores = random_scores(2)
    games, outcomes, weights = [], [], []
    for first, second in combinations(range(5), 2):
        wins = (scores.iloc[:, first] > scores.iloc[:, second]).sum()
        games += [np.eye(5)[first] - np.eye(5)[second]] * 2
        outcomes += [1, 0]
        weights += [wins + 0.5, len(scores) - wins + 0.5]
    logits = LogisticRegression(C=1e9, fit_intercept=False, tol=1e-10).fit(games, outcomes, weights).coef_[0]
    ratings = elo(scores, own_sources(scores)).loc[scores.columns]
    assert list(ratings["elo"]) == pytest.approx(1000 + 400 / np.log(10) * (logits - logits.mean()), abs=0.01)
    assert ((ratings["low"] < ratings["elo"]) & (ratings["elo"] < ratings["high"])).all()


def test_elo_intervals_do_not_shrink_for_copies_of_one_source():
    copied = pd.concat([random_scores(3)] * 9)
    sources, copied = pd.Series(copied.index), copied.reset_index(drop=True)
    by_source, by_copy = (elo(copied, units).eval("high - low") for units in (sources, own_sources(copied)))
    assert (by_source > 2 * by_copy).all()


def test_an_unbeaten_model_has_a_finite_elo():
    scores = ordered_scores(3000, 8)
    ratings = elo(scores, own_sources(scores) % 5)
    assert np.isfinite(ratings).all(axis=None) and list(ratings.index) == list(scores)


@pytest.mark.parametrize("size", [3, 14, 50, 120])
def test_wilcoxon_is_scipys(size):
    differences = np.random.default_rng(size).normal(0.3, size=size)
    assert wilcoxon(differences) == pytest.approx(stats.wilcoxon(differences).pvalue)


def test_wilcoxon_is_exact_with_ties_and_zeros():
    exhaustive = stats.wilcoxon([1, 1, -1, 2, 2, 3, 4], method=stats.PermutationMethod())
    assert wilcoxon(np.array([0.3 - 0.2, 0.2 - 0.1, -0.1, 0.2, 0.2, 0.3, 0.4, 0])) == pytest.approx(exhaustive.pvalue)
    assert wilcoxon(np.zeros(5)) == 1


def test_holm():
    assert list(holm(np.array([0.01, 0.04, 0.03, 0.005, 0.9]))) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert wilcoxon_holm(ordered_scores(10, 3)).at["c", "a"] == pytest.approx(3 * 2 / 2**10)


def test_multitask_gain_is_equation_3():
    index = pd.MultiIndex.from_product([["d"], ["y0", "y1", "undefined"]])
    scores = pd.DataFrame({"base": [0.5, 0.8, 0], "joint": [0.6, 0.76, 0.3]}, index)
    assert multitask_gain(scores, "base").loc["d"].to_dict() == pytest.approx({"base": 0, "joint": (20 - 5) / 2})
    assert multitask_gain(scores, "base", higher_is_better=False).at["d", "joint"] == pytest.approx(-7.5)


def test_pareto_front():
    seconds = pd.Series({"fast": 1, "as fast": 1, "beaten": 5, "best": 9, "slow twin": 20})
    assert pareto_front(seconds, pd.Series([0.5, 0.4, 0.45, 0.9, 0.9], seconds.index)) == ["fast", "best"]


def test_calibration_bins_are_pooled_by_their_counts():
    bins = pd.DataFrame({"model": "m", "bin": 9, "count": [30, 10], "confidence": [0.9, 1.0], "accuracy": [1.0, 0.6]})
    assert list(pooled_bins(bins).loc[0, ["confidence", "accuracy"]]) == pytest.approx([0.925, 0.9])
