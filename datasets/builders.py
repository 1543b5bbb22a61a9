"""The paper's suites (its appendix F), each built from one table and always in the same way."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd

from tabpfn_mt.datasets.columns import as_category, typed
from tabpfn_mt.datasets.dataset import Dataset, kind_of

MAX_ROWS, MAX_FEATURES, MAX_TARGETS, MAX_IMBALANCE = 5000, 100, 5, 16
TARGET_COUNTS = (2, 3, 4, 5)
BIN_COUNTS = (3, 4, 5, 6)
SAMPLE_SIZES = (500, 1000, 2500, 5000)
SAMPLE_SEEDS = range(5)
# Neither is in appendix F.3: the paper's network takes ten classes, and a class needs five rows to reach five folds.
MAX_CLASSES, MIN_CLASS_ROWS = 10, 5


def single_task(table: Dataset) -> list[Dataset]:
    """F.2: the table as it is, if it has one class target."""
    return [replace(table, suite="single-task")] if list(table.target_kinds.values()) == ["categorical"] else []


def imbalance_ratio(target: pd.Series) -> float:
    counts = target.value_counts()
    counts = counts[counts > 0]
    return float(counts.max() / counts.min()) if len(counts) > 1 else np.inf


def native(table: Dataset) -> list[Dataset]:
    """F.1: the table if it passes the filter whole, or else its passing targets, cut into groups of 2 to 5."""
    if len(table.X) > MAX_ROWS or table.X.shape[1] > MAX_FEATURES:
        return []
    passing = [
        name
        for name, kind in table.target_kinds.items()
        if kind == "categorical" and imbalance_ratio(table.Y[name]) <= MAX_IMBALANCE
    ]
    if len(passing) < 2:
        return []
    if len(passing) == table.Y.shape[1] <= MAX_TARGETS:
        return [replace(table, suite="native")]
    groups = np.array_split(passing, -(-len(passing) // MAX_TARGETS))
    return [
        replace(
            table,
            name=f"{table.name}-g{number}",
            suite="native",
            Y=table.Y[group.tolist()],
            note=f"Cut from a wider table: {len(group)} of its {table.Y.shape[1]} targets. {table.note}".strip(),
        )
        for number, group in enumerate(groups, 1)
    ]


def quantile_classes(values: pd.Series, bins: int) -> pd.Series:
    """Classes "0", "1", ... from low to high. Ties stay together, so there may be fewer than `bins`."""
    return as_category(pd.qcut(values, bins, labels=False, duplicates="drop"))


def _as_target(column: pd.Series, bins: int) -> pd.Series | None:
    if column.isna().any():
        return None
    if kind_of(column) == "categorical":
        counts = column.value_counts()
        return column if len(counts) <= MAX_CLASSES and (counts >= MIN_CLASS_ROWS).sum() >= 2 else None
    classes = quantile_classes(column, bins)
    return classes if classes.nunique() == bins else None


def _repeats(feature: pd.Series, original: pd.Series) -> bool:
    """Whether `feature` is `original` under other labels or in other units."""
    if kind_of(original) == "categorical":
        return np.array_equal(feature.factorize()[0], original.factorize()[0])
    if kind_of(feature) == "categorical":
        return False
    ranks = original.rank()
    return feature.rank().equals(ranks) or feature.rank(ascending=False).equals(ranks)


def _extract_targets(X: pd.DataFrame) -> Iterator[tuple[pd.Series, pd.DataFrame]]:
    """Each next target and the features left. A kind with no usable column gives its turn to the other."""
    bin_counts = cycle(BIN_COUNTS)
    bins = next(bin_counts)
    for turn in cycle(("categorical", "numeric")):
        in_order = sorted(X, key=lambda name: kind_of(X[name]) != turn)
        target = next((found for name in in_order if (found := _as_target(X[name], bins)) is not None), None)
        if target is None:
            return
        original = X[target.name]
        if kind_of(original) == "numeric":
            bins = next(bin_counts)
        X = X.drop(columns=[name for name in X if _repeats(X[name], original)])
        yield target, X


def derived_name(table: str, targets: int) -> str:
    return f"{table}-t{targets}"


def derived(table: Dataset) -> list[Dataset]:
    """F.3: the original target is dropped, and 2 to 5 features become the targets."""
    datasets, targets = [], []
    for count, (target, X) in zip(range(1, max(TARGET_COUNTS) + 1), _extract_targets(table.X), strict=False):
        targets.append(target)
        if count in TARGET_COUNTS and X.shape[1] > 0:
            name, Y = derived_name(table.name, count), pd.concat(targets, axis=1)
            datasets.append(replace(table, name=name, suite="derived", X=X, Y=Y))
    return datasets


def subsample_name(table: str, size: int, seed: int) -> str:
    return f"{table}-n{size}-s{seed}"


def subsampled(table: Dataset) -> list[Dataset]:
    """F.4: uniform samples without replacement, each drawn independently, in the sizes that the table can fill."""
    datasets = []
    for size in (size for size in SAMPLE_SIZES if size <= len(table.X)):
        for seed in SAMPLE_SEEDS:
            # RandomState, unlike Generator, promises the same stream in every NumPy version.
            rows = np.random.RandomState([size, seed]).permutation(len(table.X))[:size]
            X, Y = (typed(frame.iloc[rows].reset_index(drop=True)) for frame in (table.X, table.Y))
            datasets.append(replace(table, name=subsample_name(table.name, size, seed), suite="subsampled", X=X, Y=Y))
    return datasets


def regression(table: Dataset) -> list[Dataset]:
    return [replace(table, suite="regression")] if set(table.target_kinds.values()) == {"numeric"} else []


BUILDERS = {
    "single-task": single_task,
    "native": native,
    "derived": derived,
    "subsampled": subsampled,
    "regression": regression,
    "lecture-classification": single_task,
    "lecture-regression": regression,
}
