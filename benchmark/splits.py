"""Folds stratified over several targets at once, and the seeds of the fits made on them."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from tabpfn_mt.datasets.dataset import kind_of
from tabpfn_mt.datasets.errors import UserError

NUMERIC_STRATA = 10


def assign_folds(Y: pd.DataFrame, folds: int, seed: int) -> np.ndarray:
    """The test fold of each row. Fold sizes differ by one at most, and so do a single target's class counts.

    Similar rows are dealt out one per fold, each to the fold that has so far received least of its classes.
    """
    if len(Y) < folds:
        raise UserError(f"{len(Y)} rows cannot be split into {folds} folds")
    random = np.random.default_rng(seed)
    # The target with the rarest class is the last key, which `lexsort` sorts by first.
    strata = sorted((_strata(Y[name], folds) for name in Y), key=lambda codes: -np.bincount(codes).min())
    order = np.lexsort([random.permutation(len(Y)), *strata])
    offsets = np.cumsum([0, *(codes.max() + 1 for codes in strata[:-1])])
    classes = np.column_stack(strata) + offsets
    weight = 1 / np.bincount(classes.ravel())
    received = np.zeros((len(weight), folds))
    assignment = np.empty(len(Y), dtype=np.int8)
    for start in range(0, len(Y), folds):
        rows = order[start : start + folds]
        _, chosen = linear_sum_assignment(received[classes[rows]].sum(axis=1))
        received[classes[rows], chosen[:, None]] += weight[classes[rows]]
        assignment[rows] = chosen
    return assignment


def _strata(target: pd.Series, folds: int) -> np.ndarray:
    if kind_of(target) == "categorical":
        values = target.array.codes
    else:
        bins = max(1, min(NUMERIC_STRATA, len(target) // folds))
        values = (target.rank(method="min").to_numpy(int) - 1) * bins // len(target)
    return np.unique(values, return_inverse=True)[1]


def inner_folds(Y_train: pd.DataFrame, folds: int, seed: int, fold: int) -> np.ndarray:
    """The validation fold of each training row of outer fold `fold`; the same for every model and target."""
    return assign_folds(Y_train, folds, fit_seed(seed, fold))


def fit_seed(seed: int, fold: int, inner: int | None = None) -> int:
    entropy = [seed, fold, 0 if inner is None else inner + 1]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)
