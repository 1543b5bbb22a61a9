"""CatBoost, set up so that every parameter of its search space has an effect.

It has no fast path: nearly all its time goes to scoring splits in C++, and a shared pool would save under 1%.
"""

from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor


class Classifier(CatBoostClassifier):
    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "Classifier":
        if y.ndim == 2:
            self.set_params(loss_function="MultiLogloss")
        return super().fit(X, y)

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        # Prediction has a thread count of its own, which defaults to every core.
        return super().predict_proba(X, thread_count=self.get_param("thread_count"))


class Regressor(CatBoostRegressor):
    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "Regressor":
        if y.ndim == 2:
            self.set_params(loss_function="MultiRMSE")
        return super().fit(X, y)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return super().predict(X, thread_count=self.get_param("thread_count"))


def classifier(**params: Any) -> Classifier:
    return Classifier(**_settings(params))


def regressor(**params: Any) -> Regressor:
    return Regressor(**_settings(params))


def _settings(params: dict[str, Any]) -> dict[str, Any]:
    # The run fills in the first three, which CatBoost lists among its parameters only once they are set.
    settings = {"random_state": 0, "thread_count": 1, "cat_features": [], "allow_writing_files": False}
    # The default bootstrap of binary and numeric targets silently ignores the temperature.
    bootstrap = {"bootstrap_type": "Bayesian"} if "bagging_temperature" in params else {}
    return {**settings, "logging_level": "Silent", **bootstrap, **params}
