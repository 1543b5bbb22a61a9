"""The linear and support-vector baselines."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

CALIBRATION_FOLDS = 5
# libsvm has no limit of its own, and a large C on noisy labels can keep it busy for hours.
SOLVER_STEPS = 1_000_000


def logistic(C: float = 1.0) -> LogisticRegression:
    return LogisticRegression(C=C, max_iter=1000)


def ridge(C: float = 1.0) -> Ridge:
    return Ridge(alpha=1 / C)


def svr(C: float = 1.0, gamma: float | str = "scale") -> TransformedTargetRegressor:
    # C and the width of the tube are in the target's unit.
    return TransformedTargetRegressor(SVR(C=C, gamma=gamma, max_iter=SOLVER_STEPS), transformer=StandardScaler())


class CalibratedSVC(ClassifierMixin, BaseEstimator):
    """An RBF machine whose probabilities come from a logistic fit to its out-of-fold margins.

    scikit-learn's `CalibratedClassifierCV` does the like, but refuses a class with fewer rows than folds.
    """

    def __init__(self, C: float = 1.0, gamma: float | str = "scale", random_state: int = 0) -> None:
        self.C, self.gamma, self.random_state = C, gamma, random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> "CalibratedSVC":
        machine = SVC(C=self.C, gamma=self.gamma, decision_function_shape="ovo", max_iter=SOLVER_STEPS)
        self.machine_ = clone(machine).fit(X, y)
        self.classes_, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        folds = np.empty(len(y), dtype=int)
        shuffled = np.random.default_rng(self.random_state).permutation(len(y))
        folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(y)) % CALIBRATION_FOLDS
        # A class's only row stays in every training set, so that each machine has the same margins.
        folds[counts[labels] == 1] = -1
        margins = _margins(self.machine_, X)
        for fold in np.unique(folds[folds >= 0]):
            held_out = folds == fold
            margins[held_out] = _margins(clone(machine).fit(X[~held_out], y[~held_out]), X[held_out])
        self.calibration_ = make_pipeline(StandardScaler(), logistic()).fit(margins, y)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.calibration_.predict_proba(_margins(self.machine_, X))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def _margins(machine: Any, X: np.ndarray) -> np.ndarray:
    return machine.decision_function(X).reshape(len(X), -1)
