"""A problem as arrays. Every statistic comes from its training rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from tabpfn_mt.datasets.dataset import kind_of
from tabpfn_mt.models.deep.settings import VALIDATION_FRACTION
from tabpfn_mt.models.problem import Problem

UNSEEN = 0
CLIP_DEVIATIONS = 5.0


class Columns(NamedTuple):
    """What the members of a stack must have in common."""

    numeric: int
    categorical: int
    is_class: tuple[bool, ...]

    @property
    def features(self) -> int:
        return self.numeric + self.categorical

    @property
    def targets(self) -> int:
        return len(self.is_class)


@dataclass(frozen=True)
class ClassTarget:
    log_prior: np.ndarray

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        logits = outputs[:, : len(self.log_prior)]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class NumericTarget:
    mean: float
    deviation: float

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0] * self.deviation + self.mean


@dataclass(frozen=True, eq=False)
class Encoded:
    """The training rows followed by the test rows, whose labels are zero; `fit`, `validation` and `test` index them.

    Every category code is below `levels`.
    """

    numeric: np.ndarray
    codes: np.ndarray
    labels: np.ndarray
    fit: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    levels: int
    targets: list[ClassTarget | NumericTarget]
    seed: int

    @property
    def columns(self) -> Columns:
        is_class = tuple(isinstance(target, ClassTarget) for target in self.targets)
        return Columns(self.numeric.shape[1], self.codes.shape[1], is_class)

    def decode(self, outputs: np.ndarray) -> list[np.ndarray]:
        """Turn (targets, outputs, test rows) into one prediction per target."""
        return [target.decode(values.T.astype(float)) for target, values in zip(self.targets, outputs, strict=True)]


def encode(problem: Problem) -> Encoded:
    train, test = problem.X_train, problem.X_test
    targets, labels = zip(*(_encode_target(column) for _, column in problem.Y_train.items()), strict=True)
    classes = [values for target, values in zip(targets, labels, strict=True) if isinstance(target, ClassTarget)]
    fit, validation = _hold_out(len(train), classes, problem.seed)
    categorical = [name for name, dtype in train.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
    numeric = np.concatenate([frame.drop(columns=categorical).to_numpy(float) for frame in (train, test)])
    codes = _encode_categories(train, test, categorical, fit)
    return Encoded(
        numeric=_standardise(numeric, len(train)),
        codes=codes,
        labels=np.pad(np.column_stack(labels).astype(np.float32), ((0, len(test)), (0, 0))),
        fit=fit,
        validation=validation,
        test=np.arange(len(train), len(numeric)),
        levels=int(codes.max(initial=UNSEEN)) + 1,
        targets=list(targets),
        seed=problem.seed,
    )


def _encode_target(column: pd.Series) -> tuple[ClassTarget | NumericTarget, np.ndarray]:
    if kind_of(column) == "categorical":
        codes = column.cat.codes.to_numpy()
        smoothed = np.bincount(codes, minlength=len(column.cat.categories)) + 0.5
        return ClassTarget(np.log(smoothed / smoothed.sum())), codes
    values = column.to_numpy(float)
    target = NumericTarget(values.mean(), values.std())
    return target, (values - target.mean) / (target.deviation or 1.0)


def _hold_out(rows: int, classes: list[np.ndarray], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced picks from shuffled rows sorted by class are stratified, even where a class has one row."""
    rng = np.random.default_rng(seed)
    order = np.lexsort([rng.permutation(rows), *reversed(classes)])
    count = max(1, round(rows * VALIDATION_FRACTION))
    validation = order[((np.arange(count) + rng.random()) * rows / count).astype(int)]
    fit = np.setdiff1d(order, validation) if rows > 1 else validation
    return rng.permutation(fit), validation


def _standardise(values: np.ndarray, training_rows: int) -> np.ndarray:
    """Missing values become the mean, and so does all of a column that does not vary in training."""
    known = np.isfinite(values[:training_rows])
    training = np.where(known, values[:training_rows], 0.0)
    count = np.maximum(known.sum(axis=0), 1)
    mean = training.sum(axis=0) / count
    deviation = np.sqrt(np.square(training - mean).sum(axis=0, where=known) / count)
    varies = training.max(axis=0, where=known, initial=-np.inf) > training.min(axis=0, where=known, initial=np.inf)
    scaled = np.divide(values - mean, deviation, out=np.zeros(values.shape), where=varies)
    return np.nan_to_num(scaled.clip(-CLIP_DEVIATIONS, CLIP_DEVIATIONS)).astype(np.float32)


def _encode_categories(train: pd.DataFrame, test: pd.DataFrame, names: list[str], fit: np.ndarray) -> np.ndarray:
    """Each value of the fitted rows gets a code, "missing" included; any other value is `UNSEEN`.

    A test level that the training column does not even list counts as missing, as it does for every other model.
    """
    codes = np.empty((len(train) + len(test), len(names)), np.int64)
    for position, name in enumerate(names):
        training, testing = train[name].array, test[name].array
        if not testing.categories.equals(training.categories):
            testing = testing.set_categories(training.categories)
        values = np.concatenate([training.codes, testing.codes])
        seen = pd.unique(values[fit])
        # pandas codes "missing" as -1, which reads the last entry.
        recoded = np.full(len(training.categories) + 1, UNSEEN)
        recoded[seen] = UNSEEN + 1 + np.arange(len(seen))
        codes[:, position] = recoded[values]
    return codes
