"""Fits scikit-learn-style estimators, one problem after another."""

import sys
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from tabpfn_mt.models.features import Encoded, encode
from tabpfn_mt.models.model import Model, Role, roles
from tabpfn_mt.models.problem import Outcome, Params, Problem, Resources

Predictor = Callable[[], list[np.ndarray]]


@dataclass(frozen=True, eq=False)
class Prepared:
    """A problem as an estimator takes it. `y` holds class codes or numbers, and is 1-D for a single target."""

    X: Encoded
    y: Any
    role: Role
    # Joint numeric targets are standardised, or the one with the largest unit would decide every split.
    mean: np.ndarray | None = None
    scale: np.ndarray | None = None


class EstimatorFitter:
    """Encodes each problem once for all trials. Subclasses replace `fit` by a faster way to the same predictions."""

    def __init__(self, model: Model, problems: Sequence[Problem], resources: Resources) -> None:
        self.model, self.problems, self.resources = model, problems, resources
        self._encoded: dict[tuple[int, int], Encoded] = {}
        self._prepared: dict[int, Prepared] = {}
        # Importing a library is no part of the time to fit.
        for role in {roles(problem.Y_train, model.joint)[0] for problem in problems}:
            model.factory(role)

    def run(self, params: Params, members: Sequence[int]) -> list[Outcome]:
        with warnings.catch_warnings():
            # A search tries thousands of poor settings on purpose; their scores say so already.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "'n_jobs' has no effect", FutureWarning)
            return [self._run(params, member) for member in members]

    def _run(self, params: Params, member: int) -> Outcome:
        started = time.perf_counter()
        if member not in self._prepared:
            self._prepared[member] = self._prepare(self.problems[member])
        data = self._prepared[member]
        estimator = self.model.estimator(
            data.role, params, self.problems[member].seed, self.resources, data.X.categorical
        )
        predict = self.fit(estimator, data)
        if self.model.uses_gpu and self.resources.device.startswith("cuda") and "torch" in sys.modules:
            # Work still queued on the GPU would be booked as prediction.
            sys.modules["torch"].cuda.synchronize(self.resources.device)
        fitted = time.perf_counter()
        predictions = predict()
        if data.mean is not None and data.scale is not None:
            predictions = list((np.column_stack(predictions) * data.scale + data.mean).T)
        return Outcome(predictions, fitted - started, time.perf_counter() - fitted)

    def fit(self, estimator: Any, data: Prepared) -> Predictor:
        # Copies, because an estimator may change its input in place and later trials use it again.
        estimator.fit(data.X.train.copy(), data.y.copy())
        return lambda: _predict(estimator, data)

    def _prepare(self, problem: Problem) -> Prepared:
        key = id(problem.X_train), id(problem.X_test)
        if key not in self._encoded:
            self._encoded[key] = encode(self.model.features, problem.X_train, problem.X_test)
        X, Y = self._encoded[key], problem.Y_train
        role = roles(Y, self.model.joint)[0]
        if role == "mixed":
            return Prepared(X, Y, role)
        y = np.column_stack([column.array.codes if role == "classifier" else column for _, column in Y.items()])
        if role == "classifier":
            y = y.astype(np.int64)
        if y.shape[1] == 1:
            return Prepared(X, y[:, 0], role)
        if role == "classifier":
            return Prepared(X, y, role)
        mean, scale = y.mean(axis=0), y.std(axis=0)
        return Prepared(X, (y - mean) / scale, role, mean, scale)


def per_target(output: Any, data: Prepared) -> list[np.ndarray]:
    """Split what `predict_proba` or `predict` returned into one array per target."""
    if isinstance(output, list):
        return output
    output = np.asarray(output)
    if data.role == "regressor":
        return list(output.reshape(len(output), -1).T)
    if data.y.ndim == 1:
        return [output]
    # Multi-label classifiers give one column per target: the probability of its second class.
    return [np.column_stack([1 - positive, positive]) for positive in output.T]


def _predict(estimator: Any, data: Prepared) -> list[np.ndarray]:
    X = data.X.test.copy()
    if data.role != "mixed":
        return per_target(estimator.predict_proba(X) if data.role == "classifier" else estimator.predict(X), data)
    values = pd.DataFrame(estimator.predict(X))
    return [
        values.iloc[:, position].to_numpy(np.float64) if probabilities is None else probabilities
        for position, probabilities in enumerate(estimator.predict_proba(X))
    ]
