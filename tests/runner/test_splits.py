import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from tabpfn_mt.benchmark.splits import assign_folds, fit_seed


def skewed_targets(seed, rows, targets):
    random = np.random.default_rng(seed)
    shares = [random.dirichlet([0.7] * random.integers(2, 7)) for _ in range(targets)]
    return pd.DataFrame({f"y{t}": random.choice(len(p), rows, p=p).astype(str) for t, p in enumerate(shares)}).astype(
        "category"
    )


def spreads(Y, assignment):
    counts = [pd.crosstab(Y[name], assignment).to_numpy() for name in Y]
    return np.concatenate([np.ptp(table, axis=1) for table in counts])


@pytest.mark.parametrize("seed", range(20))
def test_one_target_is_stratified_exactly(seed):
    Y, folds = skewed_targets(seed, 11 + 9 * seed, 1), 2 + seed % 6
    assignment = assign_folds(Y, folds, seed)
    assert np.ptp(np.bincount(assignment, minlength=folds)) <= 1
    assert spreads(Y, assignment).max() <= 1


@pytest.mark.parametrize("seed", range(5))
def test_five_targets_are_all_far_better_balanced_than_by_shuffling(seed):
    Y = skewed_targets(seed, 403, 5)
    shuffled = np.empty(len(Y), int)
    for fold, (_, test) in enumerate(KFold(5, shuffle=True, random_state=seed).split(Y)):
        shuffled[test] = fold
    assignment = assign_folds(Y, 5, seed)
    assert np.ptp(np.bincount(assignment)) <= 1
    assert spreads(Y, assignment).max() <= 3
    assert spreads(Y, assignment).mean() < spreads(Y, shuffled).mean() / 4


def test_a_numeric_target_is_stratified_by_its_quantiles():
    Y = pd.DataFrame({"y": np.random.default_rng(0).lognormal(size=200)})
    assert (pd.crosstab(pd.qcut(Y.y, 10), assign_folds(Y, 5, 0)) == 4).all(axis=None)


def test_seeds_give_different_repeatable_folds():
    Y = skewed_targets(0, 300, 2)
    first, again, other = (assign_folds(Y, 5, seed) for seed in (0, 0, 1))
    assert (first == again).all()
    assert 0.1 < (first == other).mean() < 0.3


def test_every_fit_has_a_seed_of_its_own_that_libraries_accept():
    seeds = [fit_seed(seed, fold, inner) for seed in range(3) for fold in range(5) for inner in (None, 0, 1, 2)]
    assert len(set(seeds)) == 60
    assert all(0 <= seed < 2**31 for seed in seeds)
