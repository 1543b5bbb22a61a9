"""The rules that are the same for every model, applied around its own fitter.

A model sees only the feature levels and classes of its training rows, and only targets that it can learn. A target
with one value in training, or with no feature that varies, is predicted by its training frequencies or mean.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from tabpfn_mt.datasets.dataset import kind_of
from tabpfn_mt.models.features import keep_training_levels, level_counts
from tabpfn_mt.models.problem import Fitter, Outcome, Params, Problem


class CommonRules:
    def __init__(self, problems: Sequence[Problem], make_fitter: Callable[[list[Problem]], Fitter]) -> None:
        self._targets = [[_Target(column) for _, column in problem.Y_train.items()] for problem in problems]
        self._positions: dict[int, int] = {}
        learnable: list[Problem] = []
        # A fold's targets share their feature frames, and keep sharing them so that they are encoded once.
        frames: dict[tuple[int, int], tuple[pd.DataFrame, pd.DataFrame] | None] = {}
        for member, problem in enumerate(problems):
            key = id(problem.X_train), id(problem.X_test)
            if key not in frames:
                usable = any(_varies(column) for _, column in problem.X_train.items())
                frames[key] = keep_training_levels(problem.X_train, problem.X_test) if usable else None
            labels = {target.column.name: target.labels() for target in self._targets[member] if target.varies}
            if labels and (features := frames[key]):
                self._positions[member] = len(learnable)
                learnable.append(Problem(features[0], pd.DataFrame(labels), features[1], problem.seed))
        self._test_rows = [len(problem.X_test) for problem in problems]
        self._fitter = make_fitter(learnable) if learnable else None

    def run(self, params: Params, members: Sequence[int]) -> list[Outcome]:
        fitted = [member for member in members if member in self._positions]
        outcomes = {}
        if fitted and self._fitter:
            positions = [self._positions[member] for member in fitted]
            outcomes = dict(zip(fitted, self._fitter.run(params, positions), strict=True))
        return [self._complete(member, outcomes.get(member)) for member in members]

    def _complete(self, member: int, outcome: Outcome | None) -> Outcome:
        targets, rows = self._targets[member], self._test_rows[member]
        if outcome is None:
            return Outcome([target.prior(rows) for target in targets], 0.0, 0.0)
        learnt = dict(zip((target for target in targets if target.varies), outcome.predictions, strict=True))
        predictions = [
            target.widen(learnt[target], rows) if target.varies else target.prior(rows) for target in targets
        ]
        return Outcome(predictions, outcome.fit_seconds, outcome.predict_seconds)


class _Target:
    def __init__(self, column: pd.Series) -> None:
        self.column = column
        self.varies = _varies(column)
        self.counts = level_counts(column) if kind_of(column) == "categorical" else None

    def labels(self) -> pd.Series:
        return self.column if self.counts is None or self.counts.all() else self.column.cat.remove_unused_categories()

    def prior(self, rows: int) -> np.ndarray:
        if self.counts is not None:
            return np.tile(self.counts / self.counts.sum(), (rows, 1))
        # The mean of equal floats can differ from them in the last digit.
        return np.full(rows, self.column.mean() if self.varies else self.column.iloc[0])

    def widen(self, prediction: np.ndarray, rows: int) -> np.ndarray:
        """Check a model's prediction, and give the classes that it never saw a probability of zero."""
        prediction = np.asarray(prediction, dtype=np.float64)
        expected = (rows,) if self.counts is None else (rows, int(np.count_nonzero(self.counts)))
        if prediction.shape != expected:
            raise ValueError(f"the prediction of {self.column.name!r} has shape {prediction.shape}, not {expected}")
        if self.counts is None:
            return prediction
        totals = prediction.sum(axis=1, keepdims=True)
        if (prediction < 0).any() or (np.abs(totals - 1) > 0.01).any():
            raise ValueError(f"the prediction of {self.column.name!r} is not a probability for each class")
        widened = np.zeros((rows, len(self.counts)))
        # Single-precision probabilities miss a sum of one by more than the metrics allow.
        widened[:, self.counts > 0] = prediction / totals
        return widened


def _varies(column: pd.Series) -> bool:
    """Whether it has two different values, counting "missing" as one."""
    values = column.array.codes if kind_of(column) == "categorical" else column.to_numpy()
    return bool((values != values[0]).any() and not pd.isna(values).all())
