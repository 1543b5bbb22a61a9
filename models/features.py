"""The forms in which estimators take their features. Every statistic comes from the training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tabpfn_mt.datasets.dataset import kind_of

# Past this, one-hot columns would swamp the other features in a tree's column sampling.
MAX_ONE_HOT_FOR_TREES = 16
MAX_ONE_HOT = 100


@dataclass(frozen=True)
class Encoded:
    train: Any
    test: Any
    categorical: tuple[int, ...] = ()


def keep_training_levels(X_train: pd.DataFrame, X_test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give both frames only the levels of the training rows. A level seen in test rows alone becomes missing."""
    X_train, X_test = X_train.copy(deep=False), X_test.copy(deep=False)
    for name, dtype in X_train.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            levels = dtype.categories[level_counts(X_train[name]) > 0]
            for frame in (X_train, X_test):
                if not frame[name].array.categories.equals(levels):
                    frame[name] = frame[name].array.set_categories(levels)
    return X_train, X_test


def level_counts(column: pd.Series) -> np.ndarray:
    codes = column.array.codes
    return np.bincount(codes[codes >= 0], minlength=len(column.array.categories))


def encode(form: str, X_train: pd.DataFrame, X_test: pd.DataFrame) -> Encoded:
    """Both frames must have the same levels, as `keep_training_levels` leaves them."""
    return FORMS[form](X_train, X_test)


def _frame(X_train: pd.DataFrame, X_test: pd.DataFrame) -> Encoded:
    # XGBoost and LightGBM refuse names with brackets, quotes or commas.
    names = [f"x{position}" for position in range(X_train.shape[1])]
    return Encoded(X_train.set_axis(names, axis=1), X_test.set_axis(names, axis=1), _categorical(X_train))


def _codes(X_train: pd.DataFrame, X_test: pd.DataFrame) -> Encoded:
    def coded(X: pd.DataFrame) -> pd.DataFrame:
        columns = (column.array.codes if kind_of(column) == "categorical" else column.array for _, column in X.items())
        return pd.DataFrame(dict(enumerate(columns)))

    return Encoded(coded(X_train), coded(X_test), _categorical(X_train))


def _ordinal(X_train: pd.DataFrame, X_test: pd.DataFrame) -> Encoded:
    return Encoded(*_matrices(X_train, X_test, lambda train, both: _numbers(both)), _categorical(X_train))


def _one_hot(X_train: pd.DataFrame, X_test: pd.DataFrame) -> Encoded:
    def columns(train: pd.Series, both: pd.Series) -> np.ndarray:
        if kind_of(train) == "categorical" and 2 < len(train.array.categories) <= MAX_ONE_HOT_FOR_TREES:
            return _indicators(train, both)
        return _numbers(both)

    return Encoded(*_matrices(X_train, X_test, columns))


def _scaled(X_train: pd.DataFrame, X_test: pd.DataFrame) -> Encoded:
    def columns(train: pd.Series, both: pd.Series) -> np.ndarray:
        values = _indicators(train, both) if kind_of(train) == "categorical" else _standardised(train, both)
        return np.column_stack([values, both.isna()]) if train.hasnans else values

    return Encoded(*_matrices(X_train, X_test, columns))


def _matrices(
    X_train: pd.DataFrame, X_test: pd.DataFrame, columns: Callable[[pd.Series, pd.Series], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    both = pd.concat([X_train, X_test], ignore_index=True)
    blocks = [columns(train, both[name]) for name, train in X_train.items()]
    matrix = np.column_stack(blocks).astype(np.float64, copy=False)
    return matrix[: len(X_train)], matrix[len(X_train) :]


def _categorical(X: pd.DataFrame) -> tuple[int, ...]:
    return tuple(position for position, dtype in enumerate(X.dtypes) if isinstance(dtype, pd.CategoricalDtype))


def _numbers(column: pd.Series) -> np.ndarray:
    if kind_of(column) == "numeric":
        return column.to_numpy()
    return np.where(column.array.codes < 0, np.nan, column.array.codes)


def _indicators(train: pd.Series, both: pd.Series) -> np.ndarray:
    commonest = np.argsort(-level_counts(train), kind="stable")[:MAX_ONE_HOT]
    return both.array.codes[:, None] == np.sort(commonest)


def _standardised(train: pd.Series, both: pd.Series) -> np.ndarray:
    seen = train.to_numpy()
    seen = seen[~np.isnan(seen)]
    if not len(seen) or seen.min() == seen.max():
        return np.zeros(len(both))
    return np.nan_to_num((both.to_numpy() - seen.mean()) / seen.std())


FORMS: dict[str, Callable[[pd.DataFrame, pd.DataFrame], Encoded]] = {
    "scaled": _scaled,
    "one-hot": _one_hot,
    "ordinal": _ordinal,
    "codes": _codes,
    "frame": _frame,
}
